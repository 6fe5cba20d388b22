"""The PowerDNS Recursor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Service
from dnsb.images.base import Placed
from dnsb.images.distro import BOOKWORM, TRIXIE
from dnsb.images.dns.conf.own import Dialect
from dnsb.images.dns.server import RESOLVING, DnsServer, inlined
from dnsb.images.dns.view import ETC, View

if TYPE_CHECKING:
    from dnsb.context import Context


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
    dialect = Dialect(r"[a-z][a-z0-9-]*\s*\+?=", folders=("/etc/powerdns",), program="pdns_recursor")

    def mains(self, context: Context) -> Sequence[str]:
        # Without `compat`, a file at DNSB's path is added to the generated config.
        return [*super().mains(context), *[f"{ETC}/recursor.conf"] * context.lab.like_dnsb]

    def command_of(self, service: Service) -> Sequence[str]:
        # Someone else's image lacks the script.
        inline = () if service.image.generated else ("sh", "-c", self.template("image/run-recursor"))
        return (*inline, *self.command)

    def values(self, view: View, placed: Placed) -> dict[str, Any]:
        return {"own_settings": inlined([*view.section_includes, *view.includes], placed, view.service)}

    def more_files(self, values: Mapping[str, Any]) -> Mapping[str, str]:
        # The user's config may validate, and the real root's key would make all of the lab bogus.
        is_needed = values["anchors"] or (values["base"] and values["hints"])
        return {"pdns/trust.lua": self.template("trust.lua.j2", **values)} if is_needed else {}


SOFTWARE = PdnsRecursor()
