"""The NSEC or NSEC3 chain, which proves what a zone does not have.

Names are ordered and hashed here as text. dnspython's would take longer than all else in a rebuild.
"""

from __future__ import annotations

from base64 import b32hexencode
from collections.abc import Iterator
from functools import cache
from hashlib import sha1
from typing import NamedTuple

import dns.rdatatype

from dnsb.core.problems import error
from dnsb.core.values import Map, flag
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.zone import Record, Zone

# An NSEC3 owner is a label of 32 characters in front of the zone's name.
_LONGEST_NSEC3_ZONE = 221


class Nsec3(NamedTuple):
    """The defaults are what RFC 9276 advises."""

    opt_out: bool = False
    iterations: int = 0
    salt: str = ""

    def __str__(self) -> str:
        """As an NSEC3 record begins."""
        return f"1 {self.opt_out:d} {self.iterations} {self.salt or '-'}"


def nsec3_of(zone: Zone, settings: Map, like_dnsb: bool) -> Nsec3 | None:
    written = settings.get("nsec3")
    if not (isinstance(written, Map) or flag(written, like_dnsb)):
        return None
    if len(zone.name) > _LONGEST_NSEC3_ZONE:
        message = f"the zone name {names.shown(names.plain(zone.name))} is too long for NSEC3"
        raise error(message, written or zone.at)
    keys = written if isinstance(written, Map) else Map()
    salt = keys.get("salt") or (sha1(zone.name.encode()).hexdigest()[:16] if like_dnsb else "")
    return Nsec3(flag(keys.get("opt_out")), int(keys.get("iterations") or 0), salt.strip("-").lower())


def own_names(zone: Zone) -> list[str]:
    """What lies below a delegation or a DNAME is not this zone's own data."""
    ends = {*zone.cuts, *(name for name, node in zone.nodes.items() if "DNAME" in node)}
    return [
        name
        for name, node in zone.nodes.items()
        if node and (not ends or ends.isdisjoint(names.ancestors(name)))
    ]


def add_chain(zone: Zone, own: list[str], nsec3: Nsec3 | None) -> None:
    (soa,) = zone.get(zone.name, "SOA").values()
    ttl = min(soa.ttl, int(soa.data.split()[-1]))
    if nsec3:
        # Its flags are 0 even with opt-out (RFC 5155, 4.1.2).
        zone.add(Record(zone.name, "NSEC3PARAM", 0, str(nsec3._replace(opt_out=False))))
    for record in list(_nsec3_chain(zone, own, ttl, nsec3) if nsec3 else _nsec_chain(zone, own, ttl)):
        zone.add(record)


def _kinds(zone: Zone, name: str) -> tuple[str, ...]:
    node = zone.nodes.get(name, ())
    return tuple(kind for kind in node if kind in ("NS", "DS")) if name in zone.cuts else tuple(node)


@cache
def _bitmap(kinds: tuple[str, ...]) -> str:
    return "".join(f" {kind}" for kind in sorted(set(kinds), key=dns.rdatatype.from_text))


def _labels(name: str) -> list[bytes]:
    """With the empty one of the root."""
    if "\\" in name:
        return [names.unescape(label, name) for label in name.split(".")]
    return [b""] if name == names.ROOT else name.encode().split(b".")


def _nsec_chain(zone: Zone, own: list[str], ttl: int) -> Iterator[Record]:
    ordered = sorted(own, key=lambda name: _labels(name)[::-1])
    for name, following in zip(ordered, [*ordered[1:], ordered[0]], strict=True):
        yield Record(name, "NSEC", ttl, following + _bitmap((*_kinds(zone, name), "RRSIG", "NSEC")))


def _hashed(name: str, salt: bytes, iterations: int) -> bytes:
    value = b"".join([b"%c%b" % (len(label), label) for label in _labels(name)])
    for _ in range(iterations + 1):
        value = sha1(value + salt).digest()
    return value


def _nsec3_chain(zone: Zone, own: list[str], ttl: int, nsec3: Nsec3) -> Iterator[Record]:
    unsigned = {name for name in zone.cuts if not zone.get(name, "DS")}
    listed = {*own} - unsigned if nsec3.opt_out else {*own}
    # A name with no records, but with names below it, is in the chain too.
    for parent in {name.partition(".")[2] or names.ROOT for name in listed}:
        listed.update(above for above in (parent, *names.ancestors(parent)) if names.within(above, zone.name))
    salt, start = bytes.fromhex(nsec3.salt), str(nsec3)
    hashed = sorted((_hashed(name, salt, nsec3.iterations), name) for name in listed)
    # All at once, which is quicker. Each hash gives 32 characters.
    text = b32hexencode(b"".join(value for value, _ in hashed)).decode().lower()
    labels = [text[at : at + 32] for at in range(0, len(text), 32)]
    for (_, name), label, following in zip(hashed, labels, [*labels[1:], labels[0]], strict=True):
        kinds = _kinds(zone, name)
        bitmap = _bitmap((*kinds, "RRSIG") if kinds and name not in unsigned else kinds)
        yield Record(names.join(label, zone.name), "NSEC3", ttl, f"{start} {following}{bitmap}")
