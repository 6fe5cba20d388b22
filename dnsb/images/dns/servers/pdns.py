"""The PowerDNS authoritative server, which reads zone files through its BIND backend."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dnsb.images.base import Placed
from dnsb.images.distro import BOOKWORM, TRIXIE
from dnsb.images.dns.server import AUTHORITATIVE, DnsServer, inlined
from dnsb.images.dns.view import ETC, View

_CONTROL = f"pdns_control --config-dir={ETC}/pdns"


class Pdns(DnsServer):
    name = "pdns"
    releases = {"4.7": BOOKWORM, "4.9": TRIXIE}
    registry_pattern = r"\b(pdns|powerdns)[_-]?auth(oritative)?(?![a-z])"
    rules = AUTHORITATIVE
    title = "PowerDNS"
    refuses = frozenset({"undefined data", "extreme data"})
    config = "pdns/pdns.conf"
    command = ("sh", f"{ETC}/pdns/start.sh")
    reload_command = f"{_CONTROL} bind-reload-now $({_CONTROL} list-zones master | sed '$d')"

    def values(self, view: View, placed: Placed) -> dict[str, Any]:
        return {
            "own_settings": inlined([*view.section_includes, *view.includes], placed, view.service),
            "unusual": bool(view.copies) or any("\\" in zone.text for zone in view.zones),
        }

    def more_files(self, values: Mapping[str, Any]) -> Mapping[str, str]:
        return {f"pdns/{name}": self.template(f"{name}.j2", **values) for name in ("zones", "start.sh")}


SOFTWARE = Pdns()
