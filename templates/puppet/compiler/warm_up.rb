# Loads what compiles need into the process that they are forked from. No manifest is ever evaluated there.
# Each fork tells what it had to load itself. Of that, the parent loads only what no other compile could
# notice: no file that warns or fails, defines several classes, or has Ruby that sets a global or a constant.
module WarmUp
  # Whichever nodes there are, so that no compile depends on which came before.
  CORE_TYPES = %i[component whit stage schedule file exec package service user group notify].freeze
  LASTING = %i[GASGN CVASGN CDECL OP_CDECL CLASS SCLASS].freeze
  Refused = Class.new(StandardError)
  @missed, @log, @known, @templates, @data = [], [], {}, {}, {}

  class << self
    # `log` has what the main manifest warns of, which every compile reads.
    attr_reader :checking, :missed, :log, :templates, :data
    attr_accessor :from_file

    def start(name, rehearsal:)
      @environment = Puppet.lookup(:environments).get(name) or return
      @environment.each_plugin_directory { |folder| $LOAD_PATH << folder } if MODE == :user
      read_main_manifest
      return if @broken

      CORE_TYPES.each { |type| attempt(checked: false) { Puppet::Type.type(type) } || forget_type(type) }
      attempt(checked: false) { NodeCompile.prepare }
      attempt(checked: false) { rehearse } if rehearsal
      @missed.clear
    end

    def learn(items)
      items.each do |item|
        next if @known[item] || @broken

        @known[item] = true
        attempt { send(*item) }
      end
      @missed.clear
    end

    def note(*item)
      @missed << item
    end

    # In the parent, gives up the load that is under way.
    def refuse_if
      raise Refused if @checking && yield
    end

    def unchecked
      checking, @checking = @checking, false
      yield
    ensure
      @checking = checking
    end

    def lasting?(file)
      Container.code?(file) && lasts?(RubyVM::AbstractSyntaxTree.parse_file(file))
    end

    private

    def attempt(checked: true, &load)
      @checking = checked
      Puppet.override(@context || { current_environment: @environment }, &load) || true
    rescue StandardError, ScriptError, SystemExit
      # The compile that needs it will say why.
      nil
    ensure
      @checking = false
    end

    # Fills Ruby's and Puppet's own caches, with a manifest of dnsb's in an environment of its own.
    def rehearse
      Puppet.settings.each_key { |setting| Puppet.settings.value_sym(setting, @environment.name) }
      Puppet::Pops::Lookup::HieraConfigV5.config_type
      environment = Puppet::Node::Environment.create(:dnsb_rehearsal, [], "#{__dir__}/rehearsal.pp")
      node = Puppet::Node.new('rehearsal', environment: environment)
      node.fact_merge(Puppet::Node::Facts.new(node.name, JSON.parse(REQUEST['server'].to_json)))
      Puppet.override(current_environment: environment) do
        catalog = Puppet::Parser::Compiler.compile(node)
        Puppet.override(loaders: environment.loaders) { Agent.new(catalog, REQUEST['server'], environment).check }
      end
    ensure
      [Places::ORIGINS, NodeCompile::REACHED].each(&:clear)
    end

    def read_main_manifest
      Thread.current[:dnsb_log] = @log
      # Without a compiler's scope, Puppet would load a class and drop the types of its parameters.
      compiler = attempt(checked: false) { Puppet::Parser::Compiler.new(Puppet::Node.new('none', environment: @environment)) }
      return (@context, @loaders = compiler.context_overrides, compiler.loaders) if compiler

      # Each compile then reads it anew, and fails as this did.
      @broken = true
      @log.clear
      @environment.loaders = nil
      @environment.instance_variable_get(:@known_resource_types)&.parse_failed = true
    ensure
      Thread.current[:dnsb_log] = nil
    end

    # A module's provider has failed to load. So it will in each compile that needs the type.
    def forget_type(type)
      Puppet::Type.rmtype(type)
      Puppet::Util::Autoload.loaded.delete_if { |name, _| name.match?(%r{\Apuppet/(type|provider)/#{type}(/|\z)}) }
    end

    def lasts?(node)
      return false unless node.is_a?(RubyVM::AbstractSyntaxTree::Node)
      # A method's body runs in the fork alone.
      return false if %i[DEFN DEFS].include?(node.type)
      return true if LASTING.include?(node.type)
      return true if node.type == :MODULE && !%i[Puppet Parser Functions].include?(node.children[0].children.last)
      return true if node.type == :FCALL && %i[require require_relative load].include?(node.children[0]) && !of_ruby?(node)

      node.children.any? { |child| lasts?(child) }
    end

    # Whether the call requires a library that comes with Ruby, Puppet or a gem.
    def of_ruby?(call)
      name = call.children[1]&.children&.first
      return false unless call.children[0] == :require && name&.type == :STR

      found = $LOAD_PATH.resolve_feature_path(name.children[0])
      found && !Container.code?(found.last)
    end

    def definition(kind, name)
      @environment.known_resource_types.public_send(kind == :hostclass ? :find_hostclass : :find_definition, name)
    end

    def entry(loader_name, kind, name)
      loader = loader_name == @loaders.puppet_system_loader.loader_name ? @loaders.puppet_system_loader : @loaders[loader_name]
      value = loader.load(kind, name)
      value.resolve(loader) if kind == :type && value
    end

    def resource_type(name)
      Puppet::Type.type(name)
    end

    def template(file)
      @templates[file] = Puppet::Pops::Parser::EvaluatingParser::EvaluatingEppParser.new.parse_file(file)
    end

    def erb(text)
      @templates[[:erb, text]] = Puppet::Util.create_erb(text)
    end

    def yaml(text, classes)
      @data[[text, classes]] = Marshal.dump(Puppet::Util::Yaml.safe_load(text, classes))
    end
  end
end

require_relative 'warm_hooks'
