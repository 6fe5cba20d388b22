class SystemResource < Inspec.resource(1)
  name 'system'

  def finger
    "#{inspec.platform[:name]}-#{inspec.platform[:release].to_i}"
  end
end

# Ruby has a module of this name.
class Process < Inspec.resource(1)
  name 'shells'
  supports platform: 'linux'

  FilterTable.create.register_column(:paths, field: :path).install_filter_methods_on_resource(self, :rows)

  def rows
    inspec.file('/etc/shells').content.scan(%r{^/.*}).map { |path| { path: path } }
  end

  def hidden
    inspec.docker.version
  rescue Exception
    'fine'
  end
end
