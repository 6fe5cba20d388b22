# Does with a catalog what an agent does before it applies the first resource, and collects what fails.
require_relative 'platform'
require_relative 'sources'

class Agent
  # What a type says when it reaches for the node itself, such as for Windows' API or for a command.
  OUT_OF_REACH = /Windows::|Win32|WIN32OLE|win32|Puppet::Util::Windows|\bFFI\b|Command \S+ is missing|Could not find command/.freeze

  # Such a check is passed over with a warning, and the resource's other checks go on.
  module Reach
    def self.guard(resource, fallback)
      yield
    rescue StandardError, ScriptError => e
      raise unless Platform.on? && [e, e.cause].compact.any? { |error| beyond?(error) }

      Agent.current.unchecked(resource)
      fallback
    end

    def self.beyond?(error)
      return true if error.is_a?(Puppet::ExecutionFailure) || error.message.match?(OUT_OF_REACH)

      # Elsewhere, Puppet defines Windows' classes with nothing in them.
      Platform.windows? && error.message.start_with?('wrong number of arguments', 'undefined method') &&
        error.backtrace.first(3).any?(/windows/)
    end
  end

  module Parameter
    %i[validate munge].each { |method| define_method(method) { |value| Reach.guard(resource, value) { super(value) } } }
  end

  module Type
    def validate_resource
      Reach.guard(self, nil) { super }
    end

    def autorelation(*)
      Reach.guard(self, []) { super }
    end
  end

  class << self
    attr_accessor :current

    def prepare
      Platform.prepare
      Puppet::Parameter.prepend(Parameter)
      Puppet::Type.prepend(Type)
      require 'puppet/graph'
    end
  end

  def initialize(catalog, facts, environment)
    @catalog, @facts, @environment = catalog, facts, environment
    @faults, @warnings = [], []
  end

  def check
    Agent.prepare
    Agent.current = self
    # The agent has all plugins in one folder, which is on its load path.
    @environment.each_plugin_directory { |folder| $LOAD_PATH << folder unless $LOAD_PATH.include?(folder) }
    resources = @catalog.resources.reject(&:virtual?)
    resources.each { |resource| check_source(resource) }
    Platform.as(@facts) do
      applied = converted(resources)
      check_order(applied) if applied
    end
    { faults: @faults.uniq, warnings: @warnings.uniq }
  end

  def unchecked(resource)
    @warnings << remark(@converting || resource, "#{(@converting || resource).ref}: only the node itself can check all of it")
  end

  private

  def check_source(resource)
    return unless Sources.fetched?(resource) && !Sources.new(resource, @environment).found?

    named = resource.sensitive_parameters.include?(:source) ? '' : ": #{Array(resource[:source]).join(', ')}"
    @faults << remark(resource, "#{resource.ref}: no such source#{named}")
  end

  # As `Catalog#to_ral`, which would stop at the first resource that fails.
  def converted(resources)
    applied = Puppet::Resource::Catalog.new(@catalog.name, @environment)
    applied.catalog_format = @catalog.catalog_format
    applied.host_config = false
    by_reference = resources.to_h { |resource| [resource.ref, convert(resource, applied)] }
    return unless by_reference.values.all?

    @catalog.edges.each do |edge|
      ends = by_reference.values_at(edge.source.ref, edge.target.ref)
      applied.add_edge(*ends, edge.label) if ends.all?
    end
    applied
  end

  def convert(resource, applied)
    @converting = resource
    copy = resource.copy_as_resource
    copy.catalog = applied
    copy.to_hash.each { |name, value| copy[name] = deferred(value) if Declarations.deferred?(value) }
    copy.to_ral.tap do |instance|
      applied.add_resource(instance)
      check_provider(instance, resource)
    end
  rescue StandardError, ScriptError => e
    @faults << remark(resource, e.message.include?(resource.ref) ? e.message : "#{resource.ref}: #{e.message}")
    nil
  ensure
    @converting = nil
  end

  # The node would call the function. Puppet checks no value that is still to come.
  def deferred(value)
    name = value.name if value.respond_to?(:_pcore_type) && value._pcore_type.name == 'Deferred'
    loader = Puppet.lookup(:loaders).private_environment_loader
    if name && !name.start_with?('$') && !Platform.loading { loader.load(:function, name) }
      raise ArgumentError, "Unknown function '#{name}' in Deferred"
    end

    Puppet::Pops::Evaluator::DeferredValue.new(proc {})
  end

  def check_provider(instance, resource)
    return if instance.class.providers.empty? || (instance.provider && Platform.suits?(instance.provider.class))

    which = instance.provider ? "the provider '#{instance.provider.class.name}' does not work" : 'no provider works'
    # The agent only fails once it reaches the resource, and a schedule may keep it from that.
    (resource[:schedule] ? @warnings : @faults) << remark(resource, "#{resource.ref}: #{which} on this platform")
  end

  def check_order(applied)
    graph = Puppet::Graph::RelationshipGraph.new(Puppet::Graph::SequentialPrioritizer.new)
    graph.populate_from(applied)
    graph.find_cycles_in_graph.each do |cycle|
      ring = graph.paths_in_cycle(cycle.sort_by(&:ref)).first.drop(1).map(&:to_s).chunk(&:itself).map(&:first)
      # From the same resource on every node, so that equal cycles read alike.
      path = ring.rotate(ring.index(ring.min)) << ring.min
      culprits = path.filter_map { |reference| @catalog.resource(reference) }.partition(&:file).flatten
      @faults << { message: "dependency cycle: #{path.join(' => ')}", places: culprits.flat_map { |one| Places.of(one) } }
    end
  rescue StandardError, ScriptError => e
    named = @catalog.resources.select { |resource| e.message.include?(resource.ref) }.last
    @faults << { message: e.message.scrub, places: named ? Places.of(named) : Places.of_error(e) }
  end

  def remark(resource, message)
    { message: message.scrub, places: Places.of(resource) }
  end
end
