# Loads what compiles need into the process that they are forked from. No manifest is ever evaluated there.
# Each fork tells what it had to load itself. Of that, the parent loads only what no other compile could
# notice: no file that warns or fails, defines several classes, or has Ruby that sets a global or a constant.
module WarmUp
  # Whichever nodes there are, so that no compile depends on which came before.
  CORE_TYPES = %i[component whit stage schedule file exec package service user group notify].freeze
  LASTING = %i[GASGN CVASGN CDECL OP_CDECL CLASS SCLASS].freeze
  @missed, @known, @templates, @data = [], {}, {}, {}

  class << self
    attr_reader :missed, :templates, :data

    def start(name)
      @environment = Puppet.lookup(:environments).get(name) or return
      @environment.each_plugin_directory { |folder| $LOAD_PATH << folder } if MODE == :user
      attempt { @environment.known_resource_types } || forget_manifests
      attempt { @loaders = Puppet::Pops::Loaders.new(@environment).tap(&:pre_load) }
      CORE_TYPES.each { |type| attempt(checked: false) { Puppet::Type.type(type) } || @broken = true }
      attempt(checked: false) { NodeCompile.prepare }
      @missed.clear
    end

    def learn(items)
      items.each do |item|
        next if @known[item] || @broken

        @known[item] = true
        attempt { send(*item) }
      end
      @missed.clear
      GC.enable
    end

    def note(*item)
      @missed << item
    end

    # In the parent, gives up the load that is under way.
    def refuse_if
      throw :refused if @checking && yield
    end

    def lasting?(file)
      Container.code?(file) && lasts?(RubyVM::AbstractSyntaxTree.parse_file(file))
    end

    private

    def attempt(checked: true, &load)
      @checking = checked
      context = { current_environment: @environment, loaders: @loaders }.compact
      catch(:refused) { Puppet.override(context, &load) || true }
    rescue StandardError, ScriptError, SystemExit
      # The compile that needs it will say why.
      nil
    ensure
      @checking = false
    end

    # Then each compile reads the main manifest itself, and nothing else is worth loading.
    def forget_manifests
      @broken = true
      @environment.loaders = nil
      @environment.instance_variable_set(:@known_resource_types, nil)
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
      loader = @loaders[loader_name]
      value = loader.load(kind, name)
      value.resolve(loader) if kind == :type && value
    end

    def resource_type(name)
      Puppet::Type.type(name)
    end

    def template(file)
      @templates[file] = Puppet::Pops::Parser::EvaluatingParser::EvaluatingEppParser.new.parse_file(file)
    end

    def yaml(text, classes)
      @data[[text, classes]] = Marshal.dump(Puppet::Util::Yaml.safe_load(text, classes))
    end
  end

  module Log
    def newmessage(message)
      WarmUp.refuse_if { CompileLog::LEVELS.include?(message.level) }
      super
    end
  end

  # Before Puppet notes that it has given the warning, after which no fork would.
  module Warnings
    %i[warn_once deprecation_warning puppet_deprecation_warning].each do |name|
      define_method(name) do |*arguments, &block|
        WarmUp.refuse_if { true }
        super(*arguments, &block)
      end
    end
  end

  module Manifests
    def try_load_fqname(kind, name)
      super.tap { |found| WarmUp.note(:definition, kind, name) if found }
    end

    def parse_file(file)
      super.tap { |parsed| WarmUp.refuse_if { parsed.code.program_model.definitions.size > 1 } }
    end
  end

  module Entries
    def instantiate(smart_path, typed_name, origin)
      WarmUp.refuse_if { origin.end_with?('.rb') && WarmUp.lasting?(origin) }
      super.tap { WarmUp.note(:entry, loader_name, typed_name.type, typed_name.name) }
    end
  end

  module Types
    def load_file(name, environment)
      type = name.to_s[%r{\Apuppet/type/(\w+)\z}, 1] or return super
      file = get_file(name.to_s, environment) or return false
      # All at once, since a type that has lost some of its providers would stay.
      WarmUp.refuse_if do
        providers = files_to_load("puppet/provider/#{type}", environment).map { |path| get_file(path, environment) }
        [file, *providers].any? { |path| WarmUp.lasting?(path) }
      end
      WarmUp.unchecked { super }.tap { WarmUp.note(:resource_type, type) }
    end
  end

  def self.unchecked
    checking, @checking = @checking, false
    yield
  ensure
    @checking = checking
  end

  module Templates
    def parse_file(file)
      WarmUp.templates[file] || super.tap { WarmUp.note(:template, file) if Container.code?(file) }
    end
  end

  module Yaml
    def safe_load(text, classes = [], file = nil)
      kept = WarmUp.data[[text, classes]]
      kept ? Marshal.load(kept) : super.tap { WarmUp.note(:yaml, text, classes) if file && Container.code?(file.to_s) }
    end
  end

  Puppet::Util::Log.singleton_class.prepend(Log)
  Puppet.singleton_class.prepend(Warnings)
  Puppet::Parser::TypeLoader.prepend(Manifests)
  Puppet::Pops::Loader::ModuleLoaders::AbstractPathBasedModuleLoader.prepend(Entries)
  Puppet::Util::Autoload.singleton_class.prepend(Types)
  Puppet::Pops::Parser::EvaluatingParser::EvaluatingEppParser.prepend(Templates)
  Puppet::Util::Yaml.singleton_class.prepend(Yaml)
end
