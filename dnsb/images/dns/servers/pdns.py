"""The PowerDNS authoritative server, which reads zone files through its BIND backend."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dnsb.core.container import ServedZone
from dnsb.core.model import Service
from dnsb.core.problems import error
from dnsb.images.base import Placed
from dnsb.images.dns.config import tsig
from dnsb.images.dns.config.bind_parser import BindSyntax, named, statements
from dnsb.images.dns.config.dialect import Dialect
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.merge import MergedConfig, appended, dotted
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import ETC, ServerView
from dnsb.images.dns.options import OPTIONS, dns_options
from dnsb.images.dns.servers.base import AUTHORITATIVE, DnsServer, inlined
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE

_CONTROL = f"pdns_control --config-dir={ETC}/pdns"
_ZONES = f"{ETC}/pdns/zones"


def _listed_zones(user_config: UserConfig, path: str) -> Iterator[ServedZone]:
    """The user's list of zones is in BIND's syntax."""
    text = user_config.text(path)
    directory = next(iter(BindSyntax().directories(text)), "/")
    for zone in named(statements(text), "zone"):
        kind, file = zone.child("type"), zone.child("file")
        if kind and kind.value in ("slave", "secondary"):
            yield ServedZone(dotted(zone.value), "secondary")
        elif file:
            yield ServedZone(dotted(zone.value), "primary", posixpath.join(directory, file.value), directory)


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
    options = {**OPTIONS, "tsig": tsig.SCHEMA}
    dialect = Dialect(
        r"[a-z][a-z0-9-]*\s*\+?=",
        folders=("/etc/powerdns",),
        program="pdns_server",
        listening="local-address=",
        declaration=r"\bzone(?=\s)",
    )

    def stock(self, service: Service) -> Mapping[str, str]:
        return {"/etc/powerdns/pdns.d/bind.conf": "launch+=bind\n"}

    def fit(
        self, view: ServerView, user_config: UserConfig, parts: Fragments, start: StartScript
    ) -> MergedConfig:
        for copy in view.copies:
            if len({copy.keys.get(address) for address in copy.primaries}) > 1:
                message = (
                    f"the primaries of '{copy.name}' ask for different keys, and PowerDNS has one for a zone"
                )
                raise error(message, dns_options(view.service).behavior, "give them the same 'tsig'")
        fit = appended(user_config, view)
        # It reads one list of zones, so the lab's list includes the user's.
        lists = user_config.lines("bind-config *=")
        for at, _ in lists:
            user_config.replace(at, why="the lab's list of zones includes this one")
        own_list = [path for _, path in lists[-1:] if path != _ZONES]
        code = "\n".join(map(user_config.code, user_config.configs))
        launched = re.findall(r"(?m)^\s*launch\s*(\+?)=(.*)", code)
        has_bind = any("bind" in re.split(r"[,\s]+", names) for _, names in launched)
        is_replaced = any(not plus for plus, _ in launched)
        launch = (
            "" if has_bind else "launch+=bind" if is_replaced else "launch=bind" if user_config.main else ""
        )
        return fit._replace(
            values={**fit.values, "own_list": own_list, "launch": launch, "has_bind": has_bind},
            zones=[zone for path in own_list for zone in _listed_zones(user_config, path)],
        )

    def values(self, view: ServerView, placed: Placed) -> dict[str, Any]:
        return {
            "own_settings": inlined([*view.section_includes, *view.includes], placed, view.service),
            "unusual": bool(view.copies) or any("\\" in zone.text for zone in view.zones),
        }

    def more_files(self, values: Mapping[str, Any]) -> Mapping[str, str]:
        return {f"pdns/{name}": self.template(f"{name}.j2", **values) for name in ("zones", "start.sh")}


SOFTWARE = Pdns()
