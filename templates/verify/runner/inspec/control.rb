module Inspec
  # What controls, `describe` blocks and examples all know. Each says what its `__profile` is.
  module ControlDsl
    include ResourceDsl

    def inspec = Backend.new(__profile)
    def input(name, options = {}) = __profile.input(name, options)
    alias attribute input
  end

  # A `describe` block, or else the branches of a `describe.one`.
  Test = Struct.new(:arguments, :block, :place, :branches)

  # What `describe` is without arguments.
  class Alternatives
    def initialize(control) = @control = control

    def one(&block)
      branches = Control.new(@control.id, @control.__profile, caller, &block)
      @control.__tests << Test.new(nil, nil, nil, branches.__tests)
      raise branches.__error if branches.__error
    end
  end

  # `expect(value).to matcher`, straight in a control.
  class Expectation
    def initialize(control, value)
      @control, @value = control, value
    end

    %i[to not_to to_not].each do |word|
      define_method(word) do |*arguments|
        value, lines = @value, caller
        @control.describe(value) { it(nil, caller: lines) { expect(value).__send__(word, *arguments) } }
      end
    end
  end

  class Control
    include RSpec::Matchers
    include ControlDsl

    attr_reader :__profile, :__tests, :__error, :__id
    attr_accessor :__skipped
    alias id __id

    def initialize(id, profile, backtrace, &body)
      @__id, @__profile, @__place, @__tests = id, profile, Dnsb.place(backtrace), []
      @__error = Dnsb.attempt { instance_eval(&body) } if body
    end

    %i[title desc descriptions impact ref tag].each { |word| define_method(word) { |*| nil } }

    def inspect = "the control '#{id}'"

    def only_if(message = nil, impact: nil)
      return if !block_given? || yield

      # A condition that could not be worked out is no reason to skip.
      Dnsb.take_lack&.then { |lack| raise lack }
      @__skipped = ['only_if is false', message].compact.join(': ')
    end

    def describe(*arguments, &block)
      return Alternatives.new(self) if arguments.empty? && !block

      @__tests << Test.new(arguments, block, Dnsb.place(caller))
    end

    def expect(value) = Expectation.new(self, value)

    # A control of the same name replaces the tests of an earlier one, if it has any.
    def __merge(later)
      @__tests, @__error = later.__tests, later.__error if later.__tests.any? || later.__error
      @__skipped ||= later.__skipped
    end

    # One for each example, as InSpec counts.
    def __results
      return yield({ name: id || 'describe', status: 'skipped', detail: @__skipped, **@__place }) if @__skipped

      @__tests.each do |test|
        # With a colon, what follows a control named `passwd` would be taken for a secret.
        TestRun.results(test, @__profile).each { |it| yield it.merge(name: [id, it[:name]].compact.join(' > ')) }
      end
      yield @__place.merge(Dnsb.fault(id || 'describe', @__error).compact) if @__error
    end
  end

  module TestRun
    class << self
      def results(test, profile)
        return one_of(test.branches.map { |branch| results(branch, profile) }) if test.branches

        records = []
        error = Dnsb.attempt { run(test, profile) { |record| records << test.place.merge(record) } }
        error ? [*records, test.place.merge(Dnsb.fault('describe', error).compact)] : records
      end

      private

      def one_of(branches)
        good = branches.select { |records| records.all? { |it| %w[passed skipped].include?(it[:status]) } }
        # A branch that checked nothing makes up for no other, and none makes up for one that was not run.
        return branches.flatten if good.flatten.none? { |record| record[:status] == 'passed' }

        good.flatten + branches.flatten.select { |record| record[:status] == 'not run' }
      end

      def run(test, profile, &take)
        subject = test.arguments.first
        subject.to_s if Absent === subject
        if Resource === subject && (subject.resource_skipped? || subject.resource_failed?)
          status = subject.resource_failed? ? 'failed' : 'skipped'
          return yield({ name: subject.to_s, status: status, detail: subject.resource_exception_message })
        end

        group = RSpec::Core::ExampleGroup.describe(*test.arguments, { profile: profile }, &test.block)
        Dnsb.take_lack&.then { |lack| raise lack }
        reporter = RSpec::Core::Reporter.new(RSpec.configuration)
        Dnsb::Listener.new(reporter) { |record| take.call(record) }
        group.run(reporter)
      end
    end
  end

  RSpec::Core::ExampleGroup.include(ControlDsl).extend(ControlDsl)
  RSpec::Core::ExampleGroup.define_singleton_method(:__profile) { metadata[:profile] }
  RSpec::Core::ExampleGroup.define_method(:__profile) { self.class.__profile }
end
