# Run with a temporary folder in a copy of a server, or of a masterless node. It keeps no facts and no catalog.
# The request's `step` names one of the methods of Steps. The files that it requires are in compiler/.
# Loading makes little garbage, and forks are faster without the gaps that a collection leaves.
GC.disable
require 'digest'
require 'etc'
require 'json'

# The server's own gems. Those in pure Ruby load here too.
SERVER_GEMS = '/var/lib/puppetserver/jruby-gems'.freeze
# Not `Gem.paths =`, which Puppet's start undoes.
ENV['GEM_PATH'] = [*Gem.path, SERVER_GEMS].join(':') if Dir.exist?(SERVER_GEMS)
Gem.clear_paths
require 'puppet'
require 'puppet/indirector/catalog/compiler'

WORK = ARGV[0]
REQUEST = JSON.parse(File.read("#{WORK}/request.json"), max_nesting: false)
MODE = REQUEST['masterless'] ? :user : :server
%w[compile_log container agent declarations inventory node_compile places shortcuts warm_up workers].each do |name|
  require_relative name
end

Puppet.initialize_settings(%w[--confdir /etc/puppet --codedir /etc/puppet/code] + REQUEST['options'])
Puppet.settings.initialize_app_defaults(Puppet::Settings.app_defaults_for_run_mode(Puppet::Util::RunMode[MODE]))
Puppet[:always_retry_plugins] = false
Puppet.push_context(Puppet.base_context(Puppet.settings))
Puppet::Node.indirection.terminus_class = Puppet[:node_terminus]
Puppet::Node::Facts.indirection.terminus_class = :memory
# With `storeconfigs`, this cache is PuppetDB.
Puppet::Node::Facts.indirection.cache_class = nil

module Steps
  class << self
    # What each node would download before it gathers its facts.
    def probes
      environments = REQUEST['nodes'].map { |node| NodeCompile.new(node).classified_environment }
      dump(environments: environments, plugins: environments.compact.uniq.to_h { |name| [name, Inventory.synced(name)] })
    end

    def catalogs
      Workers.compile_all(REQUEST['nodes'])
    end

    # Whether an agent could apply a catalog that the server has made.
    def faults
      node = REQUEST['nodes'].first
      environment = Puppet.lookup(:environments).get!(node['environment'])
      Puppet.override(current_environment: environment, loaders: Puppet::Pops::Loaders.new(environment), rich_data: true) do
        catalog = Puppet::Resource::Catalog.from_data_hash(REQUEST['catalog'])
        dump(Agent.new(catalog, node['for_providers'], environment).check)
      end
    end

    def code
      dump(REQUEST['environments'].flat_map { |name| Inventory.code(name, REQUEST['folders']) }.uniq)
    end

    private

    def dump(answer)
      File.write("#{WORK}/answer.json", JSON.generate(answer, max_nesting: false))
    end
  end
end

Steps.public_send(REQUEST['step'])
[$stdout, $stderr].each(&:flush)
# Freeing all that Puppet has loaded would take as long as several compiles.
exit!(0)
