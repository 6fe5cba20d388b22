# Reads `key = value` lines and `[sections]`, with InSpec's options. Custom resources use it by this name.
class SimpleConfig
  DEFAULTS = {
    assignment_regex: /^\s*([^=]*?)\s*=\s*(.*?)\s*$/, group_re: /\[([^\]]+)\]\s*$/, comment_char: '#',
    key_values: 1
  }.freeze

  attr_reader :params, :groups

  def initialize(text, options = nil)
    @options, @groups = DEFAULTS.merge(options || {}), []
    @params = @section = {}
    text = text.to_s.tr(@options[:line_separator], "\n") if @options[:line_separator]
    text.to_s.split("\n").each { |line| take(uncommented(line)) }
  end

  private

  def uncommented(line)
    before = line.partition(@options[:comment_char]).first
    @options[:standalone_comments] && before.match?(/\S/) ? line : before
  end

  def take(line)
    if (match = @options[:assignment_regex].match(line))
      assign(match[1], @options[:key_values] == 1 ? match[2] : match.values_at(2..@options[:key_values] + 1))
    elsif (match = @options[:group_re]&.match(line))
      @groups << match[1]
      @section = @params[match[1]] = Inspec::Mash.new
    elsif line.match?(/\S/)
      @options[:multiple_values] ? @section[line.strip] ||= [] : @section[line.strip] = ''
    end
  end

  def assign(key, value)
    return @section[key] = value unless @options[:multiple_values]

    separator = @options[:multiple_value_regex]
    @section[key] = [*@section[key], *(separator ? value.split(separator) : [value])]
  end
end

module FileReader
  def read_file_content(path, allow_empty = false) = Inspec::Node.read(path, empty: allow_empty)
end

# In these resources, any other method is a key of the file.
module Inspec::Resources
  class JsonConfig < Inspec::Resource
    name 'json'
    include Enumerable

    attr_reader :params, :raw_content

    def initialize(source)
      @params, @title = {}, source.is_a?(Hash) ? source[:command] : source
      @raw_content = source.is_a?(Hash) ? __given(source) : Node.read(source)
      begin
        @params = parse(@raw_content)
      rescue StandardError => e
        raise Inspec::Exceptions::ResourceFailed, "cannot parse #{self}: #{e.message}"
      end
    end

    def to_s = "#{@__resource_name__} #{@title || 'content'}"
    def each(&block) = @params.each(&block)

    def value(keys)
      keys.inject(@params) do |data, key|
        case data
        when Hash then data.fetch(key) { data[key.to_s] }
        when Array then key.is_a?(Integer) ? data[key] : (data.public_send(key) if data.respond_to?(key))
        end
      end
    end

    private

    def parse(text) = JSON.parse(text)
    def method_missing(name, *keys) = name.end_with?('?') ? super : value(name == :[] ? keys : [name, *keys])

    def __given(source)
      return source.fetch(:content) unless source.key?(:command)

      result = Node.run(source[:command])
      return result.stdout unless result.stdout.empty?

      raise Inspec::Exceptions::ResourceFailed, "the command printed nothing: #{result.stderr}"
    end
  end

  class YamlConfig < JsonConfig
    name 'yaml'

    def parse(text) = Dnsb.yaml(text)
  end

  class IniConfig < JsonConfig
    name 'ini'

    def parse(text) = SimpleConfig.new(text).params
  end

  class PostfixConf < IniConfig
    name 'postfix_conf'

    def initialize(path = '/etc/postfix/main.cf') = super
  end

  class XmlConfig < JsonConfig
    name 'xml'

    def parse(text)
      require 'rexml/document'
      REXML::Document.new(text)
    end

    def value(keys)
      REXML::XPath.match(@params, keys.first.to_s).map do |found|
        case found
        when REXML::Element then found.text
        when REXML::Attribute, REXML::Text then found.to_s
        else found
        end
      end
    end
  end

  class PConfig < Inspec::Resource
    name 'parse_config'

    attr_reader :content

    def initialize(content = nil, options = nil)
      @content, @params = content, SimpleConfig.new(content, options).params
    end

    def to_s = [@__resource_name__, @path].compact.join(' ')
    def params(*keys) = keys.inject(@params || {}) { |data, key| data[key] if data.is_a?(Hash) }
    def read_params = params

    private

    def method_missing(name, *keys) = name.end_with?('?') ? super : __setting((name == :[] ? keys[0] : name).to_s)
    def __setting(key) = params[key]
  end

  class PConfigFile < PConfig
    name 'parse_config_file'

    def initialize(path, options = nil) = super(Node.read(@path = path), options)
  end

  class LoginDefs < PConfigFile
    name 'login_defs'

    def initialize(path = nil) = super(path || '/etc/login.defs', assignment_regex: /^\s*(\S+)\s+(\S*)\s*$/)
  end

  class AuditDaemonConf < PConfigFile
    name 'auditd_conf'

    def initialize(path = nil) = super(path || '/etc/audit/auditd.conf')
  end

  class InetdConf < PConfigFile
    name 'inetd_conf'

    def initialize(path = nil)
      super(path || '/etc/inetd.conf', assignment_regex: /^\s*(\S+)#{'\s+(.*?)' * 6}\s*$/, key_values: 6)
    end

    def exec = params['exec']
  end

  class LimitsConf < PConfigFile
    name 'limits_conf'

    def initialize(path = nil)
      pattern = /^\s*(\S+)\s+(.*?)\s+(.*?)\s+(.*?)\s*$/
      super(path || '/etc/security/limits.conf', assignment_regex: pattern, key_values: 3, multiple_values: true)
    end
  end

  # A key that is there once gives its value, and otherwise a list.
  class NtpConf < PConfigFile
    name 'ntp_conf'

    def initialize(path = nil)
      super(path || '/etc/ntp.conf', assignment_regex: /^\s*(\S+)\s+(.*?)\s*$/, multiple_values: true)
    end

    private

    def __setting(key) = super.then { |values| values&.size == 1 ? values.first : values }
  end

  class ChronyConf < NtpConf
    name 'chrony_conf'

    def initialize(path = nil) = super(path || '/etc/chrony.conf')
  end

  class SshConfig < NtpConf
    name 'ssh_config'

    def initialize(path = nil)
      super(path || '/etc/ssh/ssh_config')
      # Of two spellings of a key, the first counts.
      @params = @params.to_a.reverse.to_h.transform_keys(&:downcase)
    end

    private

    def __setting(key) = super(key.downcase)
  end

  class SshdConfig < SshConfig
    name 'sshd_config'

    def initialize(path = nil) = super(path || '/etc/ssh/sshd_config')
  end
end
