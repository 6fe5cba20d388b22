# The lines that lead to a resource or an error, each as FILE:LINE, from the innermost outwards.
# A fault in another's module is so shown at the user's own line that called it.
module Places
  # By reference: the calls that declared a resource, and the class or defined type that it is in.
  ORIGINS = {}

  class << self
    attr_accessor :evaluating

    def here
      written(Puppet::Pops::PuppetStack.stacktrace) + of_reference(evaluating&.ref)
    end

    def of(resource)
      written([[resource.file, resource.line]]) + of_reference(resource.ref)
    end

    def of_error(error)
      chain = [error]
      chain << chain.last.cause while chain.last.cause
      own = chain.select { |link| link.respond_to?(:file) && link.respond_to?(:line) }.map { |link| [link.file, link.line] }
      in_ruby = chain.last.backtrace.to_a.filter_map { |frame| frame[/\A(.+?\.(?:rb|erb):\d+)/, 1] }
      deepest = chain.filter_map { |link| link.instance_variable_get(:@dnsb_places) }.last
      written(own.reverse) + in_ruby.select { |place| Container.code?(place) } + deepest.to_a
    end

    private

    def of_reference(reference)
      places, seen = [], {}
      while (origin = ORIGINS[reference]) && !seen[reference]
        seen[reference] = true
        calls, reference = origin
        places += written(calls)
      end
      places
    end

    def written(pairs)
      pairs.select { |file, line| file.to_s.start_with?('/') && line.to_i.positive? }.map { |file, line| "#{file}:#{line}" }
    end
  end

  module Compiler
    def add_resource(scope, resource)
      ORIGINS[resource.ref] ||= [[[resource.file, resource.line], *Puppet::Pops::PuppetStack.stacktrace], Places.evaluating&.ref]
      super
    end
  end

  module Resource
    def evaluate
      outer, Places.evaluating = Places.evaluating, self
      super
    ensure
      Places.evaluating = outer
    end
  end

  module Error
    def initialize(*)
      super
      @dnsb_places = Places.here
    end
    ruby2_keywords :initialize
  end

  Puppet::Parser::Compiler.prepend(Compiler)
  Puppet::Parser::Resource.prepend(Resource)
  Puppet::Error.prepend(Error)
end
