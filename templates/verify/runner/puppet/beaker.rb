# Beaker's helpers, for a node set of one host.

require 'logger'
require 'minitest'
require_relative 'node'

module Beaker
  class Host
    CommandFailure = Class.new(StandardError)

    def initialize = @settings = { hypervisor: 'docker', locale: nil, roles: %w[agent default] }
    def facts = @facts ||= {}
    def name = Dnsb::JOB['node']
    alias to_s name
    alias to_str name
    alias inspect name
    def hostname = Dnsb::PuppetNode.run('hostname').stdout.strip
    def ip = Dnsb::PuppetNode.run('hostname -I').stdout.split.first
    def platform = [os[:family], os[:family] == 'debian' ? os[:release].to_i : os[:release], os[:arch]].join('-')
    def puppet(*) = Hash.new { |_, setting| Dnsb::PuppetNode.setting(setting) }
    def tmpdir(name = '') = Dir.mktmpdir(name)
    def tmpfile(name = '', suffix = '') = Tempfile.create([name, suffix]).tap(&:close).path
    def file_exist?(path) = File.exist?(path)
    def mkdir_p(path) = FileUtils.mkdir_p(path)
    def rm_rf(path) = exec("rm -rf #{path}")
    def check_for_package(name) = exec("dpkg -s #{name}", accept_all_exit_codes: true).success?
    def check_for_command(name) = exec("which #{name}", accept_all_exit_codes: true).success?
    def install_package(name, flags = '', version = nil) = __apt("install #{flags} #{[name, version].compact.join('=')}")
    def uninstall_package(name) = __apt("purge #{name}")
    def user_present(name) = exec("getent passwd #{name} || useradd #{name}")
    def user_absent(name) = exec("! getent passwd #{name} || userdel #{name}")
    def add_env_var(key, value) = ENV[key] = key == 'PATH' ? "#{value}:#{ENV.fetch(key, '')}" : value.to_s

    def [](key)
      return platform if key.to_sym == :platform

      @settings.fetch(key.to_sym) { Dnsb.lack!("dnsb lacks the setting '#{key}' of a Beaker host") }
    end

    def []=(key, value)
      @settings[key.to_sym] = value
    end

    def exec(command, options = {})
      %i[expect_connection_failure reset_connection].each { |key| Dnsb.lack!("dnsb lacks '#{key}'") if options[key] }
      variables = options[:environment].to_h.map { |key, value| %(#{key}="#{Array(value).join(':')}") }
      command = "export #{variables.join(' ')}\n#{command}" if variables.any?
      command = "{\n#{command}\n} < #{Dnsb::PuppetNode.manifest_file(options[:stdin].chomp)}" if options[:stdin]
      result = Dnsb::PuppetNode.run(command)
      statuses = options[:acceptable_exit_codes]
      return result if options[:silent] || (options[:accept_all_exit_codes] && !statuses)

      Dnsb::PuppetNode.accept(result, Array(statuses || 0), *options[:title])
    rescue RuntimeError => e
      raise CommandFailure, e.message
    end

    private

    def __apt(words) = exec("DEBIAN_FRONTEND=noninteractive apt-get -y #{words}")
    def respond_to_missing?(*) = false
    def method_missing(name, *) = Dnsb.lack!("dnsb lacks '#{name}' of a Beaker host")
  end

  module DSL
    HOST = Host.new
    # No test changes these, and each question starts Puppet.
    LASTING_FACT = /\A(os\.(family|name|release|architecture)|osfamily|operatingsystem)/

    def default = HOST
    def hosts = [HOST]
    alias agent default
    alias agents hosts
    def logger = Logger.new(nil)
    def options = {}
    def bolt_supported?(*) = false
    def step(_title) = (yield if block_given?)
    def fail_test(message = 'fail_test') = raise(message)
    def skip_test(message = nil) = skip(message)

    # Not all of Minitest's module, whose `skip` would replace RSpec's.
    ASSERTIONS = Struct.new(:assertions).new(0).extend(Minitest::Assertions)
    Minitest::Assertions.instance_methods.grep(/\A(assert|refute)(_|\z)/).each do |name|
      define_method(name) { |*arguments, &block| ASSERTIONS.public_send(name, *arguments, &block) }
    end

    def hosts_as(role)
      HOST[:roles].include?(role.to_s) ? hosts : Dnsb.lack!("dnsb runs specs on one node, so none is a '#{role}'")
    end

    def block_on(targets, _options = {})
      Dnsb.lack!("dnsb runs specs on one node, so it lacks '#{targets}'") unless [HOST, hosts].include?(targets)
      targets.is_a?(Array) ? [yield(HOST)] : yield(HOST)
    end

    def on(targets, command, options = {})
      block_on(targets) { |host| host.exec(command, options).tap { |result| yield result if block_given? } }
    end

    def retry_on(host, command, options = {}, &block)
      wanted = Array(options[:desired_exit_codes] || 0)
      (options[:max_retries] || 60).to_i.times do
        result = on(host, command, accept_all_exit_codes: true, &block)
        return result if wanted.include?(result.exit_code)

        sleep((options[:retry_interval] || 1).to_f)
      end
      on(host, command, acceptable_exit_codes: wanted, &block)
    end

    def apply_manifest_on(targets, manifest, options = {}, &block)
      node = Dnsb::PuppetNode
      flags = %i[debug verbose parseonly trace modulepath hiera_config noop show_diff]
      statuses, words = node.apply_options(options.merge(verbose: !options[:debug]), flags)
      statuses |= Array(options[:acceptable_exit_codes])
      settings = { acceptable_exit_codes: statuses, environment: options[:environment], title: node.apply_title(options) }
      on(targets, "puppet apply #{words} #{node.manifest_file(manifest)}", settings, &block)
    end

    def fact_on(targets, name, _options = {})
      block_on(targets) do |host|
        host.facts.delete(name) unless name.match?(LASTING_FACT)
        host.facts[name] ||= JSON.parse(host.exec("puppet facts show #{name.shellescape}").stdout)[name]
      end
    end

    def shell(...) = on(default, ...)
    def apply_manifest(...) = apply_manifest_on(default, ...)
    def fact(...) = fact_on(default, ...)

    %w[puppet facter].each do |program|
      define_method(program) do |*words|
        options = words.last.is_a?(Hash) ? words.pop.transform_keys(&:to_s) : {}
        variables = options.delete('ENV').to_h.map { |key, value| %(#{key}="#{value}") }
        flags = options.map { |key, value| "#{key.size > 1 ? '--' : '-'}#{key}#{"=#{value}" if value}" }
        [*variables, program, *words, *flags].join(' ')
      end
    end
    def puppet_resource(*words) = puppet('resource', *words)

    def scp_to(targets, from, to, _options = {}) = block_on(targets) { Dnsb::PuppetNode.copy(from, to) }
    def file_exists_on(_host, path) = File.file?(path)
    def directory_exists_on(_host, path) = File.directory?(path)
    def file_contents_on(_host, path) = (File.read(path).strip if File.file?(path))
    def create_tmpdir_on(targets, name = '') = block_on(targets) { |host| host.tmpdir(name) }
    def install_package(host, name, version = nil) = host.install_package(name, '', version)
    def uninstall_package(host, name) = host.uninstall_package(name)
    def check_for_package(host, name) = host.check_for_package(name)

    def create_remote_file(targets, path, content, _options = {})
      block_on(targets) { File.open(Dnsb::PuppetNode.on_node(path), 'w', 0o600) { |file| file.puts(content) } }
    end

    def hiera_datadir(host) = File.join(host.puppet['codedir'], 'hieradata')
    def copy_hiera_data_to(targets, source) = scp_to(targets, source, hiera_datadir(HOST))
    def copy_hiera_data(source) = copy_hiera_data_to(HOST, source)
    def write_hiera_config(hierarchy) = write_hiera_config_on(HOST, hierarchy)

    def write_hiera_config_on(targets, hierarchy)
      defaults = { datadir: hiera_datadir(HOST), data_hash: 'yaml_data' }
      config = JSON.generate(version: 5, defaults: defaults, hierarchy: hierarchy)
      create_remote_file(targets, HOST.puppet['hiera_config'], config)
    end

    # The lab has put Puppet, the module and its dependencies on the node.
    %i[
      run_puppet_install_helper run_puppet_install_helper_on install_puppet install_puppet_on
      install_puppet_agent_on configure_type_defaults_on install_ca_certs install_module install_module_on
      install_local_module_on install_module_dependencies install_module_dependencies_on copy_module_to
      copy_root_module_to puppet_module_install puppet_module_install_on install_dev_puppet_module
      install_dev_puppet_module_on add_aio_defaults_on add_puppet_paths_on configure_defaults_on
    ].each { |name| define_method(name) { |*| nil } }

    def install_module_from_forge(name, version = nil) = Dnsb::PuppetNode.need_module(name, version)
    def install_module_from_forge_on(_targets, name, version = nil) = install_module_from_forge(name, version)

    def install_puppet_module_via_pmt_on(_targets, name, version = nil, *)
      install_module_from_forge(*(name.is_a?(Hash) ? name.values_at(:module_name, :version) : [name, version]))
    end
  end
end

include Beaker::DSL
# Or serverspec would take the helper for its setting.
Specinfra::Configuration.singleton_class::VALID_OPTIONS_KEYS.then do |keys|
  Specinfra::Configuration.define_singleton_method(:defaults) { (keys - [:shell]).to_h { |key| [key, send(key)] } }
end
