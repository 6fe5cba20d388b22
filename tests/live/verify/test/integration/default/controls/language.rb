# The name of each control starts with the status that all of its tests must have.

include_controls 'share' do
  skip_control 'left out'
  control 'passed: an included control is replaced' do
    describe(2) { it { should eq 2 } }
  end
end

control 'passed: platform, inputs and libraries' do
  title 'all of these are known'
  impact 1.0
  tag level: 1

  describe [platform[:family], os.name, os.linux?, os.windows?, system.finger] do
    it { should match ['debian', 'debian', true, false, /\Adebian-1[23]\z/] }
  end
  describe [input('declared')[:port], input('given'), attribute('own', default: 3), input('filed')] do
    it { should eq [80, 8, 3, 'yes'] }
  end
  describe(inspec.profile.file('note.txt')) { it { should eq 'shipped' } }
  describe(shells.where { path.end_with?('/bash') }) { its('paths') { should include '/bin/bash' } }
  expect(os[:family]).to eq 'debian'
end

control 'passed: cmp' do
  describe(0o644) { it { should cmp '0644' } }
  describe('Yes') { it { should cmp 'yes' } }
  describe('8') { it { should cmp >= 8 } }
  describe(['8']) { it { should cmp 8 } }
  describe('1.10') { it { should cmp > '1.9' } }
  describe('true') { it { should cmp true } }
  describe(8) { it { should cmp(/\A8\z/) } }
  describe(8) { it { should be_in [7, 8] } }
end

control 'failed: cmp' do
  describe(0o666) { it { should cmp '0644' } }
  describe(0o644) { it { should cmp '644' } }
  describe('no') { it { should cmp 'yes' } }
  describe('7') { it { should cmp >= 8 } }
  describe(%w[8 9]) { it { should cmp 8 } }
  describe('Yes') { it { should_not cmp 'yes' } }
  describe(file('/missing')) { its('mode') { should cmp < 1 } }
end

control 'passed: one of two' do
  describe.one do
    describe(file('/missing')) { it { should exist } }
    describe(file('/etc')) { it { should exist } }
  end
end

control 'failed: none of two' do
  describe.one do
    describe(file('/missing')) { it { should exist } }
    describe(file('/etc')) { it { should be_file } }
  end
end

control 'failed: an error in the control' do
  nil + 1
end

control 'skipped: by its condition' do
  only_if('for Windows') { os.windows? }
  describe(registry_key('HKLM')) { it { should exist } }
end

control 'skipped: a config file that is not there' do
  describe(yaml('/missing')) { its('a') { should eq 1 } }
end

control 'not run: what the adapter lacks' do
  describe(selinux) { it { should_not be_enforcing } }
  describe(file('/etc')) { it { should_not be_immutable } }
  describe(file('/etc')) { its('selinux_label') { should_not eq 'x' } }
  describe(file('/etc')) { it { should_not be_mounted.with(type: 'nfs') } }
  describe(service('ssh', '/bin/other')) { it { should_not be_running } }
  describe(input('unset')) { it { should_not eq 1 } }
  describe 'a lack that is caught' do
    it { expect { aws_s3_bucket('b') }.to raise_error(Exception) }
    it { expect(shells.hidden).to eq 'fine' }
  end
end

control 'not run: a condition that cannot be worked out' do
  only_if do
    docker.running?
  rescue Exception
    false
  end
  describe(1) { it { should eq 1 } }
end
