# Where catalogs are compiled: the warnings and errors of one compile, which travel in its catalog as `dnsb_log`.
# Puppet writes them only to the server's log, where nothing tells whose they are. An agent ignores the key.
# The compile's secrets travel there too, at the level `secret`. After a failure they wait in a file.
require_relative 'lookup'
require_relative 'secrets'

module CompileLog
  LEVELS = %i[warning err alert emerg crit].freeze
  # What Puppet has warned of once is kept in globals, which the threads of a multithreaded server share.
  ONE_AT_A_TIME = Mutex.new

  module Carrier
    attr_accessor :dnsb_log

    def to_data_hash
      super.merge('dnsb_log' => dnsb_log)
    end
  end

  module Listener
    def newmessage(message)
      CompileLog.note(message) if LEVELS.include?(message.level)
      super
    end
  end

  class << self
    # With a `key`, the catalog is empty, and its log has lookup.rb's answer at the level `lookup`.
    def attach(node, key, &compile)
      ONE_AT_A_TIME.synchronize do
        Puppet.clear_deprecation_warnings
        entries, secrets = (Thread.current[:dnsb_log] = []), []
        Thread.current[:dnsb_lookup] = key
        catalog = DnsbSecrets.collect(secrets, &compile)
        secrets.uniq.each { |text| add('secret', text) }
        # The agent's copy leaves them out.
        add('exports', '') if Puppet[:storeconfigs] && catalog&.resources&.any?(&:exported?)
        catalog&.tap { catalog.instance_variable_set(:@dnsb_log, entries) }
      rescue StandardError, ScriptError
        File.write("/dev/shm/.dnsb-secrets-#{File.basename(node)}", Puppet::Util::Json.dump(secrets.uniq), perm: 0o600)
        raise
      ensure
        Thread.current[:dnsb_log] = Thread.current[:dnsb_lookup] = nil
      end
    end

    # Only the copy for the agent shows the key: PuppetDB, which gets the original, would refuse it.
    def hand_on(original, copy)
      copy.extend(Carrier).dnsb_log = of(original)
      copy
    end

    def of(catalog)
      catalog.instance_variable_get(:@dnsb_log) || []
    end

    def add(level, message, places = [])
      Thread.current[:dnsb_log] << { 'level' => level, 'message' => message, 'places' => places }
    end

    def listening?
      Thread.current[:dnsb_log] && !loading?
    end

    def note(message)
      return unless listening?

      stack = [[message.file, message.line], *Puppet::Pops::PuppetStack.stacktrace]
      places = stack.select { |file, line| file && line.to_i.positive? }.map { |file, line| "#{file}:#{line}" }
      add(message.level.to_s, message.to_s.scrub, places)
    end

    private

    # A type or a library is loaded once, so only a new server would say this. The agent says it in every run.
    def loading?
      caller_locations.take_while { |frame| frame.base_label != 'attach' }.any? do |frame|
        %w[require require_relative].include?(frame.base_label) ||
          (frame.base_label == 'load_file' && frame.path.end_with?('util/autoload.rb'))
      end
    end
  end

  Puppet::Util::Log.singleton_class.prepend(Listener)
end
