# Litmus's helpers.

require_relative 'node'

module BoltSpec
  module Run; end
end

module PuppetLitmus
  module InventoryManipulation; end
  module Serverspec; end

  def self.configure!
    RSpec.configure do |config|
      config.include(self)
      config.extend(self)
    end
  end

  module PuppetHelpers
    def apply_manifest(manifest, options = {})
      file = options[:manifest_file_location]
      raise 'give a manifest or its manifest_file_location, and not both' if manifest.to_s.empty? == file.nil?

      __one_target(options)
      node = Dnsb::PuppetNode
      statuses, flags = node.apply_options({ trace: true }.merge(options), %i[trace hiera_config debug noop])
      result = node.run("#{options[:prefix_command]} puppet apply #{file || create_manifest_file(manifest)} #{flags}")
      # Specs look for Litmus's words in the error.
      said = options[:catch_changes] ? 'apply manifest expected no changes' : 'apply manifest failed'
      node.accept(result, statuses, "#{said}: #{node.apply_title(options)}")
      result.tap { yield result if block_given? }
    end

    def idempotent_apply(manifest, options = {})
      options = options.merge(manifest_file_location: create_manifest_file(manifest))
      apply_manifest(nil, options.merge(catch_failures: true))
      apply_manifest(nil, options.merge(catch_changes: true))
    end

    def run_shell(command, options = {})
      __one_target(options)
      result = Dnsb::PuppetNode.run(command)
      Dnsb::PuppetNode.accept(result, [0], "shell failed: `#{command}`") unless options[:expect_failures] == true
      result.tap { yield result if block_given? }
    end

    def create_manifest_file(manifest, _options = {}) = Dnsb::PuppetNode.manifest_file(manifest)

    def write_file(content, destination, options = {})
      __one_target(options)
      File.write(Dnsb::PuppetNode.on_node(destination), content, perm: 0o600)
      true
    end

    def bolt_upload_file(source, destination, options = {}, _bolt_options = {}, &block)
      run_shell(['cp', '-R', File.expand_path(source), destination].shelljoin, options, &block)
    end

    def bolt_run_script(script, options = {}, arguments: [], **more, &block)
      File.chmod(0o755, script)
      run_shell([File.expand_path(script), *arguments].shelljoin, options.merge(more), &block)
    end

    def run_bolt_task(name, *) = Dnsb.lack!("dnsb has no Bolt to run the task '#{name}'")
    def targeting_localhost? = false

    private

    def __one_target(options)
      Dnsb.lack!("dnsb runs specs on one node, so it lacks 'targets'") if options[:targets] || options['targets']
    end
  end

  include PuppetHelpers
end
