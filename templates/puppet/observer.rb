# Loaded into `puppet agent` or `puppet apply`. At the exit it writes what happened, as JSON, to the file that
# DNSB_ANSWER names. dnsb's question lies beside that.
# Puppet's own report would not do: a setting turns it off, and it ends before the last errors.
#
# The question's `purpose` is `apply`, which leaves the run as it is, or one of these, which leave the node as it is:
#   facts    stops when it has the facts
#   publish  stops when it has the catalog
#   order    walks through the resources, and evaluates none
require 'fileutils'
require 'json'

module Observer
  ANSWER = { logs: [], compile_log: [], skipped: {}, declared: {}, resource_statuses: {} }
  DECLARED = %w[type title tags file line parameters sensitive_parameters].freeze
  MESSAGES = {}.compare_by_identity

  class << self
    attr_reader :question

    # The commands of a run inherit its environment, and must find none of this there.
    def start
      path = ENV.delete('DNSB_ANSWER')
      @question = JSON.parse(File.read("#{path}.question", encoding: 'UTF-8'))
      File.delete("#{path}.question")
      rest = ENV.delete('RUBYOPT').to_s.sub("-r#{__FILE__}", '').strip
      ENV['RUBYOPT'] = rest unless rest.empty?
      pid = Process.pid
      at_exit do
        File.write(path, JSON.generate(as_text(ANSWER.merge(logs: logs)), max_nesting: false)) if Process.pid == pid
      end
    end

    def install
      require 'facter'
      require 'puppet/configurer'
      Puppet::Util::Log.singleton_class.prepend(Log)
      Puppet::Configurer.prepend(Configurer)
      Puppet::HTTP::Factory.prepend(Connection)
      Puppet::Transaction.prepend(Transaction)
      Puppet::Transaction::Event.prepend(Event)
      Puppet::Resource::Catalog.singleton_class.prepend(Catalog)
      LegacyFacter::Util::Parser::ScriptParser.prepend(ExternalFact) if defined?(LegacyFacter)
    end

    def purpose
      question['purpose']
    end

    def looking?
      purpose != 'apply'
    end

    # apply.rb has the compile's log take such messages, which knows their places better.
    def compiling?
      false
    end

    def note_catalog(data)
      ANSWER[:compile_log] = data['dnsb_log'] if data.key?('dnsb_log')
      ANSWER[:declared] = (data['resources'] || []).to_h do |resource|
        ["#{resource['type']}[#{resource['title']}]", resource.slice(*DECLARED)]
      end
    end

    def note_report(report)
      keys = %i[status transaction_completed noop cached_catalog_status environment]
      ANSWER.update(keys.to_h { |key| [key, report.send(key)] })
      ANSWER[:resource_statuses] = report.resource_statuses.transform_values do |status|
        keys = %i[resource resource_type title file line containment_path failed failed_to_restart]
        events = status.events.map { |event| { status: event.status, message: event.message.to_s } }
        keys.to_h { |key| [key, status.send(key)] }.merge(events: events)
      end
    end

    private

    def logs
      MESSAGES.map do |message, is_change|
        places = message.file && message.line ? ["#{message.file}:#{message.line}"] : []
        { level: is_change ? :notice : message.level, source: message.source, message: message.to_s, places: places }
      end
    end

    def as_text(value)
      case value
      when Hash then value.to_h { |key, item| [as_text(key), as_text(item)] }
      when Array then value.map { |item| as_text(item) }
      when String then value.dup.force_encoding('UTF-8').scrub
      else value
      end
    end
  end

  # Code may hand name resolution to the site's DNS. That knows the server, but is not in the lab.
  module Connection
    HOSTS = File.join(__dir__, 'hosts.json')

    def create_connection(site)
      super.tap do |http|
        address = File.exist?(HOSTS) && JSON.parse(File.read(HOSTS))[site.host]
        Addrinfo.getaddrinfo(site.host, nil) if address
      rescue SocketError
        http.ipaddr = address
      end
    end
  end

  module Log
    def newmessage(message)
      # A change is logged at the resource's `loglevel`, and is no error for that.
      is_change = Thread.current[:dnsb_change]
      is_left_out = %i[debug info].include?(message.level) || diff?(message) || Observer.compiling?
      MESSAGES[message] ||= is_change unless is_left_out
      super
    end

    def diff?(message)
      message.source.end_with?('/content') && message.message.start_with?("\n", '[diff redacted]')
    end
  end

  module Event
    def send_log(*)
      Thread.current[:dnsb_change] = status != 'failure'
      super
    ensure
      Thread.current[:dnsb_change] = false
    end
  end

  module ExternalFact
    # To Facter, a program that crashed is one with a warning and no facts.
    def log_stderr(said, _command, file)
      return super if said.to_s.empty? || Process.last_status.success?

      Puppet.err("the external fact #{file} failed: #{said.strip}")
    end
  end

  module Catalog
    def from_data_hash(data)
      Observer.note_catalog(data)
      super
    end
  end

  module Configurer
    def run(*)
      return super unless Observer.looking?

      own = File.join(Puppet[:vardir], 'lib')
      Puppet[:factpath] = Puppet[:factpath].sub(own, Puppet[:libdir])
      FileUtils.mkdir_p(Puppet[:libdir])
      # The sync makes the copy right, and is far quicker for having one.
      system('cp', '-aT', own, Puppet[:libdir]) if File.directory?(own) && Dir.empty?(Puppet[:libdir])
      catch(:dnsb_enough) { super }
    end

    def prepare_and_retrieve_catalog(_cached, facts, *)
      return super unless Observer.purpose == 'facts'

      ANSWER[:facts] = JSON.parse(facts.render(:json))
      throw :dnsb_enough
    end

    def convert_catalog(*)
      Observer.purpose == 'publish' ? throw(:dnsb_enough) : super
    end

    def apply_catalog(*)
      Walk.install if Observer.looking?
      super
    end

    def send_report(report)
      Observer.note_report(report)
      super unless Observer.looking?
    end

    private

    def execute_from_setting(*)
      Observer.looking? || super
    end
  end

  module Transaction
    def skip?(resource)
      super.tap { |skipped| ANSWER[:skipped][resource.ref] = why_skipped(resource) if skipped }
    end

    private

    # In the order of Puppet's own tests.
    def why_skipped(resource)
      if skip_tags?(resource) then :skip_tags
      elsif missing_tags?(resource) then :tags
      elsif !scheduled?(resource) then resource_harness.cached(resource, :checked) ? :period : :schedule
      elsif resource_status(resource).dependency_failed? then :dependency
      elsif resource_status(resource).failed? then :failed
      else :device
      end
    end
  end

  # Unlike --noop, it runs no `unless`, and applies no resource that says `noop => false`.
  module Walk
    def self.install
      Puppet::Transaction.prepend(self)
      # A provider's commands may come with an earlier resource.
      Puppet::Type.prepend(Module.new { define_method(:suitable?) { true } })
      Puppet::Graph::RelationshipGraph.prepend(Module.new do
        def traverse(options)
          super(options.merge(teardown: -> {}))
        end
      end)
    end

    def prefetch_if_necessary(_resource); end

    private

    def eval_resource(resource)
      resource_status(resource)
    end
  end
end

# This file loads no Puppet, since only the `puppet` command knows which one it is.
TracePoint.new(:end) do |point|
  next unless point.path.end_with?('puppet/application/agent.rb', 'puppet/application/apply.rb')
  next unless %w[Puppet::Application::Agent Puppet::Application::Apply].include?(point.self.name)

  point.disable
  Observer.install
  require_relative 'apply' if point.self.name.end_with?('Apply')
  Observer.start if ENV.key?('DNSB_ANSWER')
end.enable
