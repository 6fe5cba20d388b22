"""Unbound, in all three roles."""

from __future__ import annotations

from dnsb.images.dns_server import AUTHORITATIVE, RESOLVING, DnsServer
from dnsb.images.dns_view import ETC


class Unbound(DnsServer):
    name = "unbound"
    releases = {"1.17": "debian:12", "1.26": "debian:13"}
    source_url = "https://nlnetlabs.nl/downloads/unbound/unbound-{version}.tar.gz"
    registry_pattern = r"(.*[/_-])?unbound([_-].*)?"
    rules = AUTHORITATIVE | RESOLVING
    transfers = False
    # It renames every record of the wildcard to the name asked for, the NSEC record too.
    spoils_wildcard_nsec = True
    config = "unbound/unbound.conf"
    command = ("unbound", "-d", "-c", f"{ETC}/{config}")
    # A reload also drops all that is cached: answers, keys, and which servers were down.
    reload_command = flush_command = f"unbound-control -q -c {ETC}/{config} reload"
    hints_file = True


SOFTWARE = Unbound()
