"""Turns the hierarchy into zone files: with serials, which are kept, and with signatures where asked for."""

from __future__ import annotations

from collections.abc import Mapping

from dnsb.context import Context
from dnsb.core.model import Lab, Service
from dnsb.core.problems import position
from dnsb.core.values import Map, flag
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.zones.names import plain
from dnsb.images.dns.zones.published import Published, ServerKeys, ZoneFile, serial_of, with_serial
from dnsb.images.dns.zones.zone import Hierarchy, Zone, as_text


def dnssec_settings(service: Service, lab: Lab) -> Map | None:
    """The service's `dnssec` key as a mapping, or None if it is off."""
    value = dns_options(service).dnssec
    if isinstance(value, Map):
        return value if flag(value.get("enable"), not lab.like_dnsb) else None
    return Map(pos=position(value)) if flag(value) else None


def publish(hierarchy: Hierarchy, context: Context, self_signed: Mapping[Zone, ServerKeys]) -> Published:
    published = Published({}, [], set(), {})
    to_sign = {
        zone: dnssec_settings(context.lab.services[zone.server], context.lab) or Map(pos=position(zone.at))
        for zone in self_signed
    }
    unsigned = []
    for zone in hierarchy.all_zones():
        service = hierarchy.servers[zone.server].service
        settings = dnssec_settings(service, context.lab)
        written = dns_options(service).dnssec
        if settings is None and isinstance(written, Map) and written.get("enable") is None:
            context.problems.warn("as in DNSB, this is off without 'enable'", written, "add 'enable: true'")
        nsec3 = next(iter(zone.get(zone.name, "NSEC3PARAM")), "")
        if zone.verbatim is not None:
            text = zone.verbatim.decode(errors="surrogateescape")
            serial = serial_of(next(zone.records())) if zone.sound else None
            published.files[zone] = ZoneFile(text, serial, zone.came_signed, nsec3)
            if zone.came_signed and (settings is not None or written is None):
                to_sign[zone] = settings or Map(pos=position(zone.at))
            elif settings is not None and zone not in self_signed:
                hint = "use the rule 'file' to have it signed"
                context.problems.warn(f"{plain(zone.name)} is verbatim, so it stays unsigned", zone.at, hint)
            continue
        if settings is None or zone in self_signed:
            unsigned.append((zone, nsec3))
        else:
            to_sign[zone] = settings
    if to_sign:
        from dnsb.images.dns.dnssec.signer import sign_zones

        sign_zones(to_sign, hierarchy, context, published, self_signed)
    # Last, since a zone that its server signs has got its children's DS records by now.
    for zone, nsec3 in unsigned:
        soa, *rest = zone.records()
        body = as_text(rest)
        # A zone file that came signed stays as it is: a new serial would break the SOA's signature.
        soa = soa if zone.came_signed else with_serial(zone, soa, body, context)
        serial = serial_of(soa) if zone.sound else None
        published.files[zone] = ZoneFile(as_text([soa]) + body, serial, zone.came_signed, nsec3)
    return published
