# Run in a copy of the server, or of a masterless node, for `dnsb diff`, with a temporary folder. It stores no facts and no catalog.
# The step `plugins` gives what each node would download, and `catalogs` compiles.
require 'digest'
require 'etc'
require 'json'

# The server's own gems. Those in pure Ruby load here too.
Gem.paths = { 'GEM_PATH' => [*Gem.path, '/var/lib/puppetserver/jruby-gems'].join(':') }
require 'puppet'
require 'puppet/file_serving/configuration'
require 'puppet/file_serving/fileset'
require 'puppet/indirector/catalog/compiler'
require_relative 'secrets'

WORK = ARGV[0]
REQUEST = JSON.parse(File.read("#{WORK}/request.json"))
LARGEST_TEXT = 1 << 20
UNORDERED = %w[before notify require subscribe tag].freeze
SENSITIVE = Puppet::Pops::Types::PSensitiveType::Sensitive
SECRETS = []

MODE = REQUEST['masterless'] ? :user : :server
Puppet.initialize_settings(%w[--confdir /etc/puppet --codedir /etc/puppet/code] + REQUEST['options'])
Puppet.settings.initialize_app_defaults(Puppet::Settings.app_defaults_for_run_mode(Puppet::Util::RunMode[MODE]))
Puppet.push_context(Puppet.base_context(Puppet.settings))
Puppet::Node.indirection.terminus_class = Puppet[:node_terminus]
Puppet::Node::Facts.indirection.terminus_class = :memory
# With `storeconfigs`, this cache is PuppetDB.
Puppet::Node::Facts.indirection.cache_class = nil

def contents(data)
  text = data.dup.force_encoding('UTF-8')
  kind = ('binary' if !text.valid_encoding? || text.include?("\0")) || ('large' if data.bytesize > LARGEST_TEXT)
  kind ? { 'dnsb:opaque' => [kind, data.bytesize, Digest::SHA256.hexdigest(data)] } : { 'dnsb:text' => text }
end

def plain(value)
  case value
  when SENSITIVE then { 'dnsb:hidden' => plain(value.unwrap) }
  when Puppet::Pops::Types::PBinaryType::Binary then contents(value.binary_buffer)
  when Hash then value.to_h { |key, inner| [key.to_s, plain(inner)] }
  when Array then value.map { |inner| plain(inner) }
  when String then value.dup.force_encoding('UTF-8').then { |text| text.valid_encoding? ? text : contents(value) }
  when Integer, Float, true, false, nil then value
  when :undef then nil
  # Such as Deferred, whose arguments may be sensitive.
  when Puppet::Pops::Types::PuppetObject then { value._pcore_type.name => plain(value._pcore_init_hash) }
  else value.to_s
  end
end

def request_for(node)
  facts = Puppet::Node::Facts.new(node['certname'], node['facts'])
  options = { environment: node['environment'], configured_environment: node['environment'] }
  Puppet::Indirector::Request.new(:catalog, :find, node['certname'], nil, options.merge(facts: facts, facts_format: 'json'))
end

def environment_of(node)
  Puppet::Node.indirection.find(node['certname'], environment: node['environment'], facts: Puppet::Node::Facts.new(node['certname'])).environment.name.to_s
rescue StandardError
  nil
end

# As pluginsync: of two files of one name, the first module's wins. Functions have no part in facts.
def plugins(name)
  Puppet.lookup(:environments).get!(name).modules.reverse.each_with_object({}) do |mod, found|
    Dir.glob('{lib,facts.d}/**/*', base: mod.path).grep_v(%r{\Alib/puppet/(parser/)?functions/}).sort.each do |path|
      file = File.join(mod.path, path)
      found[path] = { 'dnsb:bytes' => [File.binread(file)].pack('m0') } if File.file?(file)
    end
  end
end

# The path of a puppet:/// source on this server, or nil.
def served(source, environment)
  request = Puppet::Indirector::Request.new(:file_metadata, :find, source, nil, environment: environment)
  mount, inner = Puppet::FileServing::Configuration.configuration.split_path(request)
  mount&.find(inner, request)
