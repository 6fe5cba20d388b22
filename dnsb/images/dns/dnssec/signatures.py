"""Signs one zone. Equal input gives equal signatures, ECDSA's included (RFC 6979)."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import sha1

import dns.dnssec
import dns.name
import dns.rdataset
import dns.rdatatype

from dnsb.images.dns.dnssec.keys import Key, signers
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.rdata import as_object
from dnsb.images.dns.zones.zone import Record, Zone

_BY_KSK = ("DNSKEY", "CDS", "CDNSKEY")


def nsec3_parameters(zone: str, salted: bool) -> str:
    """SHA-1, no opt-out, no extra rounds and no salt, as RFC 9276 advises; or with DNSB's salt."""
    return f"1 0 0 {sha1(zone.encode()).hexdigest()[:16] if salted else '-'}"


def sign(zone: Zone, keys: list[Key], nsec3: str, inception: int, expiration: int) -> Iterator[Record]:
    """The zone's records, each set followed by its signatures. Adds the keys and the chain to `zone`.

    `nsec3` is the data of an NSEC3PARAM record, or "" for NSEC.
    """
    (soa,) = zone.get(zone.name, "SOA").values()
    for key in keys:
        zone.add(Record(zone.name, "DNSKEY", soa.ttl, key.dnskey.to_text(chunksize=0)))
    if nsec3:
        zone.add(Record(zone.name, "NSEC3PARAM", 0, nsec3))
    # What lies below a delegation or a DNAME is not this zone's own data.
    ends = {*zone.cuts, *(name for name, node in zone.nodes.items() if "DNAME" in node)}
    authoritative = [
        name for name, node in zone.nodes.items() if node and ends.isdisjoint(names.ancestors(name))
    ]
    hidden = zone.nodes.keys() - authoritative
    ttl = min(soa.ttl, int(soa.data.split()[-1]))
    for record in list(
        _nsec3_chain(zone, authoritative, ttl, nsec3) if nsec3 else _nsec_chain(zone, authoritative, ttl)
    ):
        zone.add(record)

    sets: dict[tuple[str, str], list[Record]] = {}
    for record in zone.records():
        sets.setdefault((record.name, record.kind), []).append(record)
    apex = dns.name.from_text(zone.name)
    by_job = {ksk: signers(keys, ksk) for ksk in (True, False)}
    for (name, kind), records in sets.items():
        yield from records
        if name in hidden or (name in zone.cuts and kind not in ("DS", "NSEC")):
            continue
        data = dns.rdataset.from_rdata_list(
            records[0].ttl, [as_object(kind, record.data) for record in records]
        )
        for key in by_job[kind in _BY_KSK]:
            assert key.private
            rrset = (dns.name.from_text(name), data)
            signature = dns.dnssec.sign(rrset, key.private, apex, key.dnskey, inception, expiration)
            # The type as the zone file spells it, which for a rare one is TYPEnn.
            rest = signature.to_text(chunksize=0).partition(" ")[2]
            yield Record(name, "RRSIG", data.ttl, f"{kind} {rest}")


def _kinds(zone: Zone, name: str) -> set[str]:
    kinds = set(zone.nodes.get(name, ()))
    return kinds & {"NS", "DS"} if name in zone.cuts else kinds


def _bitmap(kinds: set[str]) -> list[str]:
    return sorted(kinds, key=dns.rdatatype.from_text)


def _nsec_chain(zone: Zone, authoritative: list[str], ttl: int) -> Iterator[Record]:
    ordered = sorted(authoritative, key=lambda name: dns.name.from_text(name).labels[::-1])
    for name, following in zip(ordered, [*ordered[1:], ordered[0]], strict=True):
        yield Record(
            name, "NSEC", ttl, " ".join([following, *_bitmap(_kinds(zone, name) | {"RRSIG", "NSEC"})])
        )


def _nsec3_chain(zone: Zone, authoritative: list[str], ttl: int, parameters: str) -> Iterator[Record]:
    salt = parameters.split()[-1].strip("-")
    # A name with no records, but with names below it, is in the chain too.
    between = {
        above for name in authoritative for above in names.ancestors(name) if names.within(above, zone.name)
    }
    hashed = sorted(
        (dns.dnssec.nsec3_hash(name, salt, 0, 1).lower(), name) for name in {*authoritative, *between}
    )
    for (label, name), (following, _) in zip(hashed, [*hashed[1:], hashed[0]], strict=True):
        kinds = _kinds(zone, name)
        if kinds and (name not in zone.cuts or "DS" in kinds):
            kinds.add("RRSIG")
        data = " ".join([parameters, following, *_bitmap(kinds)])
        yield Record(names.join(label, zone.name), "NSEC3", ttl, data)
