"""Knot DNS, an authoritative server."""

from __future__ import annotations

from collections.abc import Collection
from textwrap import dedent
from typing import Any

from dnsb.core.model import Service
from dnsb.images import old_base_images
from dnsb.images.base import Placed
from dnsb.images.dns.config import knot, tls, tsig, updates
from dnsb.images.dns.config.dialect import Dialect
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.knot_parser import KnotSyntax
from dnsb.images.dns.config.merge import MergedConfig
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import ETC, ServerView
from dnsb.images.dns.options import OPTIONS
from dnsb.images.dns.servers.base import AUTHORITATIVE, DnsServer, inlined
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE
from dnsb.interfaces.proposal import Existing, Proposal


class Knot(DnsServer):
    name = "knot"
    releases = {"3.2": BOOKWORM, "3.4": TRIXIE}
    registry_pattern = r"(.*[/_-])?knot([_-]?dns)?"
    rules = AUTHORITATIVE
    title = "Knot"
    refuses = frozenset({"two DNAMEs", "below a DNAME", "DNAME at a cut", "undefined data"})
    config = "knot/knot.conf"
    command = ("knotd", "-c", f"{ETC}/{config}")
    reload_command = "knotc -s /tmp/knot.sock zone-reload"
    options = {**OPTIONS, "tsig": tsig.SCHEMA, "updates": updates.SCHEMA, "tls": tls.SCHEMA}
    dialect = Dialect(
        r"[a-z][a-z0-9-]*:",
        syntax=KnotSyntax(),
        folders=("/etc/knot",),
        mains=("/etc/knot/knot.conf",),
        program="knotd",
        include='include: "{}"\n',
    )
    recognises = ("a copy of /etc/knot",)

    def encrypts(self, service: Service) -> Collection[str]:
        return ("dot",) if old_base_images.release(service.image.version or "3.4") >= (3, 4) else ()

    def fit(
        self, view: ServerView, user_config: UserConfig, parts: Fragments, start: StartScript
    ) -> MergedConfig:
        return knot.fit(view, user_config, parts, start)

    def propose(self, existing: Existing) -> Proposal | None:
        from dnsb.images.dns import propose

        return propose.propose(existing, self.name)

    def values(self, view: ServerView, placed: Placed) -> dict[str, Any]:
        lists = [zone.secondaries for zone in view.zones] + [copy.secondaries for copy in view.copies]
        peers = {(address, view.asks.transfers) for addresses in lists for address in addresses}
        peers |= {(address, copy.keys.get(address, "")) for copy in view.copies for address in copy.primaries}
        fetchers = [zone.fetchers for zone in view.zones] + [copy.fetchers for copy in view.copies]
        others = {("transfer", one, view.asks.transfers) for addresses in fetchers for one in addresses}
        others |= {("notify", one, copy.keys.get(one, "")) for copy in view.copies for one in copy.notifiers}
        return {
            "peers": sorted(peers),
            # What the peers may do from their other addresses.
            "others": sorted(others),
            # Knot's `include` works only between sections.
            "own_settings": dedent(inlined(view.section_includes, placed, view.service)),
        }


SOFTWARE = Knot()
