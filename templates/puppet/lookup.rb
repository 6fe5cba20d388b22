# Looks a key up at the end of a compile, since a hierarchy may use variables that the manifests set.
module DnsbLookup
  module Compiler
    def compile
      key = Thread.current[:dnsb_lookup] or return super
      stopped = begin
        super && nil
      rescue StandardError => e
        # The key may be the very thing that the code lacks.
        e.message
      end
      answer = Puppet.override(context_overrides) { DnsbLookup.explain(key, dnsb_scope) }
      CompileLog.add('lookup', Puppet::Util::Json.dump(answer.merge(stopped: stopped&.scrub)))
      Puppet::Resource::Catalog.new(node.name, environment)
    end

    private

    def dnsb_scope
      block = catalog.resources.find { |resource| resource.type == 'Node' }
      (block && topscope.class_scope(block.resource_type)) || topscope
    end
  end

  class << self
    def explain(key, scope)
      explainer = Puppet::Pops::Lookup::Explainer.new
      invocation = Puppet::Pops::Lookup::Invocation.new(scope, {}, {}, explainer)
      missing = Object.new
      value = Puppet::Pops::Lookup.lookup(key, nil, missing, true, nil, invocation)
      found = !value.equal?(missing)
      { found: found, value: found ? plain(value) : nil, places: places(explainer.to_hash, nil).uniq }
    end

    private

    # Each file or backend that Hiera asked, in its order.
    def places(step, level)
      return [] if step[:type] == :interpolate || step[:key] == 'lookup_options'

      level = step[:name][/\AHierarchy entry "(.*)"/, 1] || level if step[:type] == :data_provider
      is_location = %i[path uri].include?(step[:type])
      inner = is_location ? [] : (step[:branches] || []).flat_map { |branch| places(branch, level) }
      return inner unless is_location || (inner.empty? && level && step[:type] == :data_provider && step[:event])

      [{ level: level, path: step[:path] || step[:uri], event: step[:event] }]
    end

    def plain(value)
      case value
      when Puppet::Pops::Types::PSensitiveType::Sensitive then { 'dnsb:hidden' => plain(value.unwrap) }
      when Hash then value.to_h { |key, inner| [key.to_s, plain(inner)] }
      when Array then value.map { |inner| plain(inner) }
      when Integer, true, false, nil then value
      when Float then value.finite? ? value : value.to_s
      else value.to_s.dup.force_encoding('UTF-8').scrub
      end
    end
  end

  Puppet::Parser::Compiler.prepend(Compiler)
end
