"""Unbound, in all three roles."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dnsb.core import lazy
from dnsb.images.distro import BOOKWORM, TRIXIE
from dnsb.images.dns.server import AUTHORITATIVE, RESOLVING, DnsServer
from dnsb.images.dns.view import ETC
from dnsb.interfaces.proposal import Existing, Proposal

if TYPE_CHECKING:
    from dnsb.images.dns import propose
else:
    propose = lazy.Module("dnsb.images.dns.propose")


class Unbound(DnsServer):
    name = "unbound"
    releases = {"1.17": BOOKWORM, "1.26": TRIXIE}
    source_url = "https://nlnetlabs.nl/downloads/unbound/unbound-{version}.tar.gz"
    registry_pattern = r"(.*[/_-])?unbound([_-].*)?"
    rules = AUTHORITATIVE | RESOLVING
    transfers = False
    # It renames every record of the wildcard to the name asked for, the NSEC record too.
    spoils_wildcard_nsec = True
    title = "Unbound"
    config = "unbound/unbound.conf"
    command = ("unbound", "-d", "-c", f"{ETC}/{config}")
    # A reload also drops all that is cached: answers, keys, and which servers were down.
    reload_command = flush_command = f"unbound-control -q -c {ETC}/{config} reload"
    hints_file = True
    recognises = ("a copy of /etc/unbound",)

    def propose(self, existing: Existing) -> Proposal | None:
        return propose.propose(existing, self.name)


SOFTWARE = Unbound()
