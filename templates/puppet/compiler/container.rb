# Keeps the container that compiles apart from the node, and warns where the user's code asks it all the same.
module Container
  CODE = %w[/etc/puppet/code/ /etc/puppetlabs/code/ /usr/share/puppet/ /dev/shm/.dnsb-manifest-].freeze

  class << self
    # What Facter answers in place of looking. Nil while manifests are evaluated: then it does look.
    attr_accessor :facts

    def code?(path)
      path.start_with?(*CODE)
    end

    def as(facts)
      outer, @facts = @facts, facts
      yield
    ensure
      @facts = outer
    end

    def fact(name)
      name.to_s.downcase.split('.').reduce(facts) { |holder, key| holder[key] if holder.is_a?(Hash) }
    end

    def asked(what)
      return if facts

      message = "#{what} is answered by the container that compiles, so production may get another result"
      CompileLog.add('warning', message, Places.here)
    end

    # For a method that Puppet calls too. `frame` is its caller's.
    def asked_by(frame, what)
      asked(what) if frame&.path && code?(frame.path)
    end

    def outside?(path)
      path = path.to_path if path.respond_to?(:to_path)
      path.is_a?(String) && path.start_with?('/') && !code?(File.expand_path(path)) && !REQUEST['given'].include?(path)
    end
  end
  # Types and providers ask as they load. Facter itself would take longer than many compiles.
  self.facts = REQUEST['server']

  module Facts
    Fact = Struct.new(:name, :value)

    def value(name)
      return Container.fact(name) if Container.facts

      Container.asked_by(caller_locations(1, 2).find { |frame| Container.code?(frame.path.to_s) }, "Facter's '#{name}'")
      Container.as(nil) { super }
    end

    %i[[] fact].each do |method|
      define_method(method) do |name|
        return Fact.new(name, Container.fact(name)) if Container.facts

        Container.asked_by(caller_locations(1, 1).first, "Facter's '#{name}'")
        super(name)
      end
    end
  end

  module Loading
    def load_file(*)
      Container.as(Container.facts || REQUEST['server']) { super }
    end
  end

  module Files
    { find_file: 'the file', find_template: 'the template' }.each do |method, noun|
      define_method(method) do |path, environment|
        Container.asked("#{noun} #{path}") if Container.outside?(path)
        super(path, environment)
      end
    end
  end

  module Commands
    def execute(command, *)
      Container.asked("the command #{Array(command).flatten.first.to_s.split.first}")
      super
    end
    ruby2_keywords :execute
  end

  # Wraps methods so that a call from the user's Ruby warns, if the block names what its arguments ask for.
  def self.watch(owner, *methods, &subject)
    owner.prepend(Module.new do
      methods.each do |method|
        define_method(method) do |*arguments, &block|
          what = !Container.facts && subject.call(*arguments)
          Container.asked_by(caller_locations(1, 1).first, what) if what
          super(*arguments, &block)
        end
        ruby2_keywords method
        private method if owner.private_method_defined?(method)
      end
    end)
  end

  require 'facter'
  require 'open3'
  require 'resolv'
  Facter.singleton_class.prepend(Facts)
  Puppet::Util::Autoload.singleton_class.prepend(Loading)
  Puppet::Parser::Files.singleton_class.prepend(Files)
  Puppet::Util::Execution.singleton_class.prepend(Commands)
  command = ->(*words) { "the command #{words.flatten.grep(String).first.to_s.split.first}" }
  file = ->(path = nil, *) { "the file #{path}" if outside?(path) }
  watch(Object, :`, :system, :spawn, &command)
  watch(IO.singleton_class, :popen, &command)
  watch(Open3.singleton_class, :popen3, :popen2, :popen2e, :capture3, :capture2, :capture2e, &command)
  watch(File.singleton_class, :exist?, :file?, :directory?, :read, :binread, :readlines, :open, &file)
  watch(Dir.singleton_class, :exist?, :glob, :[], :entries, :children, &file)
  watch(Socket.singleton_class, :gethostname) { 'the host name' }
  [Resolv.singleton_class, Resolv::DNS].each do |owner|
    watch(owner, :getaddress, :getaddresses, :getname, :getnames) { 'a DNS query' }
  end
  watch(Resolv::DNS, :getresource, :getresources, :each_resource) { 'a DNS query' }
  [Addrinfo, Socket].each { |owner| watch(owner.singleton_class, :getaddrinfo) { 'a DNS query' } }
end
