"""NSD, an authoritative server."""

from __future__ import annotations

from collections.abc import Collection

from dnsb.core.model import Service
from dnsb.images.dns.config import nsd, tls, tsig
from dnsb.images.dns.config.dialect import Dialect
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.merge import MergedConfig
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.unbound_parser import UnboundSyntax
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import ETC, ServerView
from dnsb.images.dns.options import OPTIONS
from dnsb.images.dns.servers.base import AUTHORITATIVE, DnsServer
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE
from dnsb.interfaces.proposal import Existing, Proposal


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
        syntax=UnboundSyntax(),
        folders=("/etc/nsd",),
        mains=("/etc/nsd/nsd.conf",),
        program="nsd",
        include='include: "{}"\n',
    )
    recognises = ("a copy of /etc/nsd",)

    def encrypts(self, service: Service) -> Collection[str]:
        return ("dot",)

    def fit(
        self, view: ServerView, user_config: UserConfig, parts: Fragments, start: StartScript
    ) -> MergedConfig:
        return nsd.fit(view, user_config, parts, start)

    def propose(self, existing: Existing) -> Proposal | None:
        from dnsb.images.dns import propose

        return propose.propose(existing, self.name)


SOFTWARE = Nsd()
