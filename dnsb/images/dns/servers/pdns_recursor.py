"""The PowerDNS Recursor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Service
from dnsb.images.base import Placed
from dnsb.images.dns.conf.dialect import Dialect
from dnsb.images.dns.conf.fit import Fit, appended, leads_to_lab
from dnsb.images.dns.conf.fragments import Fragments
from dnsb.images.dns.conf.own import Own
from dnsb.images.dns.conf.start import Start
from dnsb.images.dns.server import RESOLVING, DnsServer, inlined
from dnsb.images.dns.view import ETC, View
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE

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
    dialect = Dialect(
        r"[a-z][a-z0-9-]*\s*\+?=",
        folders=("/etc/powerdns",),
        program="pdns_recursor",
        listening="local-address=",
    )

    def mains(self, context: Context) -> Sequence[str]:
        # Without `compat`, a file at DNSB's path is added to the generated config.
        return [*super().mains(context), *[f"{ETC}/recursor.conf"] * context.lab.like_dnsb]

    def command_of(self, service: Service) -> Sequence[str]:
        # Someone else's image lacks the script.
        inline = () if service.image.generated else ("sh", "-c", self.template("image/run-recursor"))
        return (*inline, *self.command)

    def fit(self, view: View, own: Own, parts: Fragments, start: Start) -> Fit:
        for at, path in own.lines("hint-file *=") if view.hints else ():
            if leads_to_lab(own, view, path, at):
                view = view._replace(hints=[])
            else:
                own.replace(at)
        # The real root's key would make all of the lab bogus. A Lua file with anchors of its own decides.
        scripts = own.lines("lua-config-file *=")
        has_anchors = any("addTA" in own.text(path) for _, path in scripts)
        trusts = not has_anchors and bool(view.anchors or (view.hints and (own.main or scripts)))
        for at, _ in scripts if trusts else ():
            own.replace(at)
        fit = appended(own, view)
        own_lua = [path for _, path in scripts[-1:] if path and path != f"{ETC}/pdns/trust.lua"]
        return fit._replace(values={**fit.values, "trusts": trusts, "own_lua": own_lua})

    def values(self, view: View, placed: Placed) -> dict[str, Any]:
        return {"own_settings": inlined([*view.section_includes, *view.includes], placed, view.service)}

    def more_files(self, values: Mapping[str, Any]) -> Mapping[str, str]:
        return {"pdns/trust.lua": self.template("trust.lua.j2", **values)} if values["trusts"] else {}


SOFTWARE = PdnsRecursor()
