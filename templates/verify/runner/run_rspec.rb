# Runs serverspec specs, and Puppet's acceptance specs, with the real serverspec.

require_relative 'common'
require 'serverspec'
require 'timeout'

paths = Dnsb::JOB['paths'].map { |path| Dnsb::PROJECT + path }
folders = paths.flat_map { |path| Pathname(path).dirname.ascend.map(&:to_s) }.select { |it| it.start_with?(Dir.pwd) }
# Kitchen's busser lays the helpers of all suites beside a suite's specs.
$LOAD_PATH.unshift("#{Dir.pwd}/spec")
$LOAD_PATH.push(*folders.uniq.flat_map { |folder| [folder, "#{folder}/helpers/serverspec", "#{folder}/lib"] })
ENV.update(Dnsb::JOB['environment'])

# The specs are on the node already, whichever way to it their helper has chosen.
Specinfra::Backend::Exec.prepend(Dnsb::NodeCommands)
Specinfra.define_singleton_method(:backend) { Specinfra::Backend::Exec.instance }

module Dnsb
  # Libraries that would start or reach a node, and the file that stands in for each. Nil if none is needed.
  STAND_INS = {
    %r{\A(puppet_litmus|bolt_spec)(/|\z)} => 'puppet/litmus',
    %r{\Avoxpupuli/acceptance(/|\z)} => 'puppet/voxpupuli',
    %r{\Abeaker([-_]rspec|-puppet|-hiera|_puppet_helpers)?(/|\z)} => 'puppet/beaker',
    /\Apuppet\z/ => 'puppet/library',
    /\A(pry|yarjuf|rspec_junit_formatter)\z/ => nil
  }.freeze
end

def require(name)
  _, file = found = Dnsb::STAND_INS.find { |pattern, _| pattern.match?(name.to_s) }
  found ? file && require_relative(file) : super
end

# The project's formatters may not be here, and nobody would read them.
%i[add_formatter formatter=].each { |name| RSpec::Core::Configuration.define_method(name) { |*| nil } }
RSpec::Core::Reporter.prepend(Dnsb::FaultsOutsideExamples)

# Of the project's .rspec, only what bears on the tests counts.
options = RSpec::Core::ConfigurationOptions.new(paths)
options.options.select! { |key| %i[files_or_directories_to_run requires libs order].include?(key) }
RSpec::Core::Runner.disable_autorun!
runner = RSpec::Core::Runner.new(options)
runner.setup($stderr, File.open(File::NULL, 'w'))
abort 'with dry_run, RSpec would run nothing' if RSpec.configuration.dry_run?
Dnsb.take_lack&.then { |lack| Dnsb.write(Dnsb.fault('loading the specs', lack)) }

left = RSpec.world.all_examples.to_set
unless RSpec.world.wants_to_quit && RSpec.world.non_example_failure
  Dnsb::Listener.new(RSpec.configuration.reporter) do |record, example|
    left.delete(example)
    Dnsb.write(record)
  end
  runner.run_specs(RSpec.world.ordered_example_groups)
end
Dnsb.take_lack&.then { |lack| Dnsb.write(Dnsb.fault('a hook', lack)) }

left.each do |example|
  # RSpec does not count those with a false `if:`.
  next if !example.metadata.fetch(:if, true) || example.metadata[:unless]

  is_filtered = !RSpec.world.non_example_failure && !example.example_group.filtered_examples.include?(example)
  outcome = is_filtered ? ['skipped', 'a filter leaves it out'] : ['not run', 'RSpec stopped before it']
  Dnsb.write(name: example.full_description, **%i[status detail].zip(outcome).to_h, **Dnsb.example_place(example))
end
Dnsb.write(done: [])
