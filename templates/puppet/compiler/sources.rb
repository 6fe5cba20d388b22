# What a resource's `source` holds, as far as this server gives it.
require 'puppet/file_serving/configuration'
require 'puppet/file_serving/fileset'

class Sources
  # A class or a defined type only passes its source on.
  def self.fetched?(resource)
    resource[:source] && resource.resource_type.is_a?(Class) && resource[:ensure].to_s != 'absent'
  end

  def initialize(resource, environment)
    @resource = resource
    @paths = []
    [resource[:source]].flatten.each do |source|
      is_ours = source.is_a?(String) && source.start_with?('puppet:')
      path = is_ours ? served(source, environment) : in_code(source)
      # Any other source is read by the agent, which may well find it.
      break @elsewhere = true unless path || is_ours
      next unless path

      @paths << path
      break unless File.directory?(path) && resource[:sourceselect].to_s == 'all'
    end
  end

  def found?
    @elsewhere || @paths.any?
  end

  # By the name that each is shown under.
  def contents
    @paths.reverse.each_with_object({}) do |top, shown|
      names_below(top).each do |name|
        path, suffix = name == '.' ? [top, ''] : [File.join(top, name), " of #{name}"]
        content = content_of(path, name)
        shown["content#{suffix}"] = content if content
        shown["mode of #{name == '.' ? 'source' : name}"] = format('%04o', File.stat(path).mode & 0o7777) if mode?(path)
      end
    end
  end

  private

  def served(source, environment)
    request = Puppet::Indirector::Request.new(:file_metadata, :find, source, nil, environment: environment)
    mount, inner = Puppet::FileServing::Configuration.configuration.split_path(request)
    mount&.find(inner, request)
  rescue ArgumentError, Puppet::Error
    nil
  end

  # A masterless node has the code on its own disk.
  def in_code(source)
    path = source.delete_prefix('file://') if MODE == :user && source.is_a?(String)
    path if path && Container.code?(path) && File.exist?(path)
  end

  def names_below(top)
    return ['.'] unless File.directory?(top) && %w[true remote].include?(@resource[:recurse].to_s)

    options = { recurse: true, links: follows? ? :follow : :manage, ignore: @resource[:ignore], recurselimit: @resource[:recurselimit]&.to_i }
    Puppet::FileServing::Fileset.new(top, options.compact).files.sort
  end

  def content_of(path, name)
    return "(a link to #{File.readlink(path)})" if File.symlink?(path) && !follows?
    return Declarations.contents(File.binread(path)) if File.file?(path)

    '(an empty folder)' if name != '.' && File.directory?(path) && Dir.empty?(path)
  end

  def follows?
    @resource.type != 'File' || @resource[:links].to_s == 'follow'
  end

  def mode?(path)
    @resource[:source_permissions].to_s.start_with?('use') && !@resource[:mode] && File.exist?(path)
  end
end
