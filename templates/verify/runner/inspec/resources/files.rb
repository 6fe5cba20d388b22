module Inspec::Resources
  class FileResource < Inspec::Resource
    name 'file'

    TYPES = { 1 => :pipe, 2 => :character_device, 4 => :directory, 6 => :block_device, 8 => :file, 12 => :socket }.freeze
    CLASSES = { 'all' => 0o777, 'owner' => 0o700, 'group' => 0o070, 'other' => 0o007, 'others' => 0o007 }.freeze
    ACCESS = { 'read' => 0o444, 'write' => 0o222, 'execute' => 0o111 }.freeze

    attr_reader :source_path

    def initialize(path) = @source_path = path.to_s
    def to_s = "File #{@source_path}"
    def exist? = File.exist?(@source_path)
    def basename = File.basename(@source_path)

    def content
      File.binread(@source_path).force_encoding('UTF-8')
    rescue SystemCallError
      nil
    end

    def content_as_json = JSON.parse(content)
    def content_as_yaml = Dnsb.yaml(content)
    def md5sum = content && Digest::MD5.hexdigest(content)
    def sha256sum = content && Digest::SHA256.hexdigest(content)

    def type = __stat && TYPES.fetch(__stat.mode >> 12, :unknown)
    TYPES.each_value { |word| define_method("#{word}?") { type == word } }
    %i[size uid gid].each { |word| define_method(word) { __stat&.__send__(word) } }
    def mtime = __stat&.mtime&.to_i

    def symlink? = File.symlink?(@source_path)
    def link_path = (Node.output('readlink', '-nf', '--', @source_path).to_s if symlink?)
    def shallow_link_path = (File.readlink(@source_path) if symlink?)
    def linked_to?(target) = link_path == target
    def path = link_path || @source_path

    def owner = __names.first
    def group = __names.last
    def owned_by?(name) = owner == name
    def grouped_into?(name) = group == name

    def mode = __stat && (__stat.mode & 0o7777)
    def mode?(other) = mode == other
    { suid: 0o4000, setuid?: 0o4000, sgid: 0o2000, setgid?: 0o2000, sticky: 0o1000, sticky?: 0o1000 }
      .each { |word, bit| define_method(word) { mode.anybits?(bit) } }

    def more_permissive_than?(most)
      raise "write the mode as text, such as '0644'" unless most.is_a?(String) && most.match?(/[0-7]{3}/)

      mode&.anybits?(0o777 & ~most.to_i(8))
    end

    def readable?(by = nil, user = nil) = allowed?('read', by: by, by_user: user)
    def writable?(by = nil, user = nil) = allowed?('write', by: by, by_user: user)
    def executable?(by = nil, user = nil) = allowed?('execute', by: by, by_user: user)

    def allowed?(access, options = {})
      return false unless exist?

      bits = ACCESS.fetch(access)
      return mode.anybits?(bits & CLASSES.fetch((options[:by] || 'all').to_s)) unless options[:by_user]

      test = ['test', "-#{access == 'execute' ? 'x' : access[0]}", @source_path].shelljoin
      Node.ok?(Node.need('su'), '-s', '/bin/sh', '-c', test, options[:by_user])
    end

    def mounted? = Mount.new(@source_path).mounted?

    private

    def __names = Node.output('stat', '-Lc%U:%G', '--', @source_path).to_s.chomp.split(':')

    def __stat
      File.stat(@source_path)
    rescue SystemCallError
      nil
    end
  end

  class Directory < FileResource
    name 'directory'

    def to_s = "Directory #{@source_path}"
    def exist? = directory?
  end

  class Mount < Inspec::Resource
    name 'mount'

    def initialize(path)
      @path = path
      mounts = File.readlines('/proc/mounts').map { |line| line.split.map { |word| word.gsub('\040', ' ') } }
      @mounts = mounts.select { |_, place| place == path }
    end

    def to_s = "Mount #{@path}"
    def mounted? = @mounts.any?
    def count = @mounts.size
    def device = @mounts.dig(-1, 0)
    def type = @mounts.dig(-1, 2)
    def options = @mounts.dig(-1, 3)&.split(',')
  end

  class Crontab < Inspec::Resource
    name 'crontab'

    TIMES = { minutes: 'minute', hours: 'hour', days: 'day', months: 'month', weekdays: 'weekday' }.freeze
    SHORT = {
      '@hourly' => '0 * * * *', '@daily' => '0 0 * * *', '@midnight' => '0 0 * * *', '@weekly' => '0 * * * 0',
      '@monthly' => '0 0 1 * *', '@yearly' => '0 0 1 1 *', '@annually' => '0 0 1 1 *',
      '@reboot' => '-1 -1 -1 -1 -1'
    }.freeze

    attr_reader :params

    def initialize(whose = nil)
      @user, @path = whose.is_a?(Hash) ? whose.values_at(:user, :path) : whose
      raise Inspec::Exceptions::ResourceFailed, "there is no crontab '#{@path}'" if @path && !File.exist?(@path)

      text = @path ? File.read(@path) : Node.output('crontab', '-l', *(['-u', @user] if @user)).to_s
      fields = [*TIMES.values, *('user' if @path), 'command']
      @params = Node.lines(text).map do |line|
        words = line.sub(/\A@\w+/) { |word| SHORT.fetch(word, word) }.split(/\s+/, fields.size)
        { 'user' => @user }.merge(fields.zip(words).to_h)
      end
    end

    def to_s = "crontab for #{@path || @user || 'the current user'}"

    FilterTable.create.columns(**TIMES, user: 'user', commands: 'command')
               .add(:content) { |table| table.entries.map { |entry| entry.to_a.compact.join(' ') }.join("\n") }
               .connect(self, :params)
  end

  class EtcFstab < Inspec::Resource
    name 'etc_fstab'

    FIELDS = %i[device_name mount_point file_system_type mount_options dump_options file_system_options].freeze

    attr_reader :params

    def initialize(path = '/etc/fstab')
      @params = Node.lines(Node.read(path)).map(&:split).map do |device, place, type, options, dump, order|
        FIELDS.zip([device, place, type, options.split(','), dump.to_i, order.to_i]).to_h
      end
    end

    FilterTable.create.columns(**FIELDS.zip(FIELDS).to_h).add(:configured?) { |table| table.exist? }
               .connect(self, :params)
  end

  class X509CertificateResource < Inspec::Resource
    name 'x509_certificate'

    def initialize(source)
      @path, content = source.is_a?(Hash) ? source.values_at(:filepath, :content) : source
      @certificate = OpenSSL::X509::Certificate.new(content || Node.read(@path))
    end

    def to_s = "x509_certificate #{@path}"
    def certificate? = true
    def serial = @certificate.serial.to_i
    def key_length = public_key.n.num_bytes * 8
    def validity_in_days = (not_after - __now) / 86_400
    def valid? = __now.between?(not_before, not_after)

    %i[version not_before not_after signature_algorithm public_key].each do |word|
      define_method(word) { @certificate.public_send(word) }
    end

    %i[subject issuer].each do |word|
      define_method(word) { Inspec::Mash.new(@certificate.public_send(word).to_a.to_h { |part| part.first(2) }) }
      define_method("#{word}_dn") { @certificate.public_send(word).to_s }
    end

    private

    # The node's clock may be shifted.
    def __now = Time.at(Node.output('date', '+%s').to_i)
  end

  class EtcHosts < Inspec::Resource
    name 'etc_hosts'

    attr_reader :params

    def initialize(path = '/etc/hosts')
      @params = Node.lines(Node.read(path)).map(&:split).map do |address, *names|
        { 'ip_address' => address, 'primary_name' => names.first, 'all_host_names' => names }
      end
    end

    FilterTable.create.add(:ip_address).add(:primary_name).add(:all_host_names).connect(self, :params)
  end
end
