module Inspec::Resources
  class PlatformResource < Inspec::Resource
    name 'platform'

    FAMILIES = %w[debian linux unix os].freeze

    def initialize
      Dnsb.lack!("dnsb's adapter knows no platform but Debian and Ubuntu") unless File.exist?('/etc/debian_version')
      @release = Node.fields(File.read('/etc/os-release').delete('"'), '=')
    end

    def name = @release['ID']
    def family = FAMILIES.first
    def families = FAMILIES
    def release = name == 'debian' ? File.read('/etc/debian_version').strip : @release['VERSION_ID']
    def arch = Node.output('uname', '-m').chomp
    def params = { name: name, families: families, release: release, arch: arch }
    def [](key) = %w[name family release arch].include?(key.to_s) ? __send__(key) : 'unknown'
    def in_family?(other) = families.include?(other)
    def platform?(other) = name == other || in_family?(other)

    def supported?(entries)
      entries.any? do |entry|
        entry.all? do |key, value|
          case key.to_s.tr('_', '-')
          when 'os', 'platform' then platform?(value)
          when 'os-family', 'platform-family' then in_family?(value)
          when 'os-name', 'platform-name' then File.fnmatch?(value, name)
          when 'release' then File.fnmatch?(value.to_s, release)
          end
        end
      end
    end
  end

  class OSResource < PlatformResource
    name 'os'

    %w[aix bsd darwin debian hpux linux redhat solaris suse unix windows]
      .each { |word| define_method("#{word}?") { in_family?(word) } }
  end

  class Cmd < Inspec::Resource
    name 'command'

    attr_reader :command

    def initialize(command, options = {})
      raise 'a command cannot be nil' if command.nil?

      @command, @options = command, options
    end

    def to_s = "Command: `#{@command.gsub(@options[:redact_regex] || /(?!)/, '\1REDACTED\2')}`"
    def exist? = Node.program?(@command)
    %i[stdout stderr exit_status].each { |word| define_method(word) { result[word] } }

    def result
      return Node.run(@command) unless (seconds = @options[:timeout])

      done = Node.run(['timeout', seconds.to_s, 'bash', '-c', @command].shelljoin)
      raise Inspec::Exceptions::ResourceFailed, "#{self} took more than #{seconds} s" if done.exit_status == 124

      done
    end
  end

  class Bash < Cmd
    name 'bash'

    def initialize(command) = super
  end

  class OsEnv < Inspec::Resource
    name 'os_env'

    def initialize(variable) = @variable = variable
    def to_s = "Environment variable #{@variable}"
    def content = Node.output('printenv', @variable)&.chomp
    def split = content.to_s.split(':', -1)
  end

  class SysInfo < Inspec::Resource
    name 'sys_info'

    FLAGS = { f: %w[f long fqdn full], d: %w[d domain], I: %w[i ip_address], s: %w[s short] }.freeze

    def hostname(form = nil)
      flag = FLAGS.keys.find { |letter| FLAGS[letter].include?(form) }
      Node.output(Node.need('hostname'), *("-#{flag || '?'}" if form)).to_s.chomp
    end

    %w[domain fqdn ip_address short].each { |form| define_method(form) { hostname(form) } }
  end

  class Virtualization < Inspec::Resource
    name 'virtualization'

    def system = File.exist?('/run/.containerenv') ? 'podman' : 'docker'
    def role = 'guest'
    def virtual_system? = true
    def physical_system? = false
  end

  class Processes < Inspec::Resource
    name 'processes'

    FIELDS = %i[label pid cpu mem vsz rss tty stat start time user command].freeze
    COLUMNS = 'label,pid,pcpu,pmem,vsz,rss,tty,stat,start,time,user:32,command'.freeze
    LINE = /\A(.+?) +(\d+)#{' +(\S+)' * 6} +(\w{3} \d\d|\S+) +(\S+) +(\S+) +(.*)/

    attr_reader :list

    def initialize(pattern = //)
      @pattern = pattern
      pattern = /^#{'(/[^/]*)*' unless pattern.start_with?('/')}#{pattern}(\s|$)/ if pattern.is_a?(String)
      matches = Node.output(Node.need('ps'), 'wwaxo', COLUMNS).lines.filter_map { |line| LINE.match(line) }
      rows = matches.map { |match| FIELDS.zip(match.captures).to_h }.select { |row| row[:command].match?(pattern) }
      @list = rows.map { |row| row.merge(row.slice(:pid, :vsz, :rss).transform_values(&:to_i)) }
    end

    def to_s = "Processes #{@pattern.inspect}"
    def exists? = @list.any?
    def running? = states.first.to_s.start_with?('R', 'D', 'S')

    FilterTable.create
               .columns(labels: :label, pids: :pid, cpus: :cpu, states: :stat, users: :user, commands: :command)
               .add(:mem).add(:vsz).add(:rss).add(:tty).add(:start).add(:time).connect(self, :list)
  end

  class KernelParameter < Inspec::Resource
    name 'kernel_parameter'

    def initialize(parameter) = @parameter = parameter
    def to_s = "Kernel Parameter #{@parameter}"

    def value
      text = Node.output(Node.need('sysctl'), '-qn', @parameter)&.strip
      text&.match?(/\A\d+\z/) ? text.to_i : text
    end
  end

  class KernelModule < Inspec::Resource
    name 'kernel_module'

    def initialize(name) = @module = name
    def to_s = "Kernel Module #{@module}"
    def loaded? = Node.output('cat', '/proc/modules').to_s.match?(/^#{Regexp.escape(@module)} /)
    def disabled? = __config.match?(%r{^install\s+#{Regexp.escape(@module)}\s+/s?bin/(true|false)})
    def blacklisted? = disabled? || __config.match?(/^blacklist\s+#{Regexp.escape(@module)}/)

    private

    def __config = Node.output(Node.need('modprobe'), '--showconfig').to_s
  end
end
