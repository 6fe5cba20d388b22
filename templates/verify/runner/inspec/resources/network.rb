require 'socket'

module Inspec::Resources
  class Port < Inspec::Resource
    name 'port'

    def initialize(*address_and_port)
      @port, @address = address_and_port.last&.to_i, address_and_port[-2]
    end

    def to_s = "Port #{@port}"

    FilterTable.create
               .columns(style: :simple, ports: :port, addresses: :address, protocols: :protocol)
               .columns(style: :simple, processes: :process, pids: :pid)
               .add(:listening?) { |table| table.exist? }.connect(self, :__rows)

    private

    def __rows
      rows = Node.output(Node.need('ss'), '-Htulpen').lines.map do |line|
        protocol, _, _, _, local = line.split
        address, _, port = local.rpartition(':')
        address = address.delete('[]').sub(/%.*/, '').delete_prefix('::ffff:').sub('*', '0.0.0.0')
        process, pid = line.scan(/\("(.+?)",pid=(\d+)/).last
        protocol += '6' if line.include?('v6only:1')
        { port: port.to_i, address: address, protocol: protocol, process: process, pid: pid&.to_i }
      end
      rows.select { |row| [nil, row[:port]].include?(@port) && [nil, row[:address]].include?(@address) }
    end
  end

  class Host < Inspec::Resource
    name 'host'

    attr_reader :hostname, :port, :protocol

    def initialize(hostname, options = {})
      @hostname, @port, @protocol = hostname, options[:port], options[:protocol] || options[:proto] || 'icmp'
    end

    def to_s = "Host #{@hostname}#{" port #{@port} proto #{@protocol}" if @port}"
    def ipaddress = Node.output(Node.need('getent'), 'ahosts', @hostname)&.scan(/^\S+/)&.uniq
    def resolvable? = !ipaddress.nil?

    def reachable?
      return Node.ok?(Node.need('ping'), '-w1', '-c1', @hostname) if @protocol == 'icmp'

      Dnsb.lack!("dnsb's adapter lacks the protocol '#{@protocol}' of 'host'") unless @protocol == 'tcp'
      Socket.tcp(@hostname, Integer(@port), connect_timeout: 2) { true }
    rescue SystemCallError, SocketError
      false
    end
  end

  class NetworkInterface < Inspec::Resource
    name 'interface'

    def initialize(name) = @interface = Node.need('ip') && Node.serverspec('interface', name)
    %i[to_s exists? up?].each { |word| define_method(word) { @interface.public_send(word) } }
  end

  class Http < Inspec::Resource
    name 'http'

    OPTIONS = %i[
      method params auth headers data open_timeout read_timeout ssl_verify max_redirects enable_remote_worker
    ].freeze

    class Headers < Hash
      def [](name) = super(name.downcase)
      def method_missing(name) = self[name.to_s]
      def respond_to_missing?(*) = false
    end

    def initialize(url, options = {})
      @url, @options = url, options
      (options.keys - OPTIONS).each { |key| Dnsb.lack!("dnsb's adapter lacks the option '#{key}' of 'http'") }
    end

    def to_s = "HTTP #{http_method} on #{@url}"
    def http_method = @options.fetch(:method, 'GET')
    def status = __response.first&.slice(/ (\d+)/, 1)&.to_i
    def body = __response.last&.strip
    def headers = Headers[Node.fields(__response.first, ':').transform_keys(&:downcase)]

    private

    # The head and the body of the last answer. Neither, if there was none.
    def __response
      head, body = nil, Node.output(Node.need('curl'), *__arguments)&.scrub&.delete("\r")
      head, body = body.split("\n\n", 2) while body&.start_with?('HTTP/')
      [head, body]
    end

    def __arguments
      connect, read = @options.fetch(:open_timeout, 60), @options.fetch(:read_timeout, 60)
      words = ['-i', '--connect-timeout', connect, '--max-time', connect + read]
      words += http_method.casecmp?('HEAD') ? ['--head'] : ['-X', http_method]
      words += ['--user', @options[:auth].values_at(:user, :pass).join(':')] if @options[:auth]
      words += ['--insecure'] unless @options.fetch(:ssl_verify, true)
      words += ['--data', @options[:data]] if @options[:data]
      words += ['--location', '--max-redirs', @options[:max_redirects]] if @options[:max_redirects]
      words += @options.fetch(:headers, {}).flat_map { |key, value| ['-H', "#{key}: #{value}"] }
      words + [[@url, @options[:params]&.map { |pair| pair.join('=') }&.join('&')].compact.join('?')]
    end
  end

  class IpTables < Inspec::Resource
    name 'iptables'

    def initialize(options = {}) = @options = options
    def has_rule?(rule) = retrieve_rules.any? { |line| line.casecmp?(rule) }

    def retrieve_rules
      table = ['-t', @options[:table]] if @options[:table]
      result = Node.run([@__resource_name__, *table, '-S', *@options[:chain]].shelljoin)
      unless result.exit_status.zero? || result.stderr.match?(/No chain|is incompatible/)
        raise Inspec::Exceptions::ResourceFailed, "cannot list the rules: #{result.stderr}"
      end

      rules = result.stdout.lines.map(&:strip)
      @options[:ignore_comments] ? rules.map { |rule| rule.sub(/ -m comment --comment "[^"]*"/, '') } : rules
    end
  end

  class Ip6Tables < IpTables
    name 'ip6tables'
  end
end
