# What Litmus's and Beaker's helpers share. Theirs reach out to a node; these are on it.

require 'fileutils'
require 'ostruct'
require 'singleton'
require 'tempfile'
require 'tmpdir'
require 'yaml'

module Dnsb
  module PuppetNode
    # The statuses of `puppet apply --detailed-exitcodes` that each option accepts.
    EXPECTED = { catch_changes: [0], catch_failures: [0, 2], expect_failures: [1, 4, 6], expect_changes: [2] }.freeze
    MODULE_INSTALL = /\A\s*(?:\S+=\S*\s+)*\S*puppet\s+module\s+install\s+(?<arguments>[^;&|\n]*)\z/

    Result = Struct.new(:cmd, :stdout, :stderr, :exit_code) do
      alias_method :exit_status, :exit_code
      def output = stdout + stderr
      def success? = exit_code.zero?
    end

    Specinfra.backend.set_config(:shell, '/bin/bash')

    class << self
      def run(command)
        if (match = MODULE_INSTALL.match(command.strip))
          words = match[:arguments].shellsplit
          name = words.find { |word| word.match?(%r{\A\w+[-/][a-z]\w*\z}) }
          need_module(name || words.last, match[:arguments][/(?:--version|-v)[= ]+["']?([^\s"']+)/, 1])
          return Result.new(command, '', '', 0)
        end

        done = Specinfra.backend.run_command("export LANG=C.UTF-8\n#{command}")
        texts = [done.stdout, done.stderr].map { |text| text.dup.force_encoding('UTF-8').scrub }
        Result.new(command, *texts, done.exit_status)
      end

      def accept(result, statuses, said = "`#{result.cmd}`")
        return result if statuses.include?(result.exit_code)

        lines = result.output.lines.grep_v(%r{\A\S*(/\S+:\d+:in |Info: Loading facts)})
        raise "#{said} exited with #{result.exit_code}, not #{statuses.to_a.join(' or ')}\n#{lines.join}"
      end

      # The statuses that the options accept, and the flags that they stand for.
      def apply_options(options, flags)
        chosen = EXPECTED.keys.reject { |key| options[key].nil? }
        raise ArgumentError, "give only one of #{chosen.join(' and ')}" if chosen.size > 1

        statuses = EXPECTED[chosen.find { |key| options[key] }]
        words = flags.select { |flag| options[flag] }.map do |flag|
          options[flag] == true ? "--#{flag}" : "--#{flag}=#{options[flag].to_s.shellescape}"
        end
        [statuses || [0], [*words, *('--detailed-exitcodes' if statuses)].join(' ')]
      end

      def apply_title(options) = ['puppet apply', EXPECTED.keys.find { |key| options[key] }].compact.join(' with ')

      def manifest_file(text)
        path = File.join(Dir.mktmpdir('manifest', HOME), 'manifest.pp')
        path.tap { File.write(path, "#{text}\n") }
      end

      # A relative destination starts where commands do.
      def on_node(path) = File.expand_path(path, Dir.home)

      def copy(from, to) = FileUtils.cp_r(from, on_node(to), preserve: true)

      def setting(name) = (@settings ||= {})[name] ||= accept(run("puppet config print #{name}"), [0]).stdout.strip

      # Modules come from the lab, not from the Forge.
      def need_module(name, version = nil)
        folders = setting('modulepath').split(':').map { |top| "#{top}/#{name.to_s.split(%r{[-/]}).last}" }
        folder = folders.find { |path| File.directory?(path) }
        Dnsb.lack!("the specs install the module '#{name}'; add it to the node's 'modules'") unless folder
        return unless version.to_s.match?(/\A[\d.]+\z/) && File.exist?("#{folder}/metadata.json")

        had = JSON.load_file("#{folder}/metadata.json")['version']
        Dnsb.warning("the specs install #{name} #{version}, and get the lab's #{had}") if had != version
      end
    end
  end

  # Litmus and Beaker have more helpers than these. One that is missing must not satisfy a `raise_error`.
  module MissingHelpers
    private

    def method_missing(name, *)
      return super if name.start_with?('to_', 'be_', 'have_')

      Dnsb.lack!("dnsb has no helper '#{name}', and the specs define none")
    end
    ruby2_keywords :method_missing
  end
  RSpec::Core::ExampleGroup.include(MissingHelpers)
end
