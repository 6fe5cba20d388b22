# One node's compile, as its server would do it, and all that dnsb wants to know of the result.
require 'fileutils'

class NodeCompile
  STORED_FACTS = '/var/lib/puppetserver/server_data/facts'.freeze
  LEGACY = /\A(?:#{REQUEST['legacy']})\z/.freeze
  # [kind, name, file] of what this process has evaluated.
  REACHED = {}

  module Definitions
    def evaluate_code(resource)
      REACHED[[type == :hostclass ? 'class' : 'defined type', name, file]] = true if file && type != :node
      super
    end
  end

  # A template may also be read as a file, to be rendered on the node.
  module Templates
    %i[find_template find_file].each do |method|
      define_method(method) do |*arguments|
        super(*arguments).tap { |file| REACHED[['template', nil, file]] = true if file&.include?('/templates/') }
      end
    end
  end

  # Nothing is sent until dnsb has said where a PuppetDB is, so that none need run for code that asks none.
  module Database
    def action(*)
      REQUEST['puppetdb'] or throw :answer, { needs_puppetdb: true }
      Thread.current[:dnsb_asked_puppetdb] = true
      CompileLog.add('warning', REQUEST['puppetdb']['note'], Places.here) if REQUEST['puppetdb']['note']
      Container.as(REQUEST['server']) { super }
    end
  end

  module Connection
    def create_connection(site)
      super.tap do |http|
        http.ipaddr = REQUEST['puppetdb']['address'] if site.host == REQUEST.dig('puppetdb', 'host')
        # Before it reuses a connection, Net::HTTP reads whatever has arrived. If that is no data, but one of
        # TLS 1.3's late session tickets, it waits for ever.
        http.keep_alive_timeout = 0
      end
    end
  end

  Puppet::Resource::Type.prepend(Definitions)
  Puppet::Parser::Files.singleton_class.prepend(Templates)
  Puppet::HTTP::Factory.prepend(Connection)

  def self.prepare
    return unless $LOAD_PATH.resolve_feature_path('puppet/util/puppetdb') && (Puppet[:storeconfigs] || File.exist?('/etc/puppet/puppetdb.conf'))

    require 'puppet/util/puppetdb'
    require 'puppet/util/puppetdb/http'
    Puppet::Util::Puppetdb::Http.singleton_class.prepend(Database)
  end

  def initialize(node)
    @node, @name = node, node['certname']
    @facts = REQUEST['platforms'].fetch(node['platform'], {}).merge(node['facts']).compact
    @facts.merge!(of_this_puppet.reject { |name, _| node['kept'].include?(name) }) if node['platform']
  end

  # Nil if the classifier fails. The node's catalog will say why.
  def classified_environment
    classify(Puppet::Resource::Catalog::Compiler.new, @node['environment']).environment.name.to_s
  rescue StandardError
    nil
  end

  def answer(environment)
    return { facts: reported } if REQUEST['show'] == 'facts'

    catch(:answer) do
      CompileLog.attach(@name, REQUEST['lookup']) do
        @log, @secrets = Thread.current[:dnsb_log], Thread.current[:dnsb_secrets]
        @log.concat(WarmUp.log)
        @answer = attempt(environment)
        nil
      end
      @answer.merge(log: @log.reject { |entry| entry['level'] == 'secret' }, secrets: @secrets.uniq, reached: REACHED.keys)
    end
  end

  private

  def of_this_puppet
    versions = ['puppetversion', 'clientversion', *(@facts.keys & ['aio_agent_version'])]
    versions.to_h { |name| [name, Puppet.version] }.merge('clientnoop' => false)
  end

  # From Puppet 8 on, an agent keeps its legacy facts to itself unless a setting says otherwise.
  def reported
    return @facts if !@node['platform'] || Puppet.settings.values(nil, :agent).interpolate(:include_legacy_facts)

    @facts.reject { |name, _| name.match?(LEGACY) && !@node['kept'].include?(name) }
  end

  def attempt(environment)
    trusted = Puppet::Context::TrustedInformation.new(MODE == :user ? 'local' : 'remote', @name, @node['trusted'])
    catalog = Puppet.override(trusted_information: trusted) { compile(environment) }
    return { environment: environment } if REQUEST['lookup']

    instance = catalog.environment_instance
    Puppet.override(current_environment: instance, loaders: instance.loaders) { described(catalog, instance) }
  rescue Interrupt
    { error: { message: Workers::LATE, places: Workers.stopped_at } }
  rescue SystemExit => e
    { error: { message: "the code called exit(#{e.status})", places: Places.of_error(e) } }
  rescue StandardError, ScriptError, SystemStackError, NoMemoryError => e
    { error: { message: e.message.dup.force_encoding('UTF-8').scrub, places: Places.of_error(e) } }
  end

  def compile(environment)
    NodeCompile.prepare
    compiler = Puppet::Resource::Catalog::Compiler.new
    node = classify(compiler, environment)
    overrule(node, environment) if REQUEST['overrule']
    # As an agent does, ask again there.
    throw :answer, { moved: node.environment.name.to_s } if node.environment.name.to_s != environment

    add_classes(node)
    replace_manifest(node) if REQUEST['manifest']
    request = Puppet::Indirector::Request.new(:catalog, :find, @name, nil, environment: node.environment, use_node: node)
    Container.as(nil) { compiler.find(request) }
  end

  def classify(compiler, environment)
    facts = Puppet::Node::Facts.new(@name, reported.dup)
    Puppet::Node::Facts.indirection.save(facts, nil, environment: environment)
    stored(facts) { compiler.send(:find_node, @name, environment, nil, @node['environment'], facts) } or
      raise ArgumentError, "Could not find node '#{@name}'; cannot compile"
  end

  # A classifier may read the node's facts from the server's disk. Its other platforms have the same name.
  def stored(facts)
    return yield unless REQUEST['stores_facts']

    FileUtils.mkdir_p(STORED_FACTS)
    File.open("#{WORK}/#{@name}.lock", File::CREAT) do |lock|
      lock.flock(File::LOCK_EX)
      File.write("#{STORED_FACTS}/#{@name}.json", facts.render(:json))
      yield
    ensure
      FileUtils.rm_f("#{STORED_FACTS}/#{@name}.json")
    end
  end

  def overrule(node, environment)
    node.environment = environment
    node.server_facts['environment'] = environment
  end

  def add_classes(node)
    return if @node['classes'].to_h.empty?

    given = node.classes.is_a?(Hash) ? node.classes : Array(node.classes).to_h { |name| [name, {}] }
    node.classes = given.merge(@node['classes']) { |_, first, second| first.to_h.merge(second) }
  end

  def replace_manifest(node)
    node.environment = node.environment.override_with(manifest: REQUEST['manifest'])
    node.classes = []
  end

  def described(catalog, environment)
    applied = catalog.resources.reject(&:virtual?)
    answer = {
      environment: environment.name.to_s,
      size: applied.count { |resource| resource.resource_type.is_a?(Class) && !resource.stage? },
      classes: applied.select(&:class?).map { |resource| resource.title.to_s.downcase } - %w[main settings],
      asked_puppetdb: Thread.current[:dnsb_asked_puppetdb],
      exported: catalog.resources.select(&:exported?).map { |resource| { message: resource.ref, places: Places.of(resource) } },
    }
    if REQUEST['full']
      answer[:resources] = Declarations.new(catalog, environment).to_a
      answer[:defers] = applied.any? { |resource| Declarations.deferred?(resource.to_hash) }
    end
    answer[:catalog] = Puppet.override(rich_data: true) { catalog.filter(&:virtual?).to_data_hash } if REQUEST['show'] == 'catalog'
    answer.merge(Agent.new(catalog, @node['for_providers'] || @facts, environment).check)
  end
end
