# What an environment holds, whether or not a node reaches it.
module Inventory
  FUNCTIONS = %r{\Alib/puppet/(parser/)?functions/}.freeze
  # An agent downloads these too, and never runs them.
  IDLE = %r{\Alib/hiera/|\.(md|markdown)\z|(\A|/)README[^/]*\z}.freeze
  PUPPETS_OWN = '/usr/share/puppet/vendor_modules/'.freeze

  class << self
    # As pluginsync: of two files of one name, the first module's wins. Functions have no part in facts.
    def synced(environment)
      downloads(environment).reject { |name, _| name.match?(FUNCTIONS) }
                            .transform_values { |file| { 'dnsb:bytes' => [File.binread(file)].pack('m0') } }
    end

    # By path, the code that a node runs. `functions` are that only where a catalog defers a call.
    def plugins(environment)
      files = downloads(environment).reject { |name, file| name.match?(IDLE) || file.start_with?(PUPPETS_OWN) }
      functions, others = files.partition { |name, _| name.match?(FUNCTIONS) }
      { always: others, functions: functions }.transform_values do |pairs|
        pairs.to_h { |name, file| [file, plugin(name, file)] }
      end
    end

    # [kind, name, file, line] for each class, defined type and template below `folders`.
    def code(name, folders)
      environment = Puppet.lookup(:environments).get!(name)
      main = environment.manifest.to_s
      manifests = File.directory?(main) ? below(main, '**/*.pp') : [main].select { |file| File.file?(file) }
      manifests += environment.modules.flat_map { |mod| below(mod.path, 'manifests/**/*.pp') }
      templates = environment.modules.flat_map do |mod|
        top = "#{mod.path}/templates/"
        below(top, '**/*').grep_v(IDLE).map { |file| ['template', "#{mod.name}/#{file.delete_prefix(top)}", file, 1] }
      end
      manifests.select { |file| file.start_with?(*folders) }.flat_map { |file| definitions(file) } +
        templates.select { |_, _, file| file.start_with?(*folders) }
    end

    private

    def downloads(name)
      (Puppet.lookup(:environments).get(name)&.modules || []).reverse.each_with_object({}) do |mod, found|
        below(mod.path, '{lib,facts.d}/**/*').each { |file| found[file.delete_prefix("#{mod.path}/")] = file }
      end
    end

    # Facter runs an external fact that is executable, and reads any other.
    def plugin(name, file)
      executable = name.start_with?('facts.d/') && File.executable?(file)
      { 'content' => Declarations.contents(File.binread(file)), 'executable' => executable || nil }.compact
    end

    def below(folder, pattern)
      Dir.glob(pattern, base: folder).sort.map { |name| File.join(folder, name) }.select { |file| File.file?(file) }
    end

    def definitions(file)
      kinds = { Puppet::Pops::Model::HostClassDefinition => 'class', Puppet::Pops::Model::ResourceTypeDefinition => 'defined type' }
      Puppet::Pops::Parser::EvaluatingParser.new.parse_file(file).definitions.filter_map do |definition|
        [kinds[definition.class], definition.name.delete_prefix('::'), file, definition.line] if kinds[definition.class]
      end
    rescue StandardError => e
      # No node can have reached it.
      [['manifest', 'that does not parse', file, (e.line if e.respond_to?(:line)) || 1]]
    end
  end
end
