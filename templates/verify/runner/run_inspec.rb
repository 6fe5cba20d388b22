# Runs InSpec controls on serverspec's RSpec and its command backend.

require_relative 'common'
# Before RSpec, or it would take a control's `let(:path)` for a setting of its own.
require 'specinfra'
require 'rspec'
require 'rspec/its'
%w[base64 date digest erb hashie ostruct pathname securerandom shellwords time uri yaml].each { |it| require it }
autoload :OpenSSL, 'openssl'
%w[node resource filter_table matchers control profile].each { |name| require_relative "inspec/#{name}" }
Dir["#{__dir__}/inspec/resources/*.rb"].each { |path| require path }
RSpec::Core::Reporter.prepend(Dnsb::FaultsOutsideExamples)

paths = Dnsb::JOB['paths'].map { |path| Dnsb::PROJECT + path }
folder = Dnsb::JOB['profiles'].keys.first
profile = Inspec::Profile.new(folder && (Dnsb::PROJECT + folder))
profile.load_controls(File.directory?(paths.first) ? nil : paths)

wanted = Dnsb::JOB['controls'].to_h { |name| [name, name.match?(%r{\A/.*/\z}) ? Regexp.new(name[1..-2]) : name] }
controls = profile.controls.select { |control| wanted.empty? || wanted.values.any? { |rule| rule === control.id } }
controls.each { |control| control.__results { |record| Dnsb.write(record) } }
RSpec.world.example_groups.reject { |group| group.metadata[:profile] }.each do |group|
  detail = "InSpec runs only its own 'describe', not 'RSpec.describe'"
  Dnsb.write(name: group.description, status: 'not run', detail: detail, **Dnsb.place([group.metadata[:location]]))
end
Dnsb.take_lack&.then { |lack| Dnsb.write(Dnsb.fault('a hook', lack)) }
Dnsb.write(done: wanted.select { |_, rule| controls.any? { |control| rule === control.id } }.keys)
