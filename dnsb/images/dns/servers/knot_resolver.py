"""Knot Resolver 5."""

from __future__ import annotations

from typing import Any

from dnsb.images.base import Placed
from dnsb.images.distro import BOOKWORM, TRIXIE
from dnsb.images.dns.server import RESOLVING, DnsServer
from dnsb.images.dns.view import ETC, View


class KnotResolver(DnsServer):
    name = "knot_resolver"
    releases = {"5.6": BOOKWORM, "5.7": TRIXIE}
    registry_pattern = r"\b(knot[_-]?resolver|kresd)(?![a-z])"
    rules = RESOLVING
    config = "knot-resolver/kresd.conf"
    command = ("kresd", "-n", "-c", f"{ETC}/{config}", "/tmp")
    flush_command = "echo 'cache.clear()' | socat - UNIX-CONNECT:/tmp/kresd.sock"
    probe_query = "localhost A"
    hints_file = True

    def values(self, view: View, placed: Placed) -> dict[str, Any]:
        # Only FORWARD validates, and it needs a resolver at the other end.
        routes = [(zone, bool(view.anchors) and zone.name not in view.insecure) for zone in view.forwards]
        routes += [(zone, False) for zone in view.stubs]
        return {"routes": sorted(routes, key=lambda route: -len(route[0].name.rstrip(".")))}


SOFTWARE = KnotResolver()
