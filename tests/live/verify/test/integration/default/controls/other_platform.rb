control 'skipped: by the condition of its file' do
  describe(1) { it { should eq 2 } }
end

only_if { os.redhat? }
