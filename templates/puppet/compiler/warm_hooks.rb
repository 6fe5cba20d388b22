# Where Puppet loads something: a fork notes it for its parent, and the parent refuses what would leak.
module WarmUp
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
      super.tap do |parsed|
        WarmUp.refuse_if do
          definitions = parsed.code.program_model.definitions
          definitions.size > 1 || definitions.any? { |definition| taken?(definition.name) || computed?(definition) }
        end
      end
    end

    private

    def taken?(name)
      %i[hostclass definition node_exists?].any? { |kind| known_resource_types.public_send(kind, name) }
    end

    # Puppet evaluates the types of parameters as it loads a class, with the variables of the node at hand.
    def computed?(definition)
      varying = [Puppet::Pops::Model::VariableExpression, Puppet::Pops::Model::CallExpression]
      definition.parameters.filter_map(&:type_expr).any? do |type|
        type.to_enum(:_pcore_all_contents, []).any? { |part, _| varying.any? { |kind| part.is_a?(kind) } }
      end
    end

    # Puppet marks each of several files as it parses it, and imports them only if all parse.
    def load_files(*)
      before = @loaded.dup if WarmUp.checking
      super
    rescue StandardError
      @loaded = before if WarmUp.checking
      raise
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

  # Puppet adds each file that it loads to $LOADED_FEATURES itself, after which Ruby 3.1 resolves all of
  # those paths anew. That took most of the time to load a type. `require` adds a file without that.
  module Marking
    def mark_loaded(name, file)
      loaded[cleanpath(name).chomp('.rb')] = [File.expand_path(file), File.mtime(file)]
      Thread.current[:dnsb_marked] = file
    end
  end

  module Loading
    def load(file, *)
      is_marked = Thread.current[:dnsb_marked] == file
      Thread.current[:dnsb_marked] = nil
      (is_marked && require(File.expand_path(file))) || super
    end
  end

  module Templates
    def parse_file(file)
      WarmUp.templates[file] || super.tap { WarmUp.note(:template, file) if Container.code?(file) }
    end
  end

  module Erb
    def create_erb(text)
      WarmUp.templates[[:erb, text]]&.dup || super.tap { WarmUp.note(:erb, text) if WarmUp.from_file }
    end
  end

  # An inline template may be another for each node, so only those of files are kept.
  module ErbFiles
    def result(text = nil)
      WarmUp.from_file = text.nil?
      super
    end
  end

  # The code cannot change while this runs, whatever environment.conf expects.
  module Environments
    def entry(environment)
      Puppet::Environments::Cached::Entry.new(environment)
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
  Puppet::Util::Autoload.singleton_class.prepend(Types, Marking)
  Kernel.singleton_class.prepend(Loading)
  Puppet::Pops::Parser::EvaluatingParser::EvaluatingEppParser.prepend(Templates)
  Puppet::Util.singleton_class.prepend(Erb)
  Puppet::Parser::TemplateWrapper.prepend(ErbFiles)
  Puppet::Environments::Cached.prepend(Environments)
  Puppet::Util::Yaml.singleton_class.prepend(Yaml)
end
