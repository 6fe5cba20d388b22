module Inspec::Resources
  class Package < Inspec::Resource
    name 'package'

    def initialize(package) = @package = package.to_s
    def to_s = "System Package #{@package}"
    def installed? = __status[2] == 'installed'
    def held? = __status[0] == 'hold'
    def version = __field('Version')

    def info
      return {} if __status.empty?

      { name: __field('Package'), installed: installed?, held: held?, version: version, type: 'deb' }
    end

    private

    def __status = __field('Status').to_s.split
    def __field(key) = Node.output(Node.need('dpkg'), '-s', @package)&.slice(/^#{key}: (.*)/, 1)
  end

  class Packages < Inspec::Resource
    name 'packages'

    FORMAT = '${db:Status-Abbrev} ${Package} ${Version} ${Architecture}\n'.freeze

    def initialize(pattern) = @pattern = pattern
    def to_s = "Packages #{@pattern.inspect}"

    FilterTable.create.columns(style: :simple, statuses: 'status')
               .columns(names: 'name', versions: 'version', architectures: 'architecture').connect(self, :__rows)

    private

    def __rows
      lines = Node.output(Node.need('dpkg-query'), '-Wf', FORMAT).lines.map(&:split)
      lines.select { |_, package| package.match?(Regexp.union(@pattern)) }.map do |status, package, version, arch|
        status = 'installed' if status[1] == 'i'
        { status: status, name: package, version: version.split(':').last, architecture: arch }
      end
    end
  end

  class PipPackage < Inspec::Resource
    name 'pip'

    def initialize(package, pip = nil)
      @package, @pip = package, pip || 'pip'
    end

    def to_s = "Pip Package #{@package}"
    def installed? = !version.nil?
    def version = Node.run("#{@pip} show #{@package.shellescape}").stdout[/^Version: (.*)/, 1]
  end

  class GemPackage < Inspec::Resource
    name 'gem'

    attr_reader :versions

    def initialize(package, program = 'gem')
      @package = package
      listing = Node.output(program.to_s, 'list', '--local', '--all', '--exact', package)
      raise Inspec::Exceptions::ResourceSkipped, 'Unable to retrieve gem information' unless listing

      @versions = listing[/\((.*)\)/, 1]&.split(', ')
    end

    def to_s = "gem package #{@package}"
    def installed? = !@versions.nil?
    def version = @versions&.first
  end

  class SysVService < Inspec::Resource
    name 'sysv_service'

    def initialize(service) = @service = service
    def to_s = "Service #{@service}"
    def name = @service
    def type = ('sysv' if installed?)
    def enabled? = installed? && Dir['/etc/rc[0-6].d/S*'].any? { |link| link.sub(%r{.*/S\d*}, '') == @service }
    def running? = installed? && Node.ok?(Node.need('service'), @service, 'status')

    def installed?
      return true if File.exist?("/etc/init.d/#{@service}")

      units = Dir["/{etc,usr/lib,lib}/systemd/system/#{@service}{,.service}"]
      return false if Node.systemd? || units.empty?

      Dnsb.lack!("the service '#{@service}' has only a unit, so the node needs 'systemd: true'")
    end
  end

  class SystemdService < Inspec::Resource
    name 'systemd_service'

    def initialize(service) = @service = service
    def to_s = "Service #{@service}"
    def params = Inspec::Mash.new(Node.fields(Node.output(*__systemctl('show'), '--no-pager', '--all'), '='))
    def name = params['Id'] || @service
    def description = params['Description']
    def startname = params['User']
    def type = 'systemd'
    def installed? = params['LoadState'] == 'loaded'
    def enabled? = Node.ok?(*__systemctl('is-enabled'))
    def running? = Node.ok?(*__systemctl('is-active'))

    private

    def __systemctl(verb)
      Dnsb.lack!("'systemd_service' needs a node with 'systemd: true'") unless Node.systemd?
      ['systemctl', verb, @service]
    end
  end

  # InSpec would ask systemd even where that does not run, and get "no" for everything.
  class Service < (Node.systemd? ? SystemdService : SysVService)
    name 'service'
  end
end
