"""The PowerDNS Recursor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dnsb.core.model import Service
from dnsb.images.base import Placed
from dnsb.images.distro import BOOKWORM, TRIXIE
from dnsb.images.dns.server import RESOLVING, DnsServer, inlined
from dnsb.images.dns.view import ETC, View


class PdnsRecursor(DnsServer):
    name = "pdns_recursor"
    releases = {"4.8": BOOKWORM, "5.2": TRIXIE, "5.4": TRIXIE}
    source_url = "https://downloads.powerdns.com/releases/pdns-recursor-{version}.tar.bz2"
    registry_pattern = r"\b(pdns|powerdns)[_-]?recursor(?![a-z])"
    rules = RESOLVING
    config = "pdns/recursor.conf"
    command = ("run-recursor", f"--config-dir={ETC}/pdns")
    flush_command = "rec_control --socket-dir=/tmp wipe-cache '.$'"
    hints_file = True

    def command_of(self, service: Service) -> Sequence[str]:
        # Someone else's image lacks the script.
        inline = () if service.image.generated else ("sh", "-c", self.template("image/run-recursor"))
        return (*inline, *self.command)

    def values(self, view: View, placed: Placed) -> dict[str, Any]:
        return {"own_settings": inlined([*view.section_includes, *view.includes], placed, view.service)}

    def more_files(self, values: Mapping[str, Any]) -> Mapping[str, str]:
        return {"pdns/trust.lua": self.template("trust.lua.j2", **values)} if values["anchors"] else {}


SOFTWARE = PdnsRecursor()
