"""`updates`: zones that clients may change. The server works on a copy, to which edits are applied.

One volume has the copies, and another each zone's file as last applied. `reset` removes only the second:
the copy then starts anew, and still tells which serial to go on from.
"""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from typing import NamedTuple

from dnsb.core import schema
from dnsb.core.files import File, Tree
from dnsb.core.problems import error, suggest
from dnsb.core.values import BOOLEANS, flag, listed
from dnsb.images.dns.config.view import HOME, WORK, Primary, ServerView
from dnsb.images.dns.options import dns_options

SCHEMA = schema.either(
    schema.text(),
    schema.list_of(schema.text()),
    description="Accepts dynamic updates: true for all of this server's zones, or their names.",
)
COPIES, APPLIED = f"{WORK}/zones", f"{WORK}/applied"
APPLY, RESUME, UNSIGN = (f"{HOME}/{name}.sh" for name in ("apply", "resume", "unsign"))
# For awk, on an SOA record. Serials go round, so one is behind another if by less than half the circle.
_RAISE_SERIAL = 'if (($7 - least + 2^33) % 2^32 >= 2^31) $7 = sprintf("%.0f", least % 2^32)'


class LiveZone(NamedTuple):
    name: str
    # It has one record a line, with nothing left out.
    file: str
    copy: str
    # Where the user wrote the zone: the file that BIND's compiler makes `file` from, and where it runs.
    source: str = ""
    directory: str = "/"
    # Whether named signs it.
    signed: bool = False


def live_file(zone: Primary) -> str:
    return f"{COPIES}/{posixpath.basename(zone.file)}"


def compiled(name: str, source: str, copy: str, directory: str = "/") -> LiveZone:
    return LiveZone(name, f"{WORK}/{posixpath.basename(copy)}", copy, source, directory)


def scripts(template: Callable[..., str], server: str, user: str, *, signed: bool) -> Tree:
    values = {
        "applied": APPLIED,
        "apply": APPLY,
        "raise_serial": _RAISE_SERIAL,
        "server": server,
        "user": user,
    }
    names = {APPLY: "common/apply.sh.j2", RESUME: "common/resume.sh.j2"}
    names |= {UNSIGN: "unsign.sh.j2"} if signed else {}
    return {path: File(template(name, **values).encode()) for path, name in names.items()}


def why_not(zone: Primary) -> str:
    """Why the zone cannot take updates, if it cannot."""
    if zone.verbatim:
        return "is served verbatim"
    return "is signed, and the server does not have its keys" if zone.signed else ""


def names(written: object, zone: str) -> bool:
    """Whether this value of `updates` opens the zone."""
    if isinstance(written, str) and written.lower() in BOOLEANS:
        return flag(written)
    return any((name.lower().rstrip(".") or ".") == zone for name in listed(written))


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
