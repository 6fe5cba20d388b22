"""Unbound, in all three roles."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from dnsb.core.model import Service
from dnsb.images.base import Placed
from dnsb.images.dns.config import tls, unbound
from dnsb.images.dns.config.dialect import Dialect
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.merge import MergedConfig
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.unbound_parser import UnboundSyntax
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import ETC, ServerView
from dnsb.images.dns.options import OPTIONS
from dnsb.images.dns.servers.base import AUTHORITATIVE, RESOLVING, DnsServer
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE
from dnsb.interfaces.proposal import Existing, Proposal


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
    options = {**OPTIONS, "tls": tls.SCHEMA}
    dialect = Dialect(
        opening=r"[a-z][a-z0-9-]*:",
        syntax=UnboundSyntax(),
        folders=("/etc/unbound", "/var/lib/unbound", "/usr/local/var/unbound"),
        program="unbound",
        mains=("/etc/unbound/unbound.conf",),
        blocks={
            "remote-control": ("remote-control: ", "", ""),
            **{
                f"{kind}-zone": (f"{kind}-zone: NAME ", "", 'name: "{}"')
                for kind in ("forward", "stub", "auth")
            },
        },
        include='include: "{}"\n',
    )
    recognises = ("a copy of /etc/unbound",)

    def stock(self, service: Service) -> Mapping[str, str]:
        # The first is Debian's way to ask for validation, which then starts from the lab's root.
        anchor = 'server: auto-trust-anchor-file: "/var/lib/unbound/root.key"\n'
        folder = "/etc/unbound/unbound.conf.d"
        return {
            f"{folder}/root-auto-trust-anchor-file.conf": anchor,
            f"{folder}/remote-control.conf": "",
        }

    def encrypts(self, service: Service) -> Collection[str]:
        # dnsb compiles it without the library for HTTP/2.
        is_compiled = service.image.generated and service.image.version not in self.releases
        return ("dot",) if is_compiled else ("dot", "doh")

    def fit(
        self, view: ServerView, user_config: UserConfig, parts: Fragments, start: StartScript
    ) -> MergedConfig:
        return unbound.UnboundConfig(user_config, parts, start).fit(view)

    def values(self, view: ServerView, placed: Placed) -> dict[str, Any]:
        return {"everywhere": ["::0" if address == "::" else address for address in view.everywhere]}

    def propose(self, existing: Existing) -> Proposal | None:
        from dnsb.images.dns import propose

        return propose.propose(existing, self.name)


SOFTWARE = Unbound()
