# What Vox Pupuli's modules have on top of Beaker.

require_relative 'beaker'

RSpec.configure do |config|
  levels = {
    'node' => 'fqdn/%{facts.networking.fqdn}',
    'release' => 'family/%{facts.os.family}/%{facts.os.release.major}',
    'family' => 'family/%{facts.os.family}',
    'common' => 'common'
  }
  # The spelling is theirs.
  config.add_setting :suite_hiera_hierachy, default: levels.map { |name, path| { name: name, path: "#{path}.yaml" } }
  config.add_setting :suite_hiera, default: true
  config.add_setting :suite_hiera_data_dir, default: 'spec/acceptance/hieradata'
  config.add_setting :suite_configure_facts_from_env, default: true
  config.add_setting :setup_acceptance_node, default: 'spec/setup_acceptance_node.pp'
end

def configure_beaker(modules: nil, &prepare)
  config = RSpec.configuration
  config.before(:suite) do
    facts = ENV.select { |name| name.start_with?('BEAKER_FACTER_') }
    if config.suite_configure_facts_from_env && facts.any?
      FileUtils.mkdir_p('/etc/facter/facts.d')
      facts = facts.transform_keys { |name| name.delete_prefix('BEAKER_FACTER_').downcase }
      File.write('/etc/facter/facts.d/voxpupuli-acceptance-env.json', facts.to_json)
    end
    if config.suite_hiera? && Dir.exist?(config.suite_hiera_data_dir)
      write_hiera_config(config.suite_hiera_hierachy)
      copy_hiera_data(config.suite_hiera_data_dir)
    end
    prepare&.call(default)
    setup = config.setup_acceptance_node
    apply_manifest(File.read(setup), catch_failures: true) if File.exist?(setup)
  end
end

{ 'an idempotent resource' => false, 'an idempotent resource with debug' => true }.each do |name, debug|
  RSpec.shared_examples name do |host|
    { 'applies with no errors' => :catch_failures, 'applies a second time without changes' => :catch_changes }
      .each { |title, option| it(title) { apply_manifest_on(host || default, manifest, option => true, debug: debug) } }
  end
end

RSpec.shared_examples 'the example' do |file, host|
  let(:manifest) { File.read("examples/#{file}") }

  include_examples 'an idempotent resource', host
end

module Serverspec
  class Type::CurlCommand < Type::Command
    def response_code = stderr[/Response-Code: (\d+)/, 1].to_i
    def body = stdout
    def body_as_json = JSON.parse(body)

    protected

    def command
      options = @options.flat_map do |option, value|
        next ["--#{option}", value] if %i[cacert cert key user].include?(option)
        raise "curl_command has no option '#{option}'" unless option == :headers

        value.flat_map { |name, text| ['--header', text ? "#{name}: #{text}" : "#{name};"] }
      end
      ['curl', '--silent', '--write-out', '%{stderr}Response-Code: %{response_code}\n', *options, @name].shelljoin
    end
  end

  module Helper::Type
    def curl_command(*arguments) = Serverspec::Type::CurlCommand.new(*arguments)
  end
end
