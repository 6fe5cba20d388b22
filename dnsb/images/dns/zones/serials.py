"""Serials that the user writes. They are served as written, so an edit may come without a higher one."""

from __future__ import annotations

from typing import NamedTuple

from dnsb.context import Context
from dnsb.core.inputs import digest
from dnsb.core.problems import Pos
from dnsb.images.dns.zones.names import plain
from dnsb.images.dns.zones.published import serial_of
from dnsb.images.dns.zones.zone import Zone


class History(NamedTuple):
    """What the builds so far have made of a zone."""

    serial: int
    # Digests: of the served file, of the user's records in it, and of those when the serial was new.
    file: str
    records: str
    first_records: str
    # The serial before this one, if that was higher.
    fell_from: int | None = None
    # How often the file changed without a higher serial. No reload can be awaited then, so the server starts
    # anew. Where only dnsb's part changed, such as the signatures, its secondaries do too.
    restarts: int = 0
    copy_restarts: int = 0

    @property
    def is_forgotten(self) -> bool:
        return self.records != self.first_records


def follow(zone: Zone, text: str, context: Context) -> History | None:
    """Notes that the zone is now served as `text`. None if its serial is dnsb's, which rises by itself."""
    kept, key = context.state.section("written_serials"), f"{zone.server} {zone.name}"
    if not zone.has_own_serial:
        kept.pop(key, None)
        return None
    (soa,) = zone.get(zone.name, "SOA").values()
    serial, file = serial_of(soa), digest(text.encode(errors="surrogateescape"))
    old = History(*kept[key]) if key in kept else None
    # A verbatim zone's text lacks what it includes.
    if old and old.file == file and not zone.written[1:]:
        return old
    lines = (
        f"{record.name} {record.ttl} {record.kind} {record.data}" for record in zone.records() if record.at
    )
    records = digest("\n".join(sorted(lines)).encode(errors="replace"))
    new = History(serial, file, records, records)
    if old:
        new = _after(old, new)
    kept[key] = list(new)
    return new


def _after(old: History, new: History) -> History:
    new = new._replace(restarts=old.restarts, copy_restarts=old.copy_restarts)
    # Serials go round (RFC 1982).
    if 0 < (new.serial - old.serial) % 2**32 < 2**31:
        return new
    if new.serial != old.serial:
        return new._replace(fell_from=old.serial, restarts=old.restarts + 1)
    if (new.file, new.records) == (old.file, old.records):
        return old
    new = new._replace(first_records=old.first_records, fell_from=old.fell_from, restarts=old.restarts + 1)
    is_ours = new.records == old.records and not new.is_forgotten
    return new._replace(copy_restarts=old.copy_restarts + is_ours)


def warn_if_behind(zone: Zone, history: History, context: Context, *, is_copied: bool) -> None:
    """A zone file may have secondaries elsewhere. A rule's SOA has only those of the lab."""
    (soa,) = zone.get(zone.name, "SOA").values()
    if not (is_copied or isinstance(soa.at, Pos)):
        return
    if history.fell_from is not None:
        what = f"the serial of {plain(zone.name)} fell from {history.fell_from} to {history.serial}"
    elif history.is_forgotten:
        what = f"{plain(zone.name)} has changed, but its serial is still {history.serial}"
    else:
        return
    message = f"{what}, so secondaries keep their old copy"
    # Several servers may have the one file.
    if all(problem.message != message for problem in context.problems):
        context.problems.warn(message, soa.at, "raise the serial")
