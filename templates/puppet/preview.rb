require 'puppet/indirector/catalog/compiler'
require '/etc/dnsb/puppet/compile_log'

# An environment that is kept would hide the next edit, whatever environment.conf or puppet.conf asks for.
always_expired = Module.new { define_method(:expired?) { |_now| true } }
[Puppet::Environments::Cached::Entry, Puppet::Environments::Cached::MRUEntry].each { |kind| kind.prepend(always_expired) }

# Puppet's own compiler. A request with dnsb's admin certificate is a preview, and so is an agent's with dnsb's job.
class Puppet::Resource::Catalog::Preview < Puppet::Resource::Catalog::Compiler
  desc 'Adds what the compiler logged to each catalog. Of a preview it stores nothing.'

  def find(request)
    key = request.options[:dnsb_lookup]&.delete_prefix('=') if request.node == 'dnsb-admin'
    CompileLog.attach(request.key, key) { Puppet.override(context_of(request)) { super(request) } }
  end

  def filter(catalog)
    CompileLog.hand_on(catalog, super)
  end

  def save_facts_from_request(facts, request)
    super unless preview?
  end

  private

  def context_of(request)
    admin = request.node == 'dnsb-admin'
    return {} unless admin || request.options[:job_uuid] == 'dnsb-preview'

    # The cache is PuppetDB, which would publish the preview's exported resources.
    request.ignore_cache_save = true
    return { dnsb_preview: true } unless admin

    # $trusted comes from the caller's certificate, and Hiera often looks up by it.
    extensions = Puppet::Util::Json.load(request.options[:trusted_extensions] || '{}')
    trusted = Puppet::Context::TrustedInformation.new('remote', request.key, extensions)
    { trusted_information: trusted, dnsb_preview: true }
  end

  def preview?
    Puppet.lookup(:dnsb_preview) { false }
  end

  def node_from_request(facts, request)
    node = super
    node.environment = request.environment if request.node == 'dnsb-admin' && request.options[:overrule_classifier]
    digest = request.options[:job_uuid].to_s[/\Adnsb-manifest-(\h+)\z/, 1] or return node

    # dnsb has put the file there, to take the place of all that the node gets.
    node.environment = node.environment.override_with(manifest: "/dev/shm/.dnsb-manifest-#{digest}.pp")
    node.classes = []
    # Else Puppet takes the agent to be in another environment, and sends it an empty catalog.
    request.environment = node.environment if request.environment.name == node.environment.name
    node
  end
end
