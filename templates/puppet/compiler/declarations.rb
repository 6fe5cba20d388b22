# A catalog's resources as data to compare: all that has an effect on the node, and no file or line.
class Declarations
  LARGEST_TEXT = 1 << 20
  RELATIONSHIPS = %i[before notify require subscribe].freeze
  UNORDERED = [*RELATIONSHIPS.map(&:to_s), 'tag'].freeze
  SENSITIVE = Puppet::Pops::Types::PSensitiveType::Sensitive
  OBJECT = Puppet::Pops::Types::PuppetObject

  class << self
    def contents(data)
      text = data.dup.force_encoding('UTF-8')
      kind = ('binary' if !text.valid_encoding? || text.include?("\0")) || ('large' if data.bytesize > LARGEST_TEXT)
      kind ? opaque(kind, data) : { 'dnsb:text' => text }
    end

    def opaque(kind, data)
      { 'dnsb:opaque' => [kind, data.bytesize, Digest::SHA256.hexdigest(data)] }
    end

    def deferred?(value)
      case value
      when Array then value.any? { |inner| deferred?(inner) }
      when Hash then deferred?(value.values)
      when SENSITIVE then deferred?(value.unwrap)
      else value.is_a?(OBJECT) && value._pcore_type.name == 'Deferred'
      end
    end

    def plain(value)
      case value
      when String then value.dup.force_encoding('UTF-8').then { |text| text.valid_encoding? ? text : contents(value) }
      when Integer, true, false, nil then value
      when Float then value.finite? ? value : value.to_s
      when :undef then nil
      when Hash then value.to_h { |key, inner| [key.to_s, plain(inner)] }
      when Array then value.map { |inner| plain(inner) }
      when SENSITIVE then { 'dnsb:hidden' => plain(value.unwrap) }
      when Puppet::Pops::Types::PBinaryType::Binary then contents(value.binary_buffer)
      when Puppet::Pops::Types::PAnyType then value.to_s
      # Such as Deferred, whose arguments may be sensitive.
      when OBJECT then { value._pcore_type.name => plain(value._pcore_init_hash) }
      else value.to_s
      end
    end
  end

  def initialize(catalog, environment)
    @catalog, @environment = catalog, environment
    @containers = catalog.edges.group_by { |edge| edge.target.ref }.transform_values { |edges| edges.map { |edge| edge.source.ref } }
    @ordered = related.to_h { |reference| [reference, true] }
  end

  # A resource that its own node collects is there twice: as exported, and as applied.
  def to_a
    @catalog.resources.flat_map do |resource|
      [(true if resource.exported?), (false unless resource.virtual?)].compact.map { |exported| described(resource, exported) }
    end
  end

  private

  def described(resource, exported)
    values = resource.to_hash.to_h { |key, value| [key.to_s, Declarations.plain(value)] }.compact
    # `to_hash` adds the title as the name.
    values.reject! { |key, value| value == resource.title && !resource.parameters.key?(key.to_sym) }
    UNORDERED.each { |key| values[key] = unordered(values[key]) if values[key] }
    values['content'] = Declarations.contents(values['content']) if values['content'].is_a?(String)
    hidden = resource.sensitive_parameters.map(&:to_s)
    if Sources.fetched?(resource)
      files = Sources.new(resource, @environment).contents
      values.merge!(files)
      hidden += files.keys if hidden.include?('source')
    end
    # Others collect by any of its tags, and the classes around it give most of them.
    values['collected by tags'] = resource.tags.sort if exported
    containers = exported ? [] : containers_of(resource)
    values['contained in'] = unordered(containers) if containers.any?
    { type: resource.type, title: resource.title, exported: exported, parameters: values, sensitive_parameters: hidden }
  end

  def unordered(value)
    all = [value].flatten.uniq.sort_by(&:to_s)
    all.one? ? all[0] : all
  end

  # A class is in another only by `contain`. For a resource, its class counts once that has a place in the order.
  def containers_of(resource)
    around = @containers.fetch(resource.ref, []).reject { |reference| reference.start_with?('Stage[') }
    resource.class? ? around : around.select { |reference| ordered?(reference) }
  end

  def ordered?(reference)
    @ordered.fetch(reference) do
      # Classes may contain each other, which is a cycle.
      @ordered[reference] = false
      @ordered[reference] = @containers.fetch(reference, []).any? { |outer| outer != 'Stage[main]' && ordered?(outer) }
    end
  end

  def related
    @catalog.resources.flat_map do |resource|
      others = RELATIONSHIPS.flat_map { |name| [resource[name]].flatten.compact }
      others.empty? ? [] : [resource.ref, *others.filter_map { |other| @catalog.resource(other.to_s)&.ref }]
    end
  end
end
