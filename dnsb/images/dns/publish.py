"""Turns the hierarchy into zone files: with serials, which are kept, and with signatures where asked for."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from dnsb.context import Context
from dnsb.core import lazy
from dnsb.core.doc import Map, flag
from dnsb.core.model import Service
from dnsb.core.problems import position
from dnsb.images.dns.published import Published, ZoneFile, serial_of, with_serial
from dnsb.images.dns.zone import Hierarchy, Zone, as_text

if TYPE_CHECKING:
    from dnsb.images.dns import dnssec
else:
    # It imports dnspython and cryptography, which a lab without signed zones never needs.
    dnssec = lazy.Module("dnsb.images.dns.dnssec")


def dnssec_settings(service: Service) -> Map | None:
    """The service's `dnssec` key as a mapping, or None if it is off."""
    value = service.config.get("dnssec")
    if isinstance(value, Map):
        return value if flag(value.get("enable"), True) else None
    return Map(pos=position(value)) if flag(value) else None


def publish(hierarchy: Hierarchy, context: Context) -> Published:
    published = Published({}, [], set())
    to_sign: dict[Zone, Map] = {}
    for zone in hierarchy.all_zones():
        settings = dnssec_settings(hierarchy.servers[zone.server].service)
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
            sign_zones = dnssec.sign_zones

        sign_zones(to_sign, hierarchy, context, published)
    return published
