# Out here, so that the user's code sees none of the adapter's constants or variables.
def Dnsb.load_library(__scope, __path) = __scope.module_eval(Dnsb.source(__path), __path)
def Dnsb.load_controls(__context, __path) = __context.instance_eval(Dnsb.source(__path), __path)
def Dnsb.source(path) = File.read(path, mode: 'r:BOM|UTF-8')
def Dnsb.yaml(text) = YAML.safe_load(text, permitted_classes: [Date, Time, Symbol], aliases: true)

module Inspec
  # Holds what the profiles' libraries define, so that a class `Process` there does not reopen Ruby's.
  module Libraries
    @folders = []
    @loaded = []

    class << self
      def load_all(folder)
        @folders << folder
        Dir.glob('**/*.rb', base: folder).each { |name| load_file("#{folder}/#{name}") }
      end

      def require(name)
        # Of InSpec's own files. What they define is there, or else is named when it is used.
        return false if name.match?(%r{\A(inspec|utils)(/|\z)})

        paths = @folders.map { |folder| "#{folder}/#{name.delete_suffix('.rb')}.rb" }
        paths.find { |path| File.file?(path) }.then { |path| path ? load_file(path) : super }
      end

      def load_file(path)
        return if @loaded.include?(path)

        @loaded << path
        Dnsb.load_library(self, path)
      end
    end
  end
  RSpec::Core::ExampleGroup.include(Libraries).extend(Libraries)
  Control.include(Libraries)

  # What a file of controls is evaluated in.
  class FileContext
    include ControlDsl
    include Libraries

    attr_reader :__profile

    def initialize(profile) = @__profile = profile
    def inspect = 'the profile'
    def title(_text) = nil
    def require(name) = Libraries.require(name)
    def describe(*arguments, &block) = control(nil).describe(*arguments, &block)
    def skip_control(id) = __profile.keep { |control| control.id != id }
    def include_controls(name, _version = nil, &block) = __profile.include_from(name, block, all: true)
    def require_controls(name, _version = nil, &block) = __profile.include_from(name, block, all: false)

    def control(id, _options = {}, &body)
      # The control would take it for its own, and then might be skipped.
      Dnsb.take_lack&.then { |lack| raise lack }
      __profile.add(Control.new(id, __profile, caller, &body))
    end
    alias rule control

    def only_if(message = nil)
      __profile.skip_file(['only_if is false', message].compact.join(': ')) if block_given? && yield != true
    end

    def require_resource(resource:, as: resource, profile: nil)
      Dnsb.lack!("dnsb's adapter lacks 'require_resource' with 'as'") unless as == resource
    end
  end

  class Profile
    # Where an input's value comes from. The highest counts.
    IN_CONTROL, IN_METADATA, FROM_WRAPPER, FROM_FILE, FROM_CHECK = 20, 30, 35, 40, 50

    class << self
      attr_accessor :first
    end

    attr_reader :name

    # Loose controls have no folder. `above` are the profiles that depend on it.
    def initialize(folder, above = [])
      Profile.first ||= self
      @folder, @above, @own, @included, @context = folder, above, [], [], FileContext.new(self)
      @metadata = folder ? Dnsb.yaml(ERB.new(Dnsb.source("#{folder}/inspec.yml")).result) : {}
      @name = @metadata['name']
      @inputs = Hash.new { |all, key| all[key] = {} }
      read_inputs
      @dependencies = folder ? dependencies : {}
      guarded("#{folder}/libraries") { Libraries.load_all("#{folder}/libraries") } if folder
    end

    def controls = @own + @included.flat_map(&:controls)

    # Without paths, those of the profile.
    def load_controls(paths = nil)
      return if @loaded

      @loaded = true
      unless supports.empty? || Resources::PlatformResource.new.supported?(supports)
        detail = "its 'supports' does not name this platform"
        return Dnsb.write(name: inspect, status: 'skipped', detail: detail, file: "#{@folder}/inspec.yml")
      end

      paths ||= Dir.glob('controls/**/*.rb', base: @folder).map { |name| "#{@folder}/#{name}" }
      libraries, paths = paths.partition { |path| File.basename(File.dirname(path)) == 'libraries' }
      libraries.each { |path| guarded(path) { Libraries.load_all(File.dirname(path)) } }
      paths.each { |path| load_file(path) }
    end

    def add(control)
      control.__skipped ||= @file_skipped
      @of_file&.push(control)
      @named&.push(control.id)
      earlier = control.id && controls.find { |other| other.id == control.id && (@named || @own.include?(other)) }
      earlier ? earlier.__merge(control) : @own << control
      control
    end

    def keep(&wanted)
      @own.select!(&wanted)
      @included.each { |profile| profile.keep(&wanted) }
    end

    def skip_file(reason)
      @file_skipped ||= reason
      @of_file&.each { |control| control.__skipped ||= reason }
    end

    def include_from(name, block, all:)
      other = @dependencies.fetch(name) { raise "'#{name}' is not among the 'depends' of this profile" }
      # One that is not local is reported as not run.
      return unless other

      other.load_controls
      other.amend(block, all)
      @included |= [other]
    end

    def input(name, options = {})
      values = @inputs[name.to_s]
      key = %i[value default].find { |word| options.key?(word) }
      values[options[:priority] || IN_CONTROL] = options[key] if key
      return Absent.for("the input '#{name}' has no value; give it one under 'inputs'") if values.empty?

      Mash.new(value: values.max_by(&:first).last)[:value]
    end

    def file(name) = File.read("#{@folder}/files/#{name}")
    def inspect = "the profile '#{name}'"

    protected

    attr_reader :folder

    def declared_inputs = @metadata['inputs'] || @metadata['attributes'] || []

    def amend(block, all)
      known = controls.map(&:id)
      @named = named = []
      @context.instance_eval(&block) if block
      keep { |control| named.include?(control.id) } unless all
      empty = controls.select { |control| control.__tests.empty? }.map(&:id)
      ((named & empty) - known).each { |id| Dnsb.warning("#{inspect} has no control '#{id}'") } if known.any?
    end

    private

    # A fault in a file's own code is a result, and the other files still run.
    def guarded(path, &block)
      Dnsb.attempt(&block)&.then { |error| Dnsb.write(Dnsb.fault("loading #{File.basename(path)}", error, path)) }
    end

    def load_file(path)
      @of_file = []
      guarded(path) { Dnsb.load_controls(@context, path) }
      @of_file = @file_skipped = nil
    end

    def supports
      [@metadata['supports']].flatten.compact.map { |entry| entry.is_a?(Hash) ? entry : { 'os-family' => entry } }
    end

    def dependencies
      Dnsb::JOB['profiles'].fetch(@folder.delete_prefix(Dnsb::PROJECT)).transform_values do |path|
        folder = Dnsb::PROJECT + path
        abort "#{inspect} depends on itself" if [self, *@above].any? { |profile| profile.folder == folder }

        Profile.new(folder, [self, *@above]) unless path.empty?
      end
    end

    def read_inputs
      declare(declared_inputs.reject { |entry| entry['profile'] }, IN_METADATA)
      given = @above.flat_map { |profile| profile.declared_inputs }
      declare(given.select { |entry| name && entry['profile'] == name }, FROM_WRAPPER)
      Dnsb::JOB['input_files'].each do |path|
        values = Dnsb.yaml(Dnsb.source(Dnsb::PROJECT + path)).to_h
        values.each { |key, value| @inputs[key.to_s][FROM_FILE] = value }
      end
      Dnsb::JOB['inputs'].each { |key, value| @inputs[key][FROM_CHECK] = value }
    end

    def declare(entries, priority)
      entries.each do |entry|
        key = %w[value default].find { |word| entry.key?(word) }
        @inputs[entry['name']][entry['priority'] || priority] = entry[key] if key
      end
    end
  end
end
