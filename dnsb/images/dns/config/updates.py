"""`updates`: zones that clients may change. The server works on a copy, to which edits are applied."""

from __future__ import annotations

import posixpath

from dnsb.core import schema
from dnsb.core.problems import error, suggest
from dnsb.core.values import BOOLEANS, flag, listed
from dnsb.images.dns.config.view import WORK, Primary, ServerView
from dnsb.images.dns.options import dns_options

SCHEMA = schema.either(
    schema.text(),
    schema.list_of(schema.text()),
    description="Accepts dynamic updates: true for all of this server's zones, or their names.",
)


def live_file(zone: Primary) -> str:
    return f"{WORK}/zones/{posixpath.basename(zone.file)}"


def why_not(zone: Primary) -> str:
    """Why the zone cannot take updates, if it cannot."""
    if zone.verbatim:
        return "is served verbatim"
    return "is signed, and the server does not have its keys" if zone.signed else ""


def opened(view: ServerView) -> ServerView:
    """With `live` set in each zone that `updates` names."""
    written, zones = dns_options(view.service).updates, {zone.name: zone for zone in view.zones}
    is_flag = isinstance(written, str) and written.lower() in BOOLEANS
    if is_flag and flag(written) and not zones:
        raise error(f"'{view.service.name}' is the primary of no zone", written, "updates go to the primary")
    for name in (list(zones) if flag(written) else []) if is_flag else listed(written):
        zone, at = zones.get(name.lower().rstrip(".") or "."), written if is_flag else name
        if zone is None:
            raise error(f"'{view.service.name}' is not the primary of '{name}'", at, suggest(name, zones))
        if why := why_not(zone):
            raise error(
                f"'{zone.name}' cannot take updates, since it {why}", at, "name only the zones that can"
            )
        zones[zone.name] = zone._replace(live=live_file(zone), open=True)
    return view._replace(zones=list(zones.values()))
