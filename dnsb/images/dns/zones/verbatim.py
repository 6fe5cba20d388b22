"""The rule `verbatim`: a zone file that its server gets byte for byte."""

from __future__ import annotations

import codecs
import re

from dnsb.context import Context
from dnsb.core.problems import LabError, Pos, Problems, Source
from dnsb.images.dns.zones import written, zonefile
from dnsb.images.dns.zones.names import plain
from dnsb.images.dns.zones.records import RecordMaker
from dnsb.images.dns.zones.rules import Rule
from dnsb.images.dns.zones.zone import Hierarchy, Zone

_REFUSED = "the server gets the file as it is, and may leave the zone out; Unbound exits"
_SIGNER = re.compile(r"\bRRSIG \w+ \w+ \d+ \w+ \d+ \d+ \d+ (\S+)", re.I)
_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def take(zone: Zone, rule: Rule, hierarchy: Hierarchy, context: Context) -> None:
    """Keeps the file's bytes, and as many of its records as can be read: for delegations and DS records."""
    at = rule.at(rule.words[0])
    zone.verbatim, zone.sound = b"", False
    path = context.inputs.locate(zonefile.unquoted(rule.words[0]), at)
    zone.written = written.gather(path, at, context.inputs)
    zone.verbatim = zone.written[0].data
    # The file may be broken on purpose, so its mistakes are not the lab's.
    mistakes = Problems()
    lenient = Context(context.lab, mistakes, context.inputs, context.state, context.now)
    maker = RecordMaker(hierarchy, lenient)
    try:
        source = zonefile.load(path, at, context)
        if zone.verbatim.startswith(_BOMS):
            mistakes.error("this file starts with a byte order mark", Pos(source, 1))
        software = context.lab.services[zone.server].software
        if software == "pdns":
            _warn_of_relative_signers(source, context)
        if software == "knot" and b"\r\n" in zone.verbatim:
            mistakes.error("Knot cannot read the CRLF line ends of this file", Pos(source, 1))
        for record in zonefile.read(source, zone.name, lenient):
            maker.add(zone, record)
        for kind in ("SOA", "NS"):
            if not zone.get(zone.name, kind):
                mistakes.error(f"'{source.name}' has no {kind} record for {plain(zone.name)}", at)
    except LabError as failure:
        all_problems = [*mistakes, *failure.problems]
    else:
        all_problems = list(mistakes)
    if first := next((problem for problem in all_problems if problem.severity == "error"), None):
        context.problems.warn(first.message, first.pos, _REFUSED)
    zone.sound = first is None


def warn_of_far_servers(zone: Zone, hierarchy: Hierarchy, context: Context) -> None:
    """Some resolvers leave the parent's NS records for the zone's own, once they have seen those."""
    servers = zone.get(zone.name, "NS")
    addresses = [address for name in servers for address in hierarchy.addresses_of(name, zone)]
    if addresses and not any(address in hierarchy.by_address for address in addresses):
        message = f"{plain(zone.name)} puts its servers at {', '.join(addresses)}, where the lab has none"
        where = "on a subnet" if context.lab.subnets else "within 'inet'"
        hint = f"the PowerDNS Recursor goes there; give '{zone.server}' such an 'address', {where}"
        context.problems.warn(message, next(iter(servers.values())).at, hint)


def _warn_of_relative_signers(source: Source, context: Context) -> None:
    for line, _, _, words in zonefile.entries(source):
        if (match := _SIGNER.search(" ".join(words))) and not match[1].endswith("."):
            message = f"PowerDNS takes the signer '{match[1]}' for a full name, so the zone will not validate"
            context.problems.warn(message, Pos(source, line), "write the zone's name in each RRSIG record")
            return
