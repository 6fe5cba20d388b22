module Inspec
  # `cmp`: a comparison that overlooks case, and whether a number or a boolean is written as text.
  class LooseComparison
    include RSpec::Matchers::Composable

    def initialize(*expected)
      @operator, @expected, @complete = :==, expected.first, !expected.empty?
    end

    %i[== != < <= >= > === =~].each do |operator|
      define_method(operator) do |other|
        # A matcher that holds this one asks it so.
        return operator == :=== ? matches?(other) : super(other) if @complete

        @operator, @expected, @complete = operator, other, true
        self
      end
    end

    def matches?(actual)
      @actual = actual
      return actual === @expected if @operator == :===

      actual = actual.first if actual.is_a?(Array) && actual.size == 1 && !@expected.is_a?(Array)
      compare(actual, @expected) ? true : false
    rescue NameError, ArgumentError
      false
    end

    def description = "cmp #{@operator} #{@expected.inspect}"
    def failure_message = message('expected:')
    def failure_message_when_negated = message('expected: not')

    private

    def message(start)
      actual = octal?(@expected) && @actual.is_a?(Integer) ? format('"0%o"', @actual) : @actual.inspect
      "#{start} #{"#{@operator} " unless @operator == :==}#{@expected.inspect}\nactual:   #{actual}"
    end

    def compare(actual, expected)
      actual = actual.to_s if actual.is_a?(Symbol) && expected.is_a?(String)
      case [actual, expected]
      in [String, String] if @operator == :== then actual.casecmp(expected).zero?
      in [String | Integer, Regexp] then expected.match?(actual.to_s)
      else alike(actual, expected).inject(@operator)
      end
    end

    def alike(actual, expected)
      case [actual, expected]
      in [String, String] if Gem::Version.correct?(actual) && Gem::Version.correct?(expected)
        [Gem::Version.new(actual), Gem::Version.new(expected)]
      in [Integer, String] if whole?(expected) then [actual, expected.to_i]
      in [Integer, String] if octal?(expected) then [actual, expected.to_i(8)]
      in [true | false, String] if expected.match?(/\A(true|false)\z/i) then [actual, expected.casecmp?('true')]
      in ['true' | 'false', true | false] then [actual, expected.to_s]
      in [String, Integer] if whole?(actual) then [actual.to_i, expected]
      in [_, Float] if Float(actual, exception: false) then [actual.to_f, expected]
      else [actual, expected]
      end
    end

    def whole?(text) = text.match?(/\A-?(0+|[1-9]\d*)\Z/)
    def octal?(text) = text.is_a?(String) && text.match?(/\A0[0-7]+\Z/)
  end
end

module RSpec::Matchers
  def cmp(*expected) = Inspec::LooseComparison.new(*expected)

  %w[readable writable executable].each do |access|
    define "be_#{access}" do
      match { |file| file.__send__("#{access}?", @class, @user) }
      chain(:by) { |name| @class = name }
      chain(:by_user) { |name| @user = name }
      description { "be #{access}#{" by #{@class}" if @class}#{" by user #{@user}" if @user}" }
    end
  end

  # RSpec's own would take any value but nil and false for "yes".
  %w[installed enabled running].each do |state|
    define "be_#{state}" do
      match { |resource| resource.__send__("#{state}?") == true }
    end
  end

  define :be_in do |list|
    match { |item| item.is_a?(Array) ? (item - list).empty? : list.include?(item) }
    match_when_negated { |item| item.is_a?(Array) ? (item & list).empty? : !list.include?(item) }
  end

  define :contain_duplicates do
    match { |items| items.uniq.size < items.size }
  end

  # Such as `be_mounted.with`.
  [BuiltIn::BePredicate, BuiltIn::Has].each do |type|
    %i[with only_with by under with_level with_version with_table with_chain].each do |word|
      type.define_method(word) { |*| Dnsb.lack!("dnsb's adapter lacks '.#{word}' after '#{description}'") }
    end
  end
end

RSpec.configure do |config|
  config.output_stream = config.deprecation_stream = File.open(File::NULL, 'w')
  config.expect_with(:rspec) do |expectations|
    expectations.syntax = %i[should expect]
    expectations.max_formatted_output_length = 2000
  end
end
