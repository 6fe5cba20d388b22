"""What dnsb writes as it is told, though some servers will not serve it. Each server lists its own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from dnsb.core.problems import Problems
from dnsb.images.dns.zones import invalid_data, names
from dnsb.images.dns.zones.names import plain
from dnsb.images.dns.zones.zone import Hierarchy, Record, Zone

# No server, or else no client, can do anything with these.
BY_ALL = ("huge set", "faulty data", "DS at the top")
_MESSAGE_BYTES = 65000
_COMMON = {"A", "AAAA", "CNAME", "MX", "NS", "PTR", "SRV"}


class UnusualRecord(NamedTuple):
    """`trait` is one of a server's `refuses`."""

    trait: str
    what: str
    record: Record


def warn(zone: Zone, hierarchy: Hierarchy, problems: Problems) -> None:
    unusual_records = list(_unusual_records(zone))
    servers = [hierarchy.servers[member.name] for member in hierarchy.family(zone)] if unusual_records else []
    for trait, what, record in unusual_records:
        for title in dict.fromkeys(server.title for server in servers if trait in server.refuses):
            zone.sound = False
            problems.warn(f"{title} cannot serve {what}", record.at or zone.at, "it may drop the whole zone")


def _unusual_records(zone: Zone) -> Iterator[UnusualRecord]:
    for name, node in zone.nodes.items():
        for kind, records in node.items():
            if len(records) > 100 or (
                kind not in _COMMON and (kind != "SOA" or next(iter(records.values())).at)
            ):
                yield from _of_set(zone, name, kind, list(records.values()))


def _of_set(zone: Zone, name: str, kind: str, records: list[Record]) -> Iterator[UnusualRecord]:
    at, last = plain(name), records[-1]
    if sum(_size(record) + 12 for record in records) > _MESSAGE_BYTES:
        yield UnusualRecord(
            "huge set", f"the {kind} records of {at}, which are too large for one message", last
        )
    if kind == "DNAME":
        if len(records) > 1:
            yield UnusualRecord("two DNAMEs", f"a second DNAME at {at}", last)
        if name in zone.cuts:
            yield UnusualRecord("DNAME at a cut", f"a DNAME beside the delegation of {at}", last)
        if any(other != name and names.within(other, name) for other in zone.nodes):
            yield UnusualRecord("below a DNAME", f"names below the DNAME of {at}", last)
        if any(server != name and names.within(server, name) for server in zone.get(zone.name, "NS")):
            yield UnusualRecord("server below a DNAME", f"a name server below the DNAME of {at}", last)
    elif kind == "DS" and name == zone.name:
        yield UnusualRecord(
            "DS at the top", f"a DS at the top of {at}, which belongs in the zone above", last
        )
    elif kind in ("CDS", "CDNSKEY") and name == zone.name and "DNSKEY" not in zone.nodes[name]:
        yield UnusualRecord("CDS without a key", f"a {kind} at the top of {at}, which has no DNSKEY", last)
    elif kind == "NSEC3" and not re.fullmatch(r"([0-9a-v]{8})+", name.partition(".")[0]):
        yield UnusualRecord("NSEC3 name", f"an NSEC3 record at {at}, which is not a hash", last)
    elif kind == "SOA" and max(map(int, last.data.split()[3:])) >= 2**31:
        yield UnusualRecord("long timer", f"a timer of over 68 years in the SOA of {at}", last)
    elif kind in ("TYPE3", "TYPE4"):
        yield UnusualRecord("MD and MF", f"the obsolete type {_mnemonic(kind)}", last)
    for record in records:
        for trait, fault in invalid_data.traits(record):
            yield UnusualRecord(trait, f"this {_mnemonic(kind)} record: {fault}", record)


def _mnemonic(kind: str) -> str:
    if not kind.startswith("TYPE"):
        return kind
    import dns.rdatatype

    return dns.rdatatype.to_text(dns.rdatatype.from_text(kind))


def _size(record: Record) -> int:
    """Near enough: names are compressed, and text is seldom escaped."""
    if record.data.startswith("\\#"):
        return int(record.data.split()[1])
    return {"A": 4, "AAAA": 16}.get(record.kind) or len(re.sub(r'\\[0-9]{3}|\\.|" ', "x", record.data)) - 1
