# A worker in an agent. It loads Puppet once, and runs each request's `words` as `puppet`, in a fork.
# Its argument is their first: `agent` or `apply`.
# It reads no settings, facts, types or providers itself: each fork does, as a new process would.
require 'fileutils'
require 'json'
require 'tempfile'
require_relative 'observer'

PUPPET = '/usr/bin/puppet'.freeze
# What Ruby, Puppet or Facter read as they load. dpkg's list stands for any library, in Ruby or in C.
SETTINGS = %w[/var/lib/dpkg/status /etc/facter/facter.conf /etc/puppetlabs/facter/facter.conf /etc/os-release
              /etc/localtime /etc/ssl/openssl.cnf /etc/ssl/certs/ca-certificates.crt].freeze

def stamps(paths)
  paths.map do |path|
    File.stat(path).then { |one| [one.ino, one.ctime] }
  rescue SystemCallError
    nil
  end
end

# A manifest may have installed another Puppet.
def debians?
  found = ENV['PATH'].split(':').map { |folder| File.join(folder, 'puppet') }.find { |one| File.executable?(one) }
  found && File.identical?(found, PUPPET)
end

def load_puppet
  require 'puppet/util/command_line'
  require "puppet/application/#{ARGV[0]}"
  require 'puppet/configurer'
  require 'facter'
  Facter::SessionCache.invalidate_all_caches
  remember_gems
  autoload_by_require
end

# Puppet adds each type and provider to $LOADED_FEATURES itself, and then loads it. After each such change Ruby
# indexes that list anew, which takes a third of a small run. `require` does both, and keeps the index.
def autoload_by_require
  unlisted = nil
  Puppet::Util::Autoload.singleton_class.prepend(Module.new do
    define_method(:mark_loaded) do |name, file|
      unlisted = File.expand_path(file)
      loaded[cleanpath(name).chomp('.rb')] = [unlisted, File.mtime(file)]
    end
  end)
  Kernel.singleton_class.prepend(Module.new do
    define_method(:load) do |file, *rest|
      is_puppets, unlisted = file == unlisted, nil
      (is_puppets && require(file)) || super(file, *rest)
    end
  end)
end

# For each feature that it tests, Puppet has RubyGems forget all gems, in case the run has installed one.
def remember_gems
  Gem::Specification.stubs
  folders = Gem::Specification.dirs
  state = -> { [stamps(folders), ENV.values_at('GEM_HOME', 'GEM_PATH', 'HOME')] }
  known = state.call
  Gem.singleton_class.prepend(Module.new { define_method(:clear_paths) { super() unless state.call == known } })
end

def run(request, output)
  $stdin.reopen(File::NULL)
  [$stdout, $stderr].each { |stream| stream.reopen(output) }
  $0 = PUPPET
  ARGV.replace(request['words'])
  ENV['DNSB_ANSWER'] = request['answer']
  File.write("#{request['answer']}.question", JSON.generate(request['question']), perm: 0o600)
  Observer.start
  load PUPPET
end

def answer(request)
  File.open(request['lock'], File::CREAT) do |lock|
    lock.flock(File::LOCK_EX)
    FileUtils.mkdir_p(request['work'])
    FileUtils.rm_f(path = request['answer'])
    Tempfile.create do |output|
      File.delete(output.path)
      # A daemon that the run starts must not keep the lock.
      child = fork do
        lock.close
        run(request, output)
      end
      File.write(request['pid'], child)
      status = Process.wait2(child).last
      FileUtils.rm_f(request['pid'])
      output.rewind
      texts = { said: output.read, answer: File.exist?(path) ? File.read(path) : '' }
      texts.transform_values! { |text| text.force_encoding('UTF-8').scrub }
      { code: status.exitstatus || 128 + status.termsig, **texts }
    end
  end
end

$stdout.sync = true
load_puppet if debians?
watched = SETTINGS + $LOAD_PATH.map(&:to_s) + $LOADED_FEATURES + Gem::Specification.dirs
known = stamps(watched)
$stdin.each_line do |line|
  request = JSON.parse(line)
  reply = if stamps(watched) != known then { stale: true }
          elsif !debians? then { cold: true }
          else answer(request)
          end
  puts JSON.generate({ id: request['id'], **reply })
end
