# Run on an agent for `dnsb diff`, with a temporary folder that holds one side's plugins and external facts.
# The agent's own plugins are neither read nor replaced.
require 'fileutils'
require 'json'
require 'puppet'

WORK = ARGV[0]
EXTERNAL = '/etc/facter/facts.d'.freeze
request = JSON.parse(File.read("#{WORK}/request.json"))

# Manifests may have put facts there. Those that came from the lab are each side's own.
(Dir.glob("#{EXTERNAL}/*") - request['of_the_lab']).each do |path|
  FileUtils.cp(path, "#{WORK}/external", preserve: true) if File.file?(path)
end
require 'facter'
Facter::OptionStore.singleton_class.prepend(Module.new do
  def external_dir
    super.map { |folder| folder.chomp('/') == EXTERNAL ? "#{WORK}/external" : folder }
  end
end)

# `vardir` stays as it is, since a fact of stdlib's reports it.
ours = { config: 'puppet.conf', libdir: 'lib', factpath: 'lib/facter', pluginfactdest: 'facts.d' }
Puppet.initialize_settings([*ours.map { |name, path| "--#{name}=#{WORK}/#{path}" }, "--certname=#{request['certname']}"])
Puppet.settings.initialize_app_defaults(Puppet::Settings.app_defaults_for_run_mode(Puppet::Util::RunMode[:agent]))
environment = Puppet::Node::Environment.remote(Puppet[:environment])
Puppet.push_context(Puppet.base_context(Puppet.settings).merge(current_environment: environment))
Puppet::Node::Facts.indirection.terminus_class = :facter
facts = Puppet::Node::Facts.indirection.find(request['certname'], environment: environment)
File.write("#{WORK}/answer.json", JSON.generate(facts.values))
