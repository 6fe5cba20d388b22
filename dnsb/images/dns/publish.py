"""Turns the hierarchy into zone files: with serials, which are kept, and with signatures where asked for."""

from __future__ import annotations

import warnings

from dnsb.context import Context
from dnsb.core.model import Lab, Service
from dnsb.core.problems import position
from dnsb.core.values import Map, flag
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.zones.names import plain
from dnsb.images.dns.zones.published import Published, ZoneFile, serial_of, with_serial
from dnsb.images.dns.zones.zone import Hierarchy, Zone, as_text


def dnssec_settings(service: Service, lab: Lab) -> Map | None:
    """The service's `dnssec` key as a mapping, or None if it is off."""
    value = dns_options(service).dnssec
    if isinstance(value, Map):
        return value if flag(value.get("enable"), not lab.like_dnsb) else None
    return Map(pos=position(value)) if flag(value) else None


def publish(hierarchy: Hierarchy, context: Context) -> Published:
    published = Published({}, [], set(), {})
    to_sign: dict[Zone, Map] = {}
    for zone in hierarchy.all_zones():
        service = hierarchy.servers[zone.server].service
        settings = dnssec_settings(service, context.lab)
        written = dns_options(service).dnssec
        if settings is None and isinstance(written, Map) and written.get("enable") is None:
            context.problems.warn("as in DNSB, this is off without 'enable'", written, "add 'enable: true'")
        nsec3 = next(iter(zone.get(zone.name, "NSEC3PARAM")), "")
        if zone.verbatim is not None:
            # No serial: only its server can tell whether it loads, and an edit need not raise it.
            text = zone.verbatim.decode(errors="surrogateescape")
            published.files[zone] = ZoneFile(text, None, zone.came_signed, nsec3)
            if zone.came_signed and (settings is not None or written is None):
                to_sign[zone] = settings or Map(pos=position(zone.at))
            elif settings is not None:
                hint = "use the rule 'file' to have it signed"
                context.problems.warn(f"{plain(zone.name)} is verbatim, so it stays unsigned", zone.at, hint)
            continue
        if settings is not None:
            to_sign[zone] = settings
            continue
        soa, *rest = zone.records()
        body = as_text(rest)
        # A zone file that came signed stays as it is: a new serial would break the SOA's signature.
        soa = soa if zone.came_signed else with_serial(zone, soa, body, context)
        serial = serial_of(soa) if zone.sound else None
        published.files[zone] = ZoneFile(as_text([soa]) + body, serial, zone.came_signed, nsec3)
    if to_sign:
        with warnings.catch_warnings():
            # dnspython loads DSA, which dnsb never uses, and which cryptography warns of.
            warnings.filterwarnings("ignore", "DSA is deprecated")
            from dnsb.images.dns.dnssec.signer import sign_zones

        sign_zones(to_sign, hierarchy, context, published)
    return published
