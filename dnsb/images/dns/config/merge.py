"""How the lab's rules are fitted to the user's config, where all servers are alike."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from dnsb.core.container import ServedZone
from dnsb.core.problems import error
from dnsb.images.dns.config import listening
from dnsb.images.dns.config.user_config import Span, TextSpan, UserConfig
from dnsb.images.dns.config.view import Primary, ServerView
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.zones import zonefile

# The real root zone's keys of 2010, 2017 and 2024, as DNSKEY and as DS records.
REAL_ROOT_KEY = re.compile(r"AwEAAagAIKlVZrpC|AwEAAaz/tAm8yTn4|AwEAAa96jeuknZla|\b(?:19036|20326|38696) 8 2 ")
_IPV4 = re.compile(r"\d+(?:\.\d+){3}")
# Reasons for a change that several servers share.
OWN_ROOT = "the lab has its own root"
NO_ADDRESS = "the container does not have this address"
RULE_WINS = "a rule of the lab takes its place"
FULL_PATH = "the server starts in another folder"


class MergedConfig(NamedTuple):
    """`view` has what is left for the templates to declare, and `values` is what they see besides."""

    view: ServerView
    values: Mapping[str, Any] = {}
    # The lab's zones that the user's config declares itself, with dnsb's files.
    declared: list[Primary] = []
    # Whether dnsb's commands can reach the server, and whether it surely answers 127.0.0.1.
    controlled: bool = True
    answers: bool = True
    # Whether the config makes it a resolver, whatever its role.
    recurses: bool = False
    # The zones that the user's config declares, and its views, in each of which the lab's zones are too.
    zones: Sequence[ServedZone] = ()
    views: Sequence[str] = ()
    # Whether it may declare more, in a file that dnsb cannot read.
    hides_zones: bool = False
    # The user's settings that say what the server refuses in a zone file.
    zone_checks: Sequence[str] = ()

    def all_zones(self, generated: Collection[str]) -> list[ServedZone]:
        """`generated` names the zones whose serial is dnsb's."""
        view = self.view
        ours = [
            *(ServedZone(dotted(zone.name), "primary", zone.file) for zone in view.zones),
            *(ServedZone(dotted(zone.name), "secondary") for zone in view.copies),
            *(ServedZone(dotted(zone.name), "forward") for zone in view.forwards),
            *(ServedZone(dotted(zone.name), "stub") for zone in view.stubs),
        ]
        taken = {(zone.name, zone.view) for zone in self.zones}
        placed = (zone._replace(view=name) for name in self.views or [""] for zone in ours)
        every = [*self.zones, *(zone for zone in placed if (zone.name, zone.view) not in taken)]
        raised = {zone.file for zone in (*view.zones, *self.declared) if dotted(zone.name) in generated}
        return [zone._replace(own_serial=False) if zone.file in raised else zone for zone in every]


def zone_key(name: str) -> str:
    return name.lower().rstrip(".") or "."


def dotted(name: str) -> str:
    """A zone's name as `ServedZone` has it."""
    return f"{name.lower().rstrip('.')}."


def warn_if_empty(user_config: UserConfig, file: str, at: Span) -> None:
    """`file` is that of a primary zone."""
    if any(
        zonefile.is_empty(user_config.text(path))
        for path in user_config.find(file, at.path)
        if user_config.has(path)
    ):
        user_config.warn(f"the zone file '{file}' is empty, so the zone will not load", at)


def cede_zone(user_config: UserConfig, zone: Primary, file: str, at: Span) -> bool:
    """The config declares a zone that the rules have too, and wins. Returns whether it uses dnsb's file."""
    uses_ours = posixpath.basename(zone.file) == posixpath.basename(file) and not user_config.find(
        file, at.path
    )
    if zone.open:
        hint = "allow updates here, and take the zone out of the service's 'updates'"
        raise error(
            f"'updates' cannot open '{zone.name}', which this config declares",
            user_config.pos(at.path, at.start),
            hint,
        )
    # A rule for the config's own file only tells the lab of the zone.
    if not uses_ours and not (
        file and posixpath.basename(file) in (dns_options(user_config.service).behavior or "")
    ):
        message = f"this config declares the zone '{zone.name}', so the lab's records for it are not served"
        user_config.warn(message, at, f"remove the zone here, or give it the file {zone.file}")
    return uses_ours


