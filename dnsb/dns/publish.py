"""Turns the tree into zone files: with serials, which are kept, and with signatures where asked for."""

from __future__ import annotations

import warnings
from typing import NamedTuple

from dnsb.context import Context
from dnsb.dns.zone import Record, Tree, Zone, as_text
from dnsb.doc import Map, flag
from dnsb.inputs import digest
from dnsb.model import Service
from dnsb.problems import position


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


class Published(NamedTuple):
    files: dict[Zone, ZoneFile]
    anchors: list[Anchor]
    # The signed zones, and all names above them.
    secured: set[str]


def dnssec_settings(service: Service) -> Map | None:
    """The service's `dnssec` key as a mapping, or None if it is off."""
    value = service.config.get("dnssec")
    if isinstance(value, Map):
        return value if flag(value.get("enable"), True) else None
    return Map(pos=position(value)) if flag(value) else None


def publish(tree: Tree, context: Context) -> Published:
    published = Published({}, [], set())
    to_sign: dict[Zone, Map] = {}
    for zone in tree.all_zones():
        settings = dnssec_settings(tree.servers[zone.server].service)
        if settings is not None:
            to_sign[zone] = settings
            continue
        soa, *rest = zone.records()
        body = as_text(rest)
        # A zone file that came signed stays as it is: a new serial would break the SOA's signature.
        signed = "RRSIG" in zone.nodes[zone.name]
        soa = soa if signed else with_serial(zone, soa, body, context)
        nsec3 = next(iter(zone.get(zone.name, "NSEC3PARAM")), "")
        serial = serial_of(soa) if zone.sound else None
        published.files[zone] = ZoneFile(as_text([soa]) + body, serial, signed, nsec3)
    if to_sign:
        with warnings.catch_warnings():
            # dnspython loads DSA, which dnsb never uses, and which cryptography warns of.
            warnings.filterwarnings("ignore", "DSA is deprecated")
            from dnsb.dns.dnssec import sign_zones

        sign_zones(to_sign, tree, context, published)
    return published


def serial_of(soa: Record) -> int:
    return int(soa.data.split()[2])


def with_serial(zone: Zone, soa: Record, content: str, context: Context) -> Record:
    """The SOA with a serial that has risen if `content` has changed, even if the user did not raise it."""
    kept = context.state.section("serials")
    key, given = f"{zone.server} {zone.name}", serial_of(soa)
    fingerprint = digest(f"{soa.ttl} {soa.data}\n{content}".encode(errors="replace"))
    old_fingerprint, old_given, serial = kept.get(key) or ("", given, given - 1)
    if fingerprint != old_fingerprint:
        serial = given if given < old_given else max(given, serial + 1)
        kept[key] = [fingerprint, given, serial]
    fields = soa.data.split()
    fields[2] = str(serial % 2**32)
    return soa._replace(data=" ".join(fields))
