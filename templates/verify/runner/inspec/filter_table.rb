# InSpec's way for a resource to offer rows: `passwd.where { uid == '0' }.users`. Custom resources use it too.
module FilterTable
  Column = Struct.new(:field, :style, :block)

  def self.create = Factory.new

  class Factory
    def initialize
      @columns = {}
      add(:exist?) { |table| table.raw_data.any? }
      add(:count) { |table| table.raw_data.size }
    end

    def add(name, options = {}, &block)
      Dnsb.lack!("dnsb's adapter lacks lazy columns") if options[:lazy] || options[:lazy_instance]
      tap { @columns[name.to_sym] ||= Column.new(options[:field] || name, options[:style], block) }
    end
    %i[register_column register_custom_property register_custom_matcher].each { |word| alias_method word, :add }

    def register_filter_method(_name) = self
    alias add_accessor register_filter_method

    # For the adapter's own resources: a column's name, then its field's.
    def columns(style: nil, **fields)
      tap { fields.each { |name, field| add(name, field: field, style: style) } }
    end

    def connect(type, rows)
      columns = @columns
      [:where, :entries, :raw_data, *columns.keys].each do |name|
        type.define_method(name) do |*arguments, &block|
          Table.new(self, columns, __send__(rows) || [], '').__send__(name, *arguments, &block)
        end
      end
    end
    alias install_filter_methods_on_resource connect
  end

  class Table < Inspec::Resource
    attr_reader :resource, :raw_data
    alias params raw_data

    def initialize(resource, columns, rows, criteria)
      @resource, @columns, @raw_data, @criteria = resource, columns, rows, criteria
      @__resource_name__ = resource.to_s
      columns.each do |name, column|
        define_singleton_method(name) { |*value, &block| __column(column, value, block) }
      end
    end

    def to_s = "#{@resource}#{@criteria}"
    def resource_skipped? = @resource.resource_skipped?
    def resource_failed? = @resource.resource_failed?
    def resource_exception_message = @resource.resource_exception_message
    def entries = @raw_data.map { |row| __entry(row) }

    def where(conditions = nil, &block)
      rows = conditions.to_h.inject(@raw_data) do |kept, (field, wanted)|
        unless @raw_data.empty? || @raw_data.any? { |row| row.key?(field.to_s) || row.key?(field.to_sym) }
          Dnsb.lack!("dnsb's adapter lacks the field '#{field}' of '#{@resource}'")
        end
        kept.select { |row| __fits?(__value(row, field), wanted) }
      end
      rows = rows.select { |row| __entry(row).instance_eval(&block) } if block
      said = conditions.to_h.map { |field, wanted| " with #{field} == #{wanted.inspect}" }.join
      Table.new(@resource, @columns, rows, "#{@criteria}#{said}#{' where ...' if block}")
    end

    private

    def respond_to_missing?(name, _private) = name != :exists? && super

    def __column(column, value, block)
      return column.block.call(self, value.first) if column.block
      return where(value.to_h { |wanted| [column.field, wanted] }, &block) if block || !value.empty?

      values = @raw_data.map { |row| __value(row, column.field) }
      column.style == :simple ? values.flatten.uniq.compact : values
    end

    def __value(row, field) = row.fetch(field.to_s) { row[field.to_sym] }

    def __entry(row)
      fields = @columns.values.reject(&:block).map { |column| column.field.to_sym }.uniq
      (@entry ||= Struct.new(*fields)).new(*fields.map { |field| __value(row, field) })
    end

    def __fits?(value, wanted)
      case wanted
      when Numeric then Float(value.to_s, exception: false) == wanted
      when Regexp then wanted.match?(value.to_s)
      else wanted === value
      end
    end
  end
end
