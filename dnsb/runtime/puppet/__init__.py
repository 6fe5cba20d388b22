"""Asks a lab's Puppet servers for catalogs and facts, and runs its agents."""

from dnsb.runtime.puppet.agent import PuppetAgent

AGENT = PuppetAgent()
