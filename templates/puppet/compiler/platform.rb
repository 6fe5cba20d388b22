# Has Puppet's types and providers take this container for the node, as far as the node's facts tell.
module Platform
  # No fact confines these. Only their commands do, which another family of systems lacks.
  NATIVE = {
    package: { apt: %w[Debian], aptitude: %w[Debian], yum: %w[RedHat], dnf: %w[RedHat], dnfmodule: %w[RedHat] },
    service: { debian: %w[Debian], launchd: %w[Darwin], smf: %w[Solaris] },
  }.freeze
  POSIX = { package: %i[dpkg rpm], service: %i[systemd init redhat], user: %i[useradd], group: %i[groupadd] }.freeze
  OF_THE_SYSTEM = /\A(os\.|operatingsystem|osfamily|kernel\z)/.freeze

  class << self
    attr_reader :defaults

    def as(facts, &block)
      @defaults = Hash.new { |known, type| known[type] = default_provider(type) }
      @on, @windows = true, (facts['kernel'] || facts.dig('os', 'family')).to_s.casecmp?('windows')
      Container.as(facts, &block)
    ensure
      @on = @windows = false
    end

    def on?
      @on
    end

    def windows?
      @windows
    end

    # Ruby that took itself to be on Windows would load libraries that are not here.
    def loading
      windows, @windows = @windows, false
      yield
    ensure
      @windows = windows
    end

    # Commands, files and custom facts are taken to be there: the run may well install them first.
    def suits?(provider)
      type, family = provider.resource_type.name, Container.fact('os.family')
      return false if family && NATIVE.dig(type, provider.name)&.include?(family) == false
      return false if windows? && POSIX[type]&.include?(provider.name)

      provider.confine_collection.instance_variable_get(:@confines).all? { |confine| !telling?(confine) || confine.valid? }
    end

    def default_provider(type)
      providers = type.providers.map { |name| type.provider(name) }.select { |provider| suits?(provider) }
      # stdlib's facts, which tell what the agent itself chose.
      named = %i[package service].include?(type.name) && Container.fact("#{type.name}_provider")
      choices = [
        ->(provider) { provider.name.to_s == named },
        :default?,
        ->(provider) { provider.instance_variable_get(:@defaults).empty? && works_here?(provider) },
        ->(provider) { provider.instance_variable_get(:@defaults).empty? },
        :itself,
      ]
      choices.lazy.map { |choice| providers.select(&choice) }.find(&:any?)&.max_by(&:specificity)
    end

    private

    def works_here?(provider)
      loading { provider.suitable? }
    rescue StandardError, ScriptError
      false
    end

    def telling?(confine)
      case confine
      when Puppet::Confine.test(:variable) then confine.name.match?(OF_THE_SYSTEM) && Container.fact(confine.name)
      when Puppet::Confine.test(:feature) then (confine.values.map(&:to_sym) - %i[posix microsoft_windows]).empty?
      end
    end
  end

  module Type
    def defaultprovider
      Platform.on? ? Platform.defaults[self] : super
    end
  end

  module System
    def windows?
      Platform.windows? || super
    end
  end

  module Features
    def microsoft_windows?
      Platform.windows?
    end

    def posix?
      !Platform.windows?
    end

    def manages_symlinks?
      true
    end
  end

  module Loading
    def load_file(*)
      Platform.loading { super }
    end
  end

  module Requiring
    private

    def require(name)
      Platform.windows? ? Platform.loading { super } : super
    end
  end

  # On Windows, Ruby's own `expand_path` does this.
  module FilePath
    def unsafe_munge(value)
      return super unless Platform.windows?

      root, rest = value.tr('\\', '/').match(%r{\A([a-z]:|/(?=/))?(.*)}im).captures
      "#{root}#{File.expand_path(rest, '/')}"
    end
  end

  def self.prepare
    @prepared ||= begin
      Puppet::Type.singleton_class.prepend(Type)
      Puppet::Util::Platform.singleton_class.prepend(System)
      Puppet.features.singleton_class.prepend(Features)
      Puppet::Util::Autoload.singleton_class.prepend(Loading)
      Object.prepend(Requiring)
      Puppet::Type.type(:file).attrclass(:path).prepend(FilePath)
      Puppet::Type.type(:file).provider(:windows).has_feature(:manages_symlinks)
      Puppet::Type.type(:file).provider(:windows).define_method(:supports_acl?) { |_path| true }
      Puppet::Type.type(:user).provider(:windows_adsi).define_method(:groups) { '' }
    end
  end
end
