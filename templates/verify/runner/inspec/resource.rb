module Inspec
  VERSION = '5.22.0'.freeze

  module Exceptions
    class ResourceSkipped < StandardError; end
    class ResourceFailed < StandardError; end
  end

  def self.resource(_version) = Resource
  def self.deprecate(*) = nil
  def self.const_missing(name) = Dnsb.lack!("dnsb's adapter lacks Inspec::#{name}")

  module Resources
    Node = Inspec::Node

    def self.const_missing(name) = Dnsb.lack!("dnsb's adapter lacks Inspec::Resources::#{name}")
  end

  class Mash < Hashie::Mash
    disable_warnings
  end

  # Stands for what cannot be had. A control that is skipped may name it, but any use is "not run".
  class Absent < BasicObject
    undef_method :==, :!=, :!, :equal?

    def self.for(message) = ::RSpec.current_example ? ::Dnsb.lack!(message) : new(message)
    def initialize(message) = @message = message
    def method_missing(*) = ::Dnsb.lack!(@message)
  end

  # Has a method for each resource. With those that are lacking, the rest of a control still runs.
  module ResourceDsl
    %w[
      aide_conf apache apache_conf apt audit_policy auditd bond bridge bsd_service cassandradb_conf
      cassandradb_session cgroup chocolatey_package cpan cran cron csv default_gateway dh_params docker
      docker_container docker_image docker_plugin docker_service elasticsearch etc_hosts_allow etc_hosts_deny
      filesystem firewalld grub_conf iis_app iis_app_pool iis_site interfaces ipfilter ipnat key_rsa ksh
      launchd_service linux_audit_system lxc mongodb mongodb_conf mongodb_session mssql_session mysql mysql_conf
      mysql_session nftables nginx nginx_conf npm oneget oracledb_session php_config podman postgres
      postgres_conf postgres_hba_conf postgres_ident_conf postgres_session powershell ppa rabbitmq_config
      registry_key routing_table runit_service script security_identifier security_policy selinux ssh_key
      sshd_active_config ssl timezone toml upstart_service vbscript windows_feature windows_firewall
      windows_firewall_rule windows_hotfix windows_task wmi x509_private_key xinetd_conf yum zfs zfs_dataset
      zfs_pool
    ].each { |name| define_method(name) { |*| Absent.for("dnsb's adapter lacks the resource '#{name}'") } }

    private

    # Packs add to InSpec's resources, so an unknown name need not be a mistake. `be_x` is left to RSpec.
    def method_missing(name, *arguments)
      return super if name.start_with?('to_') || (is_a?(RSpec::Matchers) && name.start_with?('be_', 'have_'))

      Dnsb.lack!("dnsb's adapter has no resource, matcher or method '#{name}'")
    end
    ruby2_keywords :method_missing
  end

  # What `inspec` is, in a control or a custom resource.
  class Backend
    include ResourceDsl

    attr_reader :profile

    def initialize(profile) = @profile = profile
    def backend = self
    def run_command(command, **) = Node.run(command)
    def version = VERSION
    def inspect = 'inspec'
  end

  class Resource
    # Specinfra gives these to every object. Here they may be keys of a config file.
    undef_method :os, :property, :set_property, :host_inventory

    class << self
      def name(word = nil)
        return @name unless word

        type = self
        ResourceDsl.define_method(word) { |*arguments| type.build(word, arguments) }
        @name = word
      end

      def desc(*) = nil
      def example(*) = nil
      def supports(criteria = nil) = (@supports ||= []).concat([criteria].compact)

      def build(word, arguments)
        resource = allocate
        resource.instance_variable_set(:@__resource_name__, word)
        if supports.any? && !Resources::PlatformResource.new.supported?(supports)
          raise Exceptions::ResourceFailed, "the resource '#{word}' does not support this platform"
        end

        resource.tap { resource.__send__(:initialize, *arguments) }
      rescue Exceptions::ResourceSkipped => e
        resource.tap { resource.skip_resource(e.message) }
      rescue Exceptions::ResourceFailed, NotImplementedError => e
        resource.tap { resource.fail_resource(e.message) }
      rescue ArgumentError => e
        raise unless e.message.start_with?('wrong number') && e.backtrace.first.start_with?(__dir__)

        Absent.for("dnsb's adapter lacks these arguments of the resource '#{word}'")
      end
    end

    attr_reader :resource_exception_message

    def initialize(*) = nil
    def inspec = Backend.new(Profile.first)
    def to_s = @__resource_name__.to_s
    def inspect = to_s
    def resource_id(*) = to_s
    def resource_skipped? = @resource_skipped == true
    def resource_failed? = @resource_failed == true

    def skip_resource(message)
      @resource_skipped = true
      @resource_exception_message = message
    end

    def fail_resource(message)
      @resource_failed = true
      @resource_exception_message = message
    end

    private

    def method_missing(name, *)
      return super if name.start_with?('to_')

      what = name.end_with?('?') ? 'matcher' : 'property'
      Dnsb.lack!("dnsb's adapter lacks the #{what} '#{name}' of '#{@__resource_name__}'")
    end

    # RSpec asks this before it tries `be_x`. Its `exist` tries both spellings, if both are there.
    def respond_to_missing?(name, _private)
      other = { exist?: :exists?, exists?: :exist? }[name]
      name.end_with?('?') && name != :matches? && !(other && self.class.method_defined?(other))
    end
  end
end
