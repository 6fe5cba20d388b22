"""The PowerDNS Recursor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Service
from dnsb.images.base import Placed
from dnsb.images.dns.config.dialect import Dialect
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.merge import OWN_ROOT, MergedConfig, appended, leads_to_lab
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import ETC, ServerView
from dnsb.images.dns.servers.base import RESOLVING, DnsServer, inlined
from dnsb.images.old_base_images import release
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

    def fit(
        self, view: ServerView, user_config: UserConfig, parts: Fragments, start: StartScript
    ) -> MergedConfig:
        for at, path in user_config.lines("hint-file *=") if view.hints else ():
            if leads_to_lab(user_config, view, path, at):
                view = view._replace(hints=[])
            else:
                user_config.replace(at, why=OWN_ROOT)
        # The real root's key would make all of the lab bogus. A Lua file with anchors of its own decides.
        scripts = user_config.lines("lua-config-file *=")
        has_anchors = any("addTA" in user_config.text(path) for _, path in scripts)
        trusts = not has_anchors and bool(view.anchors or (view.hints and (user_config.main or scripts)))
        for at, _ in scripts if trusts else ():
            user_config.replace(at, why="the lab's file of trust anchors runs this one")
        fit = appended(user_config, view)
        own_lua = [path for _, path in scripts[-1:] if path and path != f"{ETC}/pdns/trust.lua"]
        return fit._replace(values={**fit.values, "trusts": trusts, "own_lua": own_lua})

    def values(self, view: ServerView, placed: Placed) -> dict[str, Any]:
        image = view.service.image
        return {
            "own_settings": inlined([*view.section_includes, *view.includes], placed, view.service),
            # An earlier release would refuse the setting, and that of a registry's image is not known.
            "extended_errors": image.generated and release(image.version) >= (4, 5),
        }

    def more_files(self, values: Mapping[str, Any]) -> Mapping[str, str]:
        return {"pdns/trust.lua": self.template("trust.lua.j2", **values)} if values["trusts"] else {}


SOFTWARE = PdnsRecursor()
