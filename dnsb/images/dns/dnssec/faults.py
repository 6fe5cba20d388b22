"""Breaks a zone on purpose. What is not a fault's subject stays validly signed."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from dnsb.core.model import Service
from dnsb.core.problems import Problems, error, suggest
from dnsb.core.values import Map, Text, listed
from dnsb.images.dns.dnssec.keys import Key, signers
from dnsb.images.dns.dnssec.signatures import Period, SetSigner
from dnsb.images.dns.dnssec_options import DENIAL_FAULTS, DS_FAULTS, NSEC3_FAULTS, SIGNATURE_FAULTS
from dnsb.images.dns.zones import names, rdata
from dnsb.images.dns.zones.names import Invalid, plain
from dnsb.images.dns.zones.published import Anchor
from dnsb.images.dns.zones.zone import Record, Zone, as_text

DAY = 86400
# Numbers that IANA has not assigned, and has reserved.
_UNASSIGNED, _RESERVED = 100, 200
# In days from when the zone is signed. Validators forgive up to a day of clock skew, and signatures are
# renewed within five years, so those that are not yet valid stay so.
_PERIODS = {"expired": (-30, -7), "not-yet-valid": (1900, 1930), "expired-before-valid": (-7, -30)}
_DENIALS = ("NSEC", "NSEC3")
_BASE32 = "0123456789abcdefghijklmnopqrstuv"


class Faults:
    """Those of one zone. `fault` names some for all zones of a service, or maps zones and sets to theirs."""

    def __init__(self, zone: Zone, settings: Map) -> None:
        self.of_zone: dict[str, Text] = {}
        self.of_sets: dict[tuple[str, str], list[Text]] = {}
        # The keys of `fault` that name something in this zone.
        self.found: set[str] = set()
        self._keys: dict[tuple[str, str], str] = {}
        written = settings.get("fault")
        if not isinstance(written, Map):
            self.of_zone = {fault: fault for fault in listed(written)}
            return
        for key, faults in written.items():
            name, kind = _target(key, listed(faults))
            if kind and names.within(name, zone.name):
                self.of_sets.setdefault((name, kind), []).extend(listed(faults))
                self._keys[name, kind] = key
            elif name == zone.name:
                self.of_zone.update((fault, fault) for fault in listed(faults))
                self.found.add(key)

    def __str__(self) -> str:
        return " ".join([*self.of_zone, *map(str, self.of_sets.items())]) or "None"

    def among(self, faults: Collection[str]) -> list[Text]:
        return [written for fault, written in self.of_zone.items() if fault in faults]

    def in_the_zone(self) -> list[Text]:
        """Those that only the zone's signer can make."""
        return self.among(self.of_zone.keys() - DS_FAULTS)

    def require(self, servers: list[Service], *, nsec3: bool) -> None:
        """Raises unless the zone's servers can serve its faults."""
        for fault in () if nsec3 else self.among(NSEC3_FAULTS):
            raise error(f"'{fault}' needs NSEC3", fault, "add 'nsec3: true'")
        for fault, server in product(self.among({*DENIAL_FAULTS, *NSEC3_FAULTS}), servers):
            if server.software == "pdns":
                why = "PowerDNS makes its own NSEC and NSEC3 records"
            elif server.software == "knot" and nsec3 and fault == "missing-nsec":
                why = "Knot cannot answer from an NSEC3 zone without NSEC3 records"
            else:
                continue
            raise error(f"'{server.name}' cannot serve '{fault}': {why}", fault, "use bind or nsd")

    def ds(self, ds: Anchor) -> Iterator[Anchor]:
        changed: dict[str, dict[str, Any]] = {
            "wrong-ds": {"digest": ds.digest[::-1]},
            "wrong-ds-tag": {"tag": ds.tag ^ 0xFFFF},
            "wrong-ds-algorithm": {"algorithm": _other_algorithm(ds.algorithm)},
            "unassigned-ds-algorithm": {"algorithm": _UNASSIGNED},
            "reserved-ds-algorithm": {"algorithm": _RESERVED},
            "unassigned-ds-digest": {"digest_type": _UNASSIGNED},
        }
        for fault in self.among(changed):
            ds = ds._replace(**changed[fault])
        if "no-ds" not in self.of_zone:
            yield ds

    def dnskeys(self, keys: list[Key]) -> Iterator[str]:
        """The data of the DNSKEY records."""
        for key in keys:
            flags, protocol, algorithm, public = key.dnskey.to_text(chunksize=0).split()
            jobs = [job for job in ("ksk", "zsk") if key in signers(keys, job == "ksk")]
            faults = {fault.replace(job, "key") for fault in self.of_zone for job in jobs}
            if "wrong-key" in faults:
                public = _spoiled(public)
            if "key-without-zone-flag" in faults:
                flags = str(int(flags) & ~256)
            numbers = {
                "wrong": _other_algorithm(int(algorithm)),
                "unassigned": _UNASSIGNED,
                "reserved": _RESERVED,
            }
            algorithm = next(
                (str(n) for how, n in numbers.items() if f"{how}-key-algorithm" in faults), algorithm
            )
            if "missing-key" not in faults:
                yield f"{flags} {protocol} {algorithm} {public}"

    def signed(self, records: list[Record], signer: SetSigner, period: Period, moment: int) -> str:
        """The lines of a set and its signatures, as the faults leave them."""
        name, kind = records[0][:2]
        if not (records := [new for record in records if (new := self._denial(record))]):
            return ""
        faults = [*self._for_kind(kind), *self.of_sets.get((name, kind), ())]
        if (name, kind) in self._keys:
            self.found.add(self._keys[name, kind])
        period = period_under(self.of_sets.get((name, kind), ()), period, moment)
        if "missing-rrsig" in faults:
            return as_text(records)
        text, signatures = signer.signed(records, period)
        if "wrong-rrsig" in faults:
            parts = (line.rpartition(" ") for line in signatures.splitlines())
            signatures = "".join(f"{head} {_spoiled(last)}\n" for head, _, last in parts)
        return text + signatures

    def _for_kind(self, kind: str) -> Iterator[str]:
        """The zone's faults that hit the signatures of this type, by the names that they have for one set."""
        scopes = ["dnskey-"] if kind == "DNSKEY" else ["", "nsec-"] if kind in _DENIALS else [""]
        for how in ("missing", "wrong"):
            if any(f"{how}-{scope}rrsig" in self.of_zone for scope in scopes):
                yield f"{how}-rrsig"

    def _denial(self, record: Record) -> Record | None:
        faults = self.of_zone
        if record.kind in _DENIALS and "missing-nsec" in faults:
            return None
        if record.kind == "NSEC3PARAM":
            if "wrong-nsec3-salt" in faults:
                head, _, salt = record.data.rpartition(" ")
                record = record._replace(data=f"{head} {'ab' if salt == 'cd' else 'cd'}")
            return None if "missing-nsec3param" in faults else record
        if record.kind == "NSEC3":
            label, words = record.name[:32], record.data.split()
            if "wrong-nsec3-hash" in faults:
                record = record._replace(name=_neighbour(label) + record.name[32:])
            if "wrong-nsec3-next" in faults:
                # The span then ends before any other name.
                words[4] = _following(label)
                record = record._replace(data=" ".join(words))
        return record


