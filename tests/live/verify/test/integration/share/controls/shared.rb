control 'passed: an included control has the input of its wrapper' do
  describe(input('colour')) { it { should eq 'blue' } }
end

control 'left out' do
  describe(1) { it { should eq 2 } }
end

control 'passed: an included control is replaced' do
  describe(1) { it { should eq 2 } }
end
