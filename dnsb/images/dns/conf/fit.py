"""How the lab's rules are fitted to the user's config, where all servers are alike."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from dnsb.core.problems import error
from dnsb.images.dns.conf.own import At, Own, Span
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.view import Primary, View

# The real root zone's keys of 2010, 2017 and 2024, as DNSKEY and as DS records.
REAL_ROOT_KEY = re.compile(r"AwEAAagAIKlVZrpC|AwEAAaz/tAm8yTn4|AwEAAa96jeuknZla|\b(?:19036|20326|38696) 8 2 ")
_IPV4 = re.compile(r"\d+(?:\.\d+){3}")


class Fit(NamedTuple):
    """`view` has what is left for the templates to declare, and `values` is what they see besides."""

    view: View
    values: Mapping[str, Any] = {}
    # The lab's zones that the user's config declares itself, with dnsb's files.
    declared: list[Primary] = []
    # Whether dnsb's commands can reach the server, and whether it surely answers 127.0.0.1.
    controlled: bool = True
    answers: bool = True
    # Whether the config makes it a resolver, whatever its role.
    recurses: bool = False


def zone_key(name: str) -> str:
    return name.lower().rstrip(".") or "."


def yield_zone(own: Own, zone: Primary, file: str, at: Span) -> bool:
    """The config declares a zone that the rules have too, and wins. Returns whether it uses dnsb's file."""
    uses_ours = posixpath.basename(zone.file) == posixpath.basename(file) and not own.find(file, at.path)
    if zone.open:
        hint = "allow updates here, and take the zone out of the service's 'updates'"
        raise error(
            f"'updates' cannot open '{zone.name}', which this config declares",
            own.pos(at.path, at.start),
            hint,
        )
    # A rule for the config's own file only tells the lab of the zone.
    if not uses_ours and not (file and posixpath.basename(file) in (dns_options(own.service).behavior or "")):
        message = f"this config declares the zone '{zone.name}', so the lab's records for it are not served"
        own.warn(message, at, f"remove the zone here, or give it the file {zone.file}")
    return uses_ours


def leads_to_lab(own: Own, view: View, hints: str, at: Span) -> bool:
    """Whether the root hints that a config names are to be kept. A `hint` rule replaces any."""
    files = own.find(hints, at.path)
    if view.hinted:
        return False
    services = own.context.lab.services.values()
    addresses = {address for one in services for address in (one.ip, one.rip, one.ip6)}
    words = {word for path in files for word in own.text(path).split()}
    # The real root's hints need no word.
    if files and words.isdisjoint(addresses) and "198.41.0.4" not in words:
        own.warn("these root hints lead to no service of the lab, so they are replaced", at)
    return not words.isdisjoint(addresses)


def appended(own: Own, view: View) -> Fit:
    """For a server whose config dnsb only adds to."""
    declaration = own.dialect.declaration
    found: dict[str, tuple[At, str]] = {}
    for path in own.configs if declaration else ():
        for match in re.finditer(rf"""(?m)^[^#\n]*?(?:{declaration})\s*["']?([^\s"']+)""", own.text(path)):
            file = re.search(r"""file:?\s*["']?([^\s"';]+)""", own.text(path)[match.end() :])
            found[zone_key(match[1])] = At(path, match.start(1)), file[1] if file else ""
    declared = [
        zone
        for zone in view.zones
        if zone.name in found and yield_zone(own, zone, found[zone.name][1], found[zone.name][0])
    ]
    for copy in view.copies:
        if copy.name in found:
            own.warn(
                f"this config declares '{copy.name}', so its 'secondary' rule has no effect",
                found[copy.name][0],
            )
    view = view._replace(
        zones=[zone for zone in view.zones if zone.name not in found],
        copies=[copy for copy in view.copies if copy.name not in found],
    )
    base = bool(own.main)
    values = {"base": base, "says": own.says, "listens": _listens(own)}
    return Fit(view, values, declared, view.recursive or not base, not base)


def _listens(own: Own) -> bool:
    """Whether the config listens on the service's address, port 53. If not, its addresses are left out."""
    lines = own.lines(own.dialect.listening) if own.dialect.listening else []
    plain = [(at, _IPV4.findall(rest)) for at, rest in lines if _is_for_port_53(rest)]
    if any({"0.0.0.0", own.service.rip} & set(addresses) for _, addresses in plain):
        return True
    for at, addresses in plain:
        own.replace(at)
        if foreign := [address for address in addresses if not address.startswith("127.")]:
            own.warn(f"the container does not have the address {foreign[0]}, so this is left out", at)
    return False


def _is_for_port_53(addresses: str) -> bool:
    ports = re.findall(r"""(?:@|['"], *|\.\d+:)(\d+)""", addresses)
    return bool(_IPV4.search(addresses) or "::" in addresses) and (not ports or "53" in ports)