def leads_to_lab(user_config: UserConfig, view: ServerView, hints: str, at: Span) -> bool:
    """Whether the root hints that a config names are to be kept. A `hint` rule replaces any."""
    files = user_config.find(hints, at.path)
    if view.hinted:
        return False
    services = user_config.context.lab.services.values()
    addresses = {address for service in services for address in (service.ip, *service.addresses)}
    words = {word for path in files for word in user_config.text(path).split()}
    # The real root's hints need no word.
    if files and words.isdisjoint(addresses) and "198.41.0.4" not in words:
        user_config.warn("these root hints lead to no service of the lab, so they are replaced", at)
    return not words.isdisjoint(addresses)


def appended(user_config: UserConfig, view: ServerView) -> MergedConfig:
    """For a server whose config dnsb only adds to."""
    declaration = user_config.dialect.declaration
    declared_zones: dict[str, tuple[TextSpan, str]] = {}
    for path in user_config.configs if declaration else ():
        for match in re.finditer(
            rf"""(?m)^[^#\n]*?(?:{declaration})\s*["']?([^\s"']+)""", user_config.text(path)
        ):
            file = re.search(r"""file:?\s*["']?([^\s"';]+)""", user_config.text(path)[match.end() :])
            declared_zones[zone_key(match[1])] = TextSpan(path, match.start(1)), file[1] if file else ""
    declared = [
        zone
        for zone in view.zones
        if zone.name in declared_zones
        and cede_zone(user_config, zone, declared_zones[zone.name][1], declared_zones[zone.name][0])
    ]
    for copy in view.copies:
        if copy.name in declared_zones:
            user_config.warn(
                f"this config declares '{copy.name}', so its 'secondary' rule has no effect",
                declared_zones[copy.name][0],
            )
    view = view._replace(
        zones=[zone for zone in view.zones if zone.name not in declared_zones],
        copies=[copy for copy in view.copies if copy.name not in declared_zones],
    )
    base = bool(user_config.main)
    values = {"base": base, "says": user_config.says, "listens": _listens(user_config)}
    return MergedConfig(view, values, declared, view.recursive or not base, not base)


def _listens(user_config: UserConfig) -> bool:
    """Whether the config's places to listen stay. Off subnets, they go unless one is the service's."""
    lines = user_config.lines(user_config.dialect.listening) if user_config.dialect.listening else []
    plain = [(at, _IPV4.findall(rest)) for at, rest in lines if _is_for_port_53(rest)]
    service = user_config.service
    if plain and listening.is_as_written(service):
        for at, addresses in plain:
            for address in addresses:
                listening.warn_if_foreign(user_config, address, at)
        if all({"0.0.0.0", *service.addresses}.isdisjoint(addresses) for _, addresses in plain):
            listening.warn_of_no_listener(user_config, plain[0][0])
        return True
    if any({"0.0.0.0", service.rip} & set(addresses) for _, addresses in plain):
        return True
    for at, addresses in plain:
        user_config.replace(at, why=NO_ADDRESS)
        if foreign := [address for address in addresses if not address.startswith("127.")]:
            user_config.warn(f"the container does not have the address {foreign[0]}, so this is left out", at)
    return False


def _is_for_port_53(addresses: str) -> bool:
    ports = re.findall(r"""(?:@|['"], *|\.\d+:)(\d+)""", addresses)
    return bool(_IPV4.search(addresses) or "::" in addresses) and (not ports or "53" in ports)
