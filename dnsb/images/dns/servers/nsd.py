"""NSD, an authoritative server."""

from __future__ import annotations

from collections.abc import Collection

from dnsb.core.model import Service
from dnsb.images.dns.config import tls, tsig
from dnsb.images.dns.config.dialect import Dialect
from dnsb.images.dns.config.view import ETC
from dnsb.images.dns.options import OPTIONS
from dnsb.images.dns.servers.base import AUTHORITATIVE, DnsServer
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE


class Nsd(DnsServer):
    name = "nsd"
    releases = {"4.6": BOOKWORM, "4.12": TRIXIE}
    registry_pattern = r"(.*[/_-])?nsd([_-].*)?"
    rules = AUTHORITATIVE
    title = "NSD"
    refuses = frozenset({"two DNAMEs", "below a DNAME", "long timer"})
    series_refuses = {"4.12": ("undefined data", "extreme data", "rare data")}
    config = "nsd/nsd.conf"
    command = ("nsd", "-d", "-c", f"{ETC}/{config}")
    reload_command = f"nsd-control -c {ETC}/{config} reload"
    options = {**OPTIONS, "tsig": tsig.SCHEMA, "tls": tls.SCHEMA}
    dialect = Dialect(
        r"[a-z][a-z0-9-]*:",
        folders=("/etc/nsd",),
        program="nsd",
        listening="ip-address:|interface:",
        declaration=r"\bzone:\s*(?:#.*\s*)*name:",
    )

    def encrypts(self, service: Service) -> Collection[str]:
        return ("dot",)


SOFTWARE = Nsd()
