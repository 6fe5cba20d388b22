require 'puppet/indirector/catalog/compiler'

# Puppet's own compiler, unchanged for agents. A request with dnsb's admin certificate is a preview.
class Puppet::Resource::Catalog::Preview < Puppet::Resource::Catalog::Compiler
  desc 'Compiles for the admin as it would for the node itself, and stores nothing.'

  def find(request)
    return super unless request.node == 'dnsb-admin'

    # The cache is PuppetDB, which would publish the preview's exported resources.
    request.ignore_cache_save = true
    # $trusted comes from the caller's certificate, and Hiera often looks up by it.
    extensions = Puppet::Util::Json.load(request.options[:trusted_extensions] || '{}')
    trusted = Puppet::Context::TrustedInformation.new('remote', request.key, extensions)
    Puppet.override(trusted_information: trusted, dnsb_preview: true) { super }
  end

  def save_facts_from_request(facts, request)
    super unless preview?
  end

  private

  def preview?
    Puppet.lookup(:dnsb_preview) { false }
  end

  def node_from_request(facts, request)
    node = super
    node.environment = request.environment if preview? && request.options[:overrule_classifier]
    node
  end
end
