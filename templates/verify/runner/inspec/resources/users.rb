module Inspec::Resources
  class User < Inspec::Resource
    name 'user'

    def initialize(user) = @user = user.to_s
    def to_s = "User #{@user}"
    def exists? = !username.nil?

    { username: 0, home: 5, shell: 6 }.each { |word, index| define_method(word) { __entry('passwd')[index] } }
    { uid: 2, gid: 3 }.each { |word, index| define_method(word) { __entry('passwd')[index]&.to_i } }
    { mindays: 3, maxdays: 4, warndays: 5 }.each do |word, index|
      define_method(word) { __entry('shadow')[index]&.then { |days| days.empty? ? -1 : days.to_i } }
    end

    def encrypted_password = __entry('shadow')[1]
    def group = Node.output('id', '-gn', '--', @user)&.chomp
    def groups = Node.output('id', '-Gnz', '--', @user)&.split("\0")
    alias groupname group

    def has_uid?(other) = uid == other
    def has_home_directory?(other) = home == other
    def has_login_shell?(other) = shell == other
    def belongs_to_group?(other) = groups.include?(other)
    def belongs_to_primary_group?(other) = group == other

    private

    def __entry(table) = Node.output(Node.need('getent'), table, @user).to_s.chomp.split(':', -1)
  end

  class Users < Inspec::Resource
    name 'users'

    COLUMNS = {
      usernames: :username, uids: :uid, gids: :gid, groupnames: :groupname, groups: :groups, homes: :home,
      shells: :shell, mindays: :mindays, maxdays: :maxdays, warndays: :warndays
    }.freeze

    def initialize = nil

    FilterTable.create.columns(**COLUMNS).add(:exists?) { |table| table.exist? }.connect(self, :__rows)

    private

    def __rows
      users = Node.lines(Node.read('/etc/passwd')).map { |line| User.new(line.split(':').first) }
      users.map { |user| COLUMNS.values.to_h { |field| [field, user.__send__(field)] } }
    end
  end

  class Groups < Inspec::Resource
    name 'groups'

    def initialize = nil

    FilterTable.create.columns(names: :name, gids: :gid)
               .columns(style: :simple, members: :members, members_array: :members_array)
               .add(:exists?) { |table| table.exist? }.connect(self, :__rows)

    private

    def __rows
      Node.output(Node.need('getent'), 'group').lines(chomp: true).map do |line|
        name, _, gid, members = line.split(':')
        { name: name, gid: gid.to_i, members: members, members_array: members&.split(',') }
      end
    end
  end

  class Group < Inspec::Resource
    name 'group'

    def initialize(group)
      @group, @row = group, Groups.new.raw_data.find { |row| row[:name] == group } || {}
    end

    def to_s = "Group #{@group}"
    def exists? = @row.any?
    def gid = @row[:gid]
    def has_gid?(other) = gid == other
    def members = @row[:members] || ''
    def members_array = @row[:members_array] || []
  end

  class EtcGroup < Inspec::Resource
    name 'etc_group'

    FIELDS = {
      name: 'name', group_name: 'name', password: 'password', gid: 'gid', group_id: 'gid', users: 'members',
      members: 'members'
    }.freeze

    attr_reader :entries

    def initialize(path = '/etc/group')
      @entries = Node.lines(Node.read(path, empty: true)).map do |line|
        name, password, gid, members = line.split(':')
        { 'name' => name, 'password' => password, 'gid' => gid.to_i, 'members' => members }
      end
    end

    def groups = entries.map { |entry| entry['name'] }
    def gids = entries.map { |entry| entry['gid'] }
    def users = entries.flat_map { |entry| entry['members'].to_s.split(',') }

    def where(conditions)
      kept = entries.select { |entry| conditions.all? { |key, value| entry[FIELDS.fetch(key)].to_s == value.to_s } }
      dup.tap { |view| view.instance_variable_set(:@entries, kept) }
    end
  end

  class Passwd < Inspec::Resource
    name 'passwd'

    COLUMNS = %w[user password uid gid desc home shell].to_h { |field| [:"#{field}s", field] }.freeze

    attr_reader :params, :lines

    def initialize(path = nil)
      @lines = Node.read(path || '/etc/passwd', empty: true).split("\n")
      @params = @lines.grep_v(/\A#/).map { |line| COLUMNS.values.zip(line.split(':')).to_h }
    end

    FilterTable.create.columns(**COLUMNS)
               .add(:content) { |table| table.raw_data.map { |row| row.values.join(':') }.join("\n") }
               .connect(self, :params)
  end

  class Shadow < Inspec::Resource
    name 'shadow'

    COLUMNS = {
      users: 'user', passwords: 'password', last_changes: 'last_change', min_days: 'min_days',
      max_days: 'max_days', warn_days: 'warn_days', inactive_days: 'inactive_days', expiry_dates: 'expiry_date',
      reserved: 'reserved'
    }.freeze

    attr_reader :params

    def initialize(path = '/etc/shadow')
      @params = Node.read(path, empty: true).split("\n").map { |line| COLUMNS.values.zip(line.split(':')).to_h }
    end

    FilterTable.create.columns(**COLUMNS).connect(self, :params)
  end

  class Mailalias < Inspec::Resource
    name 'mail_alias'

    def initialize(name) = @alias = name
    def to_s = "mail_alias #{@alias}"

    def aliased_to?(target)
      targets = Node.read('/etc/aliases')[/^#{Regexp.escape(@alias)}:(.*)/, 1]
      raise Inspec::Exceptions::ResourceFailed, "/etc/aliases has no '#{@alias}'" unless targets

      targets.split(',').map(&:strip).include?(target)
    end
  end
end
