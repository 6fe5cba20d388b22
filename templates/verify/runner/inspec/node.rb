module Serverspec; end
require 'serverspec/type/base'

module Inspec
  # How resources ask the node. None of this is a method of theirs, where `its` could take it for a property.
  module Node
    Result = Struct.new(:stdout, :stderr, :exit_status)

    Specinfra::Backend::Exec.prepend(Dnsb::NodeCommands)
    # Specinfra looks there first.
    RSpec.configuration.add_setting(:os)
    Specinfra.configuration.backend(:exec)
    # Kitchen logs in over ssh, so commands are written for bash.
    Specinfra.configuration.shell('/bin/bash') if File.executable?('/bin/bash')
    @results = {}

    class << self
      # As under InSpec, a command runs once, however often it is named.
      def run(command)
        @results[command] ||= Specinfra.backend.run_command(command).then do |result|
          texts = [result.stdout, result.stderr].map { |text| text.dup.force_encoding('UTF-8') }
          Result.new(*texts, result.exit_status)
        end
      end

      def ok?(*words) = run(words.shelljoin).exit_status.zero?

      # Nil if it fails.
      def output(*words) = (run(words.shelljoin).stdout if ok?(*words))

      def program?(name) = ok?('sh', '-c', 'type "$0"', name)

      # Without it, every answer would be "no", and each `should_not` would pass.
      def need(program)
        program?(program) ? program : Dnsb.lack!("this test needs the program '#{program}' on the node")
      end

      def systemd? = File.directory?('/run/systemd/system')

      def read(path, empty: false)
        file = Resources::FileResource.new(path)
        raise Exceptions::ResourceSkipped, "Can't find file: #{path}" unless file.file?
        raise Exceptions::ResourceSkipped, "Can't read file: #{path}" unless file.content
        raise Exceptions::ResourceSkipped, "File is empty: #{path}" if file.content.empty? && !empty

        file.content
      end

      # Without comments and empty ones.
      def lines(text) = text.lines.map { |line| line.sub(/#.*/, '').strip }.reject(&:empty?)

      def fields(text, separator)
        text.to_s.lines.grep(/#{separator}/).to_h { |line| line.split(separator, 2).map(&:strip) }
      end

      def serverspec(type, *arguments)
        require "serverspec/type/#{type}"
        Serverspec::Type.const_get(type.to_camel_case).new(*arguments)
      end
    end
  end
end
