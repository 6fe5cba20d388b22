"""Zones as their servers get them, and the serials that they carry."""

from __future__ import annotations

from typing import NamedTuple

from dnsb.context import Context
from dnsb.core.inputs import digest
from dnsb.images.dns.zones.names import cased, spelled
from dnsb.images.dns.zones.zone import Record, Zone


class ZoneFile(NamedTuple):
    text: str
    # None where it is not certain that a server will load the zone and give this serial.
    serial: int | None
    signed: bool = False
    # The data of its NSEC3PARAM record, or "".
    nsec3: str = ""


class Anchor(NamedTuple):
    """A trust anchor, in the form of a DS record."""

    zone: str
    tag: int
    algorithm: int
    digest_type: int
    digest: str

    @property
    def data(self) -> str:
        return f"{self.tag} {self.algorithm} {self.digest_type} {self.digest}"


class ServerKeys(NamedTuple):
    """Of a zone that its server signs by itself."""

    # The data of its DNSKEY records.
    keys: list[str]
    # Whether it signs the file that dnsb writes, which can so be given a child's DS.
    takes_ds: bool


class Published(NamedTuple):
    files: dict[Zone, ZoneFile]
    anchors: list[Anchor]
    # The signed zones, and all names above them.
    secured: set[str]
    # What `key:/` holds, by the path below it.
    key_files: dict[str, str]


def serial_of(soa: Record) -> int:
    return int(soa.data.split()[2])


def with_serial(zone: Zone, soa: Record, content: str, context: Context) -> Record:
    """The SOA with a serial that has risen if `content` has changed. One that the user wrote is as it was."""
    kept = context.state.section("serials")
    key, given = f"{zone.server} {zone.name}", serial_of(soa)
    fingerprint = digest(f"{soa.ttl} {spelled(soa.data)}\n{content}".encode(errors="replace"))
    old_fingerprint, _, serial = kept.get(key) or ("", given, given - 1)
    if soa.at:
        # So that a generated serial goes on from here.
        kept[key] = [fingerprint, given, given]
        return soa
    if fingerprint != old_fingerprint:
        serial = max(given, serial + 1)
        kept[key] = [fingerprint, given, serial]
    fields = spelled(soa.data).split()
    fields[2] = str(serial % 2**32)
    return soa._replace(data=cased(" ".join(fields)))