rescue ArgumentError, Puppet::Error
  nil
end

def files_below(folder, values)
  return [] unless [true, 'true', 'remote'].include?(values['recurse'])

  options = { recurse: true, links: :follow, ignore: values['ignore'], recurselimit: values['recurselimit']&.to_i }
  Puppet::FileServing::Fileset.new(folder, options.compact).files.sort.select { |name| File.file?(File.join(folder, name)) }
end

# What the resource's `source` holds, by the name that it is shown under. Nil if there is no such source.
def sourced(values, environment)
  found = nil
  Array(values['source']).each do |source|
    # Any other source is read by the agent, which may well find it.
    return found || {} unless source.is_a?(String) && source.start_with?('puppet:')

    path = served(source, environment) or next
    return found || { 'content' => contents(File.binread(path)) } unless File.directory?(path)

    inner = files_below(path, values).to_h { |name| ["content of #{name}", contents(File.binread(File.join(path, name)))] }
    found = inner.merge(found || {})
    break unless values['sourceselect'] == 'all'
  end
  found
end

def described(resource, environment, faults)
  values = resource.to_hash.to_h { |key, value| [key.to_s, plain(value)] }.compact
  # `to_hash` adds the title as the name.
  values.reject! { |key, value| value == resource.title && !resource.parameters.key?(key.to_sym) }
  UNORDERED.each { |key| values[key] = [values[key]].flatten.uniq.sort_by(&:to_s).then { |all| all.one? ? all[0] : all } if values[key] }
  values['content'] = contents(values['content']) if values['content'].is_a?(String)
  hidden = resource.sensitive_parameters.map(&:to_s)
  # A class or a defined type only passes its source on.
  if values['source'] && resource.resource_type.is_a?(Class) && values['ensure'] != 'absent'
    files = sourced(values, environment)
    faults << "#{resource.ref}: no such source: #{Array(values['source']).join(', ')}" unless files
    values.merge!(files || {})
    hidden += files.keys if files && hidden.include?('source')
  end
  { type: resource.type, title: resource.title, exported: resource.exported?, parameters: values, sensitive_parameters: hidden }
end

def compile(node)
  compiler = Puppet::Resource::Catalog::Compiler.new
  trusted = Puppet::Context::TrustedInformation.new(MODE == :user ? 'local' : 'remote', node['certname'], node['trusted'])
  catalog = DnsbSecrets.collect(SECRETS) { Puppet.override(trusted_information: trusted) { compiler.find(request_for(node)) } }
  environment, faults = catalog.environment_instance || Puppet.lookup(:environments).get!(catalog.environment), []
  resources = Puppet.override(current_environment: environment) do
    catalog.resources.reject { |one| one.virtual? && !one.exported? }.map { |one| described(one, environment, faults) }
  end
  { resources: resources, environment: environment.name.to_s, faults: faults, secrets: SECRETS.uniq }
rescue StandardError, ScriptError => e
  { error: e.message.scrub, secrets: SECRETS.uniq }
end

# A process for each node, since Ruby types and functions stay loaded, whichever environment they are from.
def catalogs(nodes)
  nodes.each_value.with_index.each_slice(Etc.nprocessors) do |some|
    some.each { |node, number| fork { File.write("#{WORK}/#{number}.json", JSON.generate(compile(node), max_nesting: false)) } }
    exit 1 unless Process.waitall.all? { |_, status| status.success? }
  end
  nodes.each_key.with_index.to_h { |name, number| [name, JSON.parse(File.read("#{WORK}/#{number}.json"), max_nesting: false)] }
end

if REQUEST['step'] == 'plugins'
  environments = REQUEST['nodes'].transform_values { |node| environment_of(node) }
  answer = { environments: environments, plugins: environments.values.compact.uniq.to_h { |name| [name, plugins(name)] } }
else
  answer = catalogs(REQUEST['nodes'])
end
File.write("#{WORK}/answer.json", JSON.generate(answer, max_nesting: false))
