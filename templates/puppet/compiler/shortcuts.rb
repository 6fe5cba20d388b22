# Remembers answers that Puppet works out thousands of times in a compile, and that depend on nothing else.
module Shortcuts
  TYPE_NAMES, TYPES, TAGS, FOLDERS = {}, {}, {}, {}

  module Resource
    def munge_type_name(type)
      (TYPE_NAMES[type] ||= super).dup
    end
  end

  module Type
    # A type may be defined anew, so only its key is kept.
    def type(name)
      @types[TYPES[name] ||= name.is_a?(String) ? name.downcase.to_sym : name] || super
    end
  end

  module Tagging
    def valid_tag?(tag)
      tag.is_a?(String) ? TAGS.fetch(tag) { TAGS[tag] = super } : super
    end
  end

  module Autoload
    # Puppet tries each gem's folder for each file, and few have any code of Puppet's.
    def get_file(name, environment)
      return super unless name.start_with?('puppet/')

      name += '.rb' unless name.end_with?('.rb')
      folders = search_directories(environment).select { |top| FOLDERS.fetch(top) { FOLDERS[top] = Dir.exist?("#{top}/puppet") } }
      folders.map { |top| File.join(top, name) }.find { |path| File.exist?(path) }
    end
  end

  Puppet::Resource.singleton_class.prepend(Resource)
  Puppet::Type.singleton_class.prepend(Type)
  Puppet::Util::Tagging.prepend(Tagging)
  Puppet::Util::Autoload.singleton_class.prepend(Autoload)
end