def period_under(faults: Iterable[str], period: Period, moment: int) -> Period:
    """What these faults make of the period of a signature that is made at `moment`."""
    for start, end in (_PERIODS[fault] for fault in faults if fault in _PERIODS):
        period = (moment + start * DAY, moment + end * DAY)
    return period


def report_unfound(zones: Mapping[Zone, Map], faults: Mapping[Zone, Faults], problems: Problems) -> None:
    """A key of `fault` that names nothing would leave the zone sound."""
    for server, settings in {zone.server: settings for zone, settings in zones.items()}.items():
        own = [zone for zone in zones if zone.server == server]
        found = {key for zone in own for key in faults[zone].found}
        for key in settings["fault"] if isinstance(settings.get("fault"), Map) else ():
            if key not in found and len(key.split()) == 1:
                hint = suggest(key, [plain(zone.name) for zone in own])
                problems.error(f"'{server}' signs no zone '{key}'", key, hint)
            elif key not in found:
                hint = "write the name in full; glue, delegations and verbatim zones are not signed"
                problems.error(f"'{server}' signs no records '{key}'", key, hint)


def _target(key: str, faults: list[Text]) -> tuple[str, str]:
    """A zone's name and "", or a set's name and type."""
    words = key.split()
    if len(words) not in (1, 2):
        raise error("a key of 'fault' is a zone, or a name and a type", key, "for example: www.example.com A")
    if not faults:
        raise error(f"'{key}' has no fault", key)
    for fault in faults if words[1:] else ():
        if fault not in SIGNATURE_FAULTS:
            hint = f"a name and a type take: {', '.join(SIGNATURE_FAULTS)}"
            raise error(f"'{fault}' is a fault of a whole zone", fault, hint)
    try:
        return names.absolute(words[0]), rdata.type_name(words[1]) if words[1:] else ""
    except Invalid as failure:
        raise error(failure.message, key, failure.hint) from None


def _other_algorithm(algorithm: int) -> int:
    """One that every validator knows."""
    return 13 if algorithm == 8 else 8


def _spoiled(base64: str) -> str:
    data = bytearray(b64decode(base64))
    data[len(data) // 2] ^= 1
    return b64encode(data).decode()


def _neighbour(label: str) -> str:
    return label[:-1] + _BASE32[_BASE32.index(label[-1]) ^ 1]


def _following(label: str) -> str:
    number = int(label, 32) + 1
    return "".join(_BASE32[number >> shift & 31] for shift in range(155, -1, -5))
