"""Knot Resolver 5."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Service
from dnsb.images.base import Placed
from dnsb.images.dns.config import tls
from dnsb.images.dns.config.dialect import Dialect, Syntax
from dnsb.images.dns.config.view import ETC, ServerView
from dnsb.images.dns.options import OPTIONS
from dnsb.images.dns.servers.base import RESOLVING, DnsServer
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE

if TYPE_CHECKING:
    from dnsb.context import Context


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
    options = {**OPTIONS, "tls": tls.SCHEMA}
    dialect = Dialect(
        r"(?:local|function|if|for)\b|[\w.:]+\s*\(|(?:modules|\w+\.[\w.]+)\s*=",
        syntax=Syntax(r"--\[\[.*?\]\]|--[^\n]*"),
        folders=("/etc/knot-resolver",),
        program="kresd",
        listening=r"net\.listen\(",
    )

    def mains(self, context: Context) -> Sequence[str]:
        # Without `compat`, a file at DNSB's path is added to the generated config.
        return [*super().mains(context), *[f"{ETC}/kresd.conf"] * context.lab.like_dnsb]

    def encrypts(self, service: Service) -> Collection[str]:
        return ("dot", "doh")

    def values(self, view: ServerView, placed: Placed) -> dict[str, Any]:
        # Only FORWARD validates, and it needs a resolver at the other end.
        routes = [(zone, bool(view.anchors) and zone.name not in view.insecure) for zone in view.forwards]
        routes += [(zone, False) for zone in view.stubs]
        routes.sort(key=lambda route: -len(route[0].name.rstrip(".")))
        return {"routes": routes, "addresses": view.everywhere[::-1]}


SOFTWARE = KnotResolver()
