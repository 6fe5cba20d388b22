"""BIND 9, in all three roles."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from dnsb.core import schema
from dnsb.core.model import Service
from dnsb.images import old_base_images
from dnsb.images.dns.config import bind, tls, tsig, updates
from dnsb.images.dns.config.bind_parser import BindSyntax
from dnsb.images.dns.config.dialect import Dialect
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.merge import MergedConfig
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import ETC, HOME, SECRETS, ServerView
from dnsb.images.dns.options import OPTIONS
from dnsb.images.dns.servers.base import AUTHORITATIVE, RESOLVING, ControlCommands, DnsServer
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE
from dnsb.interfaces.proposal import Existing, Proposal

_STOCK_OPTIONS = 'options { directory "/var/cache/bind"; dnssec-validation auto; };\n'
_STOCK_ZONES = """\
zone "localhost" { type master; file "/etc/bind/db.local"; };
zone "127.in-addr.arpa" { type master; file "/etc/bind/db.127"; };
zone "0.in-addr.arpa" { type master; file "/etc/bind/db.0"; };
zone "255.in-addr.arpa" { type master; file "/etc/bind/db.255"; };
"""
_OWN_CHANNEL = f"rndc -c {SECRETS}/local.key -y dnsb-local -s 127.0.0.1 -p 9953"


class _OptionsBlock(NamedTuple):
    """All that `options.j2` reads. A large lab has few different ones, so each is rendered once."""

    base: bool
    strict: bool
    given: frozenset[str]
    directory: str
    listen: tuple[str, ...]
    validation: str
    # The roles that get DNSB's own settings.
    dnsb_roles: tuple[str, ...]
    ipv6: bool
    recursive: bool
    unlimited: bool
    clients: tuple[str, ...]
    private: tuple[str, ...]
    insecure: tuple[str, ...]
    protocols: frozenset[str]
    section_includes: tuple[str, ...]
    live: bool

    @classmethod
    def of(cls, view: ServerView, values: Mapping[str, Any]) -> _OptionsBlock:
        return cls(
            values["base"],
            values["strict"],
            frozenset(values["given"]),
            values["directory"],
            tuple(values["listen"]),
            values["validation"],
            view.service.roles if view.like_dnsb else (),
            view.ipv6,
            view.recursive,
            values["unlimited"],
            tuple(view.clients),
            tuple(view.private),
            tuple(view.insecure),
            view.protocols,
            tuple(view.section_includes),
            any(zone.live for zone in view.zones),
        )


@lru_cache(maxsize=64)
def _options_block(options: _OptionsBlock) -> str:
    return SOFTWARE.template("options.j2", **options._asdict())


def _limits_records(service: Service) -> bool:
    """The limits, of 100 each, came with their options. An earlier release would refuse those."""
    release = old_base_images.release(service.image.version)
    return len(release) < 3 or release >= (9, 20) or (9, 18, 28) <= release < (9, 19)


class Bind(DnsServer):
    name = "bind"
    releases = {"9.18": BOOKWORM, "9.20": TRIXIE}
    source_url = "https://downloads.isc.org/isc/bind9/{version}/bind-{version}.tar.xz"
    registry_pattern = r"(.*[/_-])?bind9?([_-].*)?|\bnamed(?![a-z])"
    rules = AUTHORITATIVE | RESOLVING
    title = "BIND"
    refuses = frozenset(
        {"two DNAMEs", "server below a DNAME", "CDS without a key", "NSEC3 name", "MD and MF"}
    )
    series_refuses = {"9.20": ("undefined data",)}
    config = "named.conf"
    command = ("named", "-g", "-4", "-n", "1", "-u", "bind", "-c", f"{ETC}/named.conf")
    options = {
        **OPTIONS,
        "tsig": tsig.SCHEMA,
        "updates": updates.SCHEMA,
        "tls": tls.SCHEMA,
        "lab_access": schema.boolean("Lets all of the lab ask, whatever your options allow."),
    }
    dialect = Dialect(
        opening=r"(?:controls|logging|managed-keys|options|statistics-channels|trust-anchors|trusted-keys)\s*\{"
        r"|(?:acl|dlz|dnssec-policy|dyndb|http|key|key-store|masters|parental-agents|plugin|primaries"
        r'|remote-servers|server|tls|view|zone)[\s"]+[^\s;{=][^;{=]*\{|include\s*"',
        syntax=BindSyntax(),
        folders=(
            "/etc/bind",
            "/etc/named",
            "/var/named",
            "/var/cache/bind",
            "/var/lib/bind",
            "/usr/local/var/bind",
        ),
        program="named",
        mains=("/etc/bind/named.conf", "/etc/named.conf"),
        blocks={
            **{block: (f"{block} NAME {{ ", "\n};", '"{}"') for block in ("zone", "acl", "view", "key")},
            "server": ("server NAME { ", "\n};", "{}"),
            "controls": ("controls { ", "\n};", ""),
        },
        merged=("logging",),
        named=("zone", "acl", "view", "key"),
        user="bind",
        include='include "{}";\n',
    )
    hints_file = True
    recognises = ("a copy of /etc/bind", "a folder of zone files")

    def propose(self, existing: Existing) -> Proposal | None:
        from dnsb.images.dns import propose

        return propose.propose(existing, self.name)

    def command_of(self, service: Service) -> Sequence[str]:
        return [word for word in self.command if word != "-4" or not service.has_ipv6]

    def stock(self, service: Service) -> Mapping[str, str]:
        # The package's own would name the real root servers, and lack the lab's options.
        has_zones = service.image.version == "9.18"
        return {
            "/etc/bind/named.conf.options": _STOCK_OPTIONS,
            "/etc/bind/named.conf.local": "",
            "/etc/bind/named.conf.default-zones": _STOCK_ZONES if has_zones else "",
            "/etc/bind/named.conf.root-hints": "",
        }

    def encrypts(self, service: Service) -> Collection[str]:
        return ("dot", "doh") if old_base_images.release(service.image.version or "9.18") >= (9, 18) else ()

    def fit(
        self, view: ServerView, user_config: UserConfig, parts: Fragments, start: StartScript
    ) -> MergedConfig:
        if user_config.placed or view.extra_conf:
            merged = bind.BindConfig(user_config, parts, start).fit(view)
        else:
            merged = bind.without_user_config(view, start)
        values = {**merged.values, "unlimited": view.crowded and _limits_records(view.service)}
        options = _options_block(_OptionsBlock.of(merged.view, values))
        return merged._replace(values={**values, "options": options})

    def control_commands(self, service: Service, values: Mapping[str, Any]) -> ControlCommands:
        rndc = _OWN_CHANNEL if values["control"] else "rndc"
        command = ["-f" if word == "-g" and values["own_log"] else word for word in self.command_of(service)]
        return ControlCommands(command, f"{rndc} reload", f"{rndc} flush")

    def more_files(self, values: Mapping[str, Any]) -> Mapping[str, str]:
        """What goes into the user's own blocks."""
        files = {
            path: self.template("zones.j2", **values, scope=scope)
            for path, scope in values["scopes"].items()
            if path
        }
        if values["has_block"]:
            files[f"{HOME}/options.conf"] = values["options"]
        return {path.removeprefix(f"{ETC}/"): text for path, text in files.items()}


SOFTWARE = Bind()
