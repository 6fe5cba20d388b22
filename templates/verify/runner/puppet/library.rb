# Stands in for `require 'puppet'`. Helpers often load it, and then use little or none of it.

require_relative 'node'

module Puppet
  module Lacking
    def const_missing(name) = Dnsb.lack!("dnsb runs specs without Puppet's library, so it lacks #{self}::#{name}")
    def method_missing(name, *) = Dnsb.lack!("dnsb runs specs without Puppet's library, so it lacks #{self}.#{name}")
    def respond_to_missing?(*) = false
  end
  extend Lacking

  def self.version = @version ||= Dnsb::PuppetNode.run('puppet --version').stdout.strip
end
