"""Signs sets of records. Equal input gives equal signatures, ECDSA's included (RFC 6979)."""

from __future__ import annotations

import dns.dnssec
import dns.name
import dns.rdataset

from dnsb.images.dns.dnssec.cache import SignatureCache
from dnsb.images.dns.dnssec.keys import Key, signers
from dnsb.images.dns.zones.rdata import as_object
from dnsb.images.dns.zones.zone import Record

# When a signature begins and ends to be valid, as Unix times.
Period = tuple[int, int]
_BY_KSK = ("DNSKEY", "CDS", "CDNSKEY")


class SetSigner:
    """For the sets of one zone."""

    def __init__(self, zone: str, keys: list[Key], cache: SignatureCache) -> None:
        self._zone = zone
        self._by_job = {
            ksk: [(key, *cache.tables(zone, key)) for key in signers(keys, ksk)] for ksk in (True, False)
        }

    def sign(self, records: list[Record], period: Period) -> list[Record]:
        name, kind, ttl, _, _ = records[0]
        covered = f"{period[0]} {period[1]} {name} {ttl} {kind}"
        for record in records:
            covered += f"\n{record.data}"
        signatures = []
        for key, old, new in self._by_job[kind in _BY_KSK]:
            data = new[covered] = old.get(covered) or self._make(records, key, period)
            signatures.append(Record(name, "RRSIG", ttl, data))
        return signatures

    def _make(self, records: list[Record], key: Key, period: Period) -> str:
        assert key.private
        name, kind, ttl, _, _ = records[0]
        data = dns.rdataset.from_rdata_list(ttl, [as_object(kind, record.data) for record in records])
        rrset, apex = (dns.name.from_text(name), data), dns.name.from_text(self._zone)
        signature = dns.dnssec.sign(rrset, key.private, apex, key.dnskey, *period)
        # The type as the zone file spells it, which for a rare one is TYPEnn.
        return f"{kind} {signature.to_text(chunksize=0).partition(' ')[2]}"
