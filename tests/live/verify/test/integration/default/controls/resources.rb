# The name of each control starts with the status that all of its tests must have.

control 'passed: files' do
  describe file('/etc/app/link') do
    it { should be_file.and be_symlink }
    it { should be_owned_by('root').and be_grouped_into('staff') }
    it { should be_readable.by('group') }
    it { should_not be_readable.by('others') }
    it { should_not be_readable.by_user('nobody') }
    it { should_not be_more_permissive_than('0640') }
    its('mode') { should cmp '0640' }
    its('link_path') { should eq '/etc/app/app.ini' }
    its('content') { should include 'grün' }
  end
  describe(directory('/etc/app')) { it { should exist } }
  describe(mount('/proc')) { its('type') { should eq 'proc' } }
  describe(crontab(path: '/etc/app/cron').commands('backup')) { its('hours') { should cmp 0 } }
end

control 'failed: files' do
  describe(directory('/etc/app/app.ini')) { it { should exist } }
  describe(file('/etc/app/app.ini')) { it { should be_writable.by('others') } }
  describe(file('/missing')) { its('content') { should_not include 'x' } }
  describe(json('/etc/app/app.ini')) { its('a') { should be_nil } }
end

control 'passed: configs' do
  describe ini('/etc/app/app.ini') do
    its('web.port') { should cmp 80 }
    its(%w[web colour]) { should eq 'grün' }
    its('os') { should be_nil }
  end
  describe(json(content: '{"a": [{"b": 1}]}')) { its(['a', 0, 'b']) { should eq 1 } }
  describe(yaml(command: 'echo "a: [1]"')) { its('a') { should eq [1] } }
  describe(xml(content: '<a b="1"/>')) { its('a/@b') { should eq ['1'] } }
  describe parse_config("a: 1\na: 2", assignment_regex: /(\w): (\d)/, multiple_values: true) do
    its('a') { should eq %w[1 2] }
  end
  describe(postfix_conf('/etc/app/app.ini')) { its('top') { should eq 'one' } }
  describe(sshd_config('/etc/app/sshd')) { its('permitrootlogin') { should eq 'no' } }
  describe(login_defs) { its('UID_MIN') { should cmp 1000 } }
end

control 'passed: the system' do
  describe(package('bash')) { it { should be_installed } }
  describe(packages(/\Abash\z/)) { its('statuses') { should eq ['installed'] } }
  describe command('[[ a ]] && echo out; echo err >&2; exit 3') do
    its('stdout') { should eq "out\n" }
    its('stderr') { should eq "err\n" }
    its('exit_status') { should eq 3 }
  end
  describe(service('app')) { it { should be_installed.and be_enabled.and be_running } }
  describe port(8080) do
    it { should be_listening }
    its('addresses') { should eq ['127.0.0.1'] }
    its('processes') { should eq ['perl'] }
  end
  describe(host('localhost', port: 8080, protocol: 'tcp')) { it { should be_reachable } }
  describe http('http://127.0.0.1:8080/') do
    its('status') { should eq 200 }
    its('headers.X-App') { should eq 'yes' }
    its('body') { should eq 'hello' }
  end
  describe(processes('perl')) { its('users') { should eq ['root'] } }
  describe(interface('lo')) { it { should exist } }
  describe(kernel_parameter('kernel.ostype')) { its('value') { should eq 'Linux' } }
  describe user('root') do
    it { should exist }
    its('groups') { should eq ['root'] }
    its('home') { should eq '/root' }
  end
  describe(group('staff')) { its('gid') { should eq 50 } }
  describe(users.where(uid: 0)) { its('usernames') { should eq ['root'] } }
  describe(passwd.uids(0)) { its('users') { should eq ['root'] } }
  describe(etc_group.where(name: 'staff')) { its('gids') { should eq [50] } }
end

control 'failed: the system' do
  describe(package('nginx')) { it { should be_installed } }
  describe(service('nginx')) { it { should be_running } }
  describe(service('app')) { it { should_not be_running } }
  describe(port(80)) { it { should be_listening } }
  describe(port('0.0.0.0', 8080)) { it { should be_listening } }
  describe(http('http://127.0.0.1:80/')) { its('status') { should eq 200 } }
  describe(processes('nginx')) { it { should exist } }
  describe(user('jo')) { it { should exist } }
  describe(group('jo')) { it { should exist } }
  describe(command('kill -9 $PPID $$')) { its('exit_status') { should eq 0 } }
end

control 'passed: the tools are out of view' do
  describe(package('ruby')) { it { should_not be_installed } }
  describe(command('ruby')) { it { should_not exist } }
  describe(processes(/ruby/)) { it { should_not exist } }
  describe(command('env')) { its('stdout') { should_not match(/RUBY|GEM|LD_|KITCHEN|\.dnsb-/) } }
  describe(command('find /run -path "*/.dnsb-*" ! -type l -perm /6022')) { its('stdout') { should eq '' } }
end
