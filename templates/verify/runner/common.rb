# What both Ruby runners share: the job, the results, and how something is declared "not run".

module Dnsb
  HOME = File.dirname(__dir__)
  PROJECT = "#{HOME}/project".freeze
end

# Nothing comes from a Ruby that the node may have.
$LOAD_PATH.select! { |folder| folder.start_with?(Dnsb::HOME) }
require 'rubygems'
Kernel.alias_method :require, :gem_original_require
ENV['LD_PRELOAD'] = ENV.delete('DNSB_PRELOAD')
$PROGRAM_NAME = 'dnsb-verify'
require 'json'
require 'set'

module Dnsb
  JOB = JSON.parse(File.read("#{HOME}/job.json"), allow_nan: true)
  RESULTS = File.open("#{HOME}/results", 'w').tap { |file| file.sync = true }

  # No StandardError, so that a test's own `rescue` does not take it for an answer.
  class NotRun < Exception; end

  module NodeCommands
    def spawn_command(command)
      # As after a login. The working folder here stands for one on the user's own machine.
      out, err, status = super("cd 2>/dev/null || cd /; unset OLDPWD #{JOB['environment'].keys.join(' ')}; #{command}")
      # For a command that a signal ends, serverspec would report the status 0.
      [out, err, status || (128 + $?.termsig)]
    end
  end

  # RSpec only prints what goes wrong while a file is loaded, or in a hook after a group or around the suite.
  module FaultsOutsideExamples
    def notify_non_example_exception(error, context)
      Dnsb.write(Dnsb.fault(context.lines.first.strip.delete_suffix('.'), Dnsb.take_lack || error))
      super
    end
  end

  @lacks = []

  class << self
    # Noted as well as raised, since a test may rescue anything.
    def lack!(message)
      @lacks << NotRun.new(message).tap { |lack| lack.set_backtrace(caller) }
      raise @lacks.last
    end

    # The first that was noted since the last call.
    def take_lack
      @lacks.first.tap { @lacks.clear }
    end

    # What went wrong in the block, if anything.
    def attempt
      yield
      take_lack
    rescue StandardError, ScriptError, SystemStackError, NotRun => e
      take_lack || e
    end

    def write(record)
      texts = record.transform_values { |it| it.is_a?(String) ? it.dup.force_encoding('UTF-8').scrub : it }
      RESULTS.puts(JSON.generate(texts))
    end

    def warning(message)
      write(warning: message, **place(caller))
    end

    # The innermost line of the user's.
    def place(backtrace)
      lines = backtrace.to_a.filter_map { |line| line.match(%r{\A([./].+?):(\d+)}) }
      line = lines.find { |match| File.expand_path(match[1]).start_with?(PROJECT) }
      line ? { file: File.expand_path(line[1]), line: line[2].to_i } : {}
    end

    def message(error)
      return error.all_exceptions.map { |each| message(each) }.join("\n") if error.respond_to?(:all_exceptions)

      text = error.message.dup.force_encoding('UTF-8').scrub.strip
      plain = error.is_a?(NotRun) || error.instance_of?(RuntimeError) || error.class.name.to_s.start_with?('RSpec', 'Inspec')
      plain ? text : "#{error.class}: #{text}"
    end

    def outcome(error)
      if error.is_a?(LoadError) && error.path
        { status: 'not run', detail: "dnsb lacks the Ruby library '#{error.path}'" }
      else
        { status: error.is_a?(NotRun) ? 'not run' : 'failed', detail: message(error) }
      end
    end

    # The result of code that is no example, such as a file that is loaded.
    def fault(name, error, file = nil)
      lines = error.is_a?(SyntaxError) ? [error.message] : error.backtrace
      { name: name, file: file, **place(lines), **outcome(error) }
    end

    def example_place(example)
      included = example.metadata[:shared_group_inclusion_backtrace].map(&:inclusion_location)
      groups = example.example_group.parent_groups.map { |group| group.metadata[:location] }
      place([example.location, *included, *groups])
    end
  end

  # Hands each of RSpec's examples to a block, as a result.
  class Listener
    def initialize(reporter, &take)
      @take = take
      reporter.register_listener(self, :example_finished)
    end

    def example_finished(notification)
      example = notification.example
      result = example.execution_result
      outcome =
        if (error = Dnsb.take_lack || [result.pending_exception].grep(NotRun).first || result.exception)
          Dnsb.outcome(error)
        elsif result.status == :pending
          { status: 'skipped', detail: result.pending_message.to_s }
        else
          { status: 'passed' }
        end
      record = { name: example.full_description, seconds: result.run_time, **Dnsb.example_place(example) }
      @take.call(record.merge(outcome), example)
    end
  end
end
