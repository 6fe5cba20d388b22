"""Knot DNS, an authoritative server."""

from __future__ import annotations

from textwrap import dedent
from typing import Any

from dnsb.images.base import Placed
from dnsb.images.distro import BOOKWORM, TRIXIE
from dnsb.images.dns.server import AUTHORITATIVE, DnsServer, inlined
from dnsb.images.dns.view import ETC, View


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

    def values(self, view: View, placed: Placed) -> dict[str, Any]:
        lists = [zone.secondaries for zone in view.zones] + [c.primaries + c.secondaries for c in view.copies]
        return {
            "peers": sorted({address for addresses in lists for address in addresses}),
            # Knot's `include` works only between sections.
            "own_settings": dedent(inlined(view.section_includes, placed, view.service)),
        }


SOFTWARE = Knot()
