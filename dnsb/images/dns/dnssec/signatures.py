"""Signs sets of records. Equal input gives equal signatures, ECDSA's included (RFC 6979)."""

from __future__ import annotations

import dns.dnssec
import dns.name
import dns.rdataset

from dnsb.images.dns.dnssec.cache import SignatureCache
from dnsb.images.dns.dnssec.keys import Key, signers
from dnsb.images.dns.zones.rdata import as_object
from dnsb.images.dns.zones.zone import Record, as_text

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

    def signed(self, records: list[Record], period: Period) -> tuple[str, str]:
        """The lines of a set, and those of its signatures."""
        text = as_text(records)
        covered, signatures = f"{period[0]} {period[1]} {text}", ""
        for key, old, new in self._by_job[records[0].kind in _BY_KSK]:
            line = new[covered] = old.get(covered) or self._make(records, key, period)
            signatures += line
        return text, signatures

    def _make(self, records: list[Record], key: Key, period: Period) -> str:
        assert key.private
        name, kind, ttl, _, _ = records[0]
        data = dns.rdataset.from_rdata_list(ttl, [as_object(kind, record.data) for record in records])
        rrset, apex = (dns.name.from_text(name), data), dns.name.from_text(self._zone)
        signature = dns.dnssec.sign(rrset, key.private, apex, key.dnskey, *period)
        # The type as the zone file spells it, which for a rare one is TYPEnn.
        rest = signature.to_text(chunksize=0).partition(" ")[2]
        return as_text([Record(name, "RRSIG", ttl, f"{kind} {rest}")])
