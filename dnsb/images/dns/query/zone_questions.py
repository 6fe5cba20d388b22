"""The questions that tell whether several versions of a zone answer alike."""

from __future__ import annotations

from base64 import b64decode
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dnsb.context import Context
from dnsb.core.container import ServedZone
from dnsb.core.inputs import Inputs, decode
from dnsb.core.problems import Problems, Source, error
from dnsb.images.dns.query.questions import Question
from dnsb.images.dns.zones import names, zonefile
from dnsb.images.dns.zones.published import serial_of

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# A label that stands for any name that a zone lacks.
ABSENT = "dnsb-absent"
# They differ with each signing.
_PROOFS = ("RRSIG", "NSEC", "NSEC3")
# A server may add these by itself.
_AT_APEX = ("SOA", "NS", "DNSKEY", "NSEC3PARAM")
_LONGEST_NAME = 254


class _FilesInContainer(Inputs):
    def __init__(self, running: RunningLab, server: str, directory: str) -> None:
        super().__init__(Path(directory or "/"))
        self._running, self._server, self._directory = running, server, directory

    def find(self, name: str, at: object = None) -> Path:
        return Path(self._directory, name)

    def source(self, path: Path, at: object = None, errors: str = "strict") -> Source:
        # Its bytes need not be UTF-8.
        result = self._running.exec(self._server, ["base64", "--", str(path)])
        if result.code:
            raise error(f"cannot read '{path}' on '{self._server}': {result.stderr.strip()}", at)
        return Source(f"{self._server}:{path}", decode(b64decode(result.stdout), str(path), errors), path)


def read_zone_file(running: RunningLab, server: str, zone: ServedZone) -> tuple[set[Question], int | None]:
    """The names, types and serial in a primary's file, as its container has that."""
    files = _FilesInContainer(running, server, zone.directory)
    context = Context(running.lab, Problems(), files, running.context.state, running.context.now)
    records = list(zonefile.read(zonefile.load(files.find(zone.file), None, context), zone.name, context))
    context.problems.check()
    serial = next((serial_of(record) for record in records if record.kind == "SOA"), None)
    return {(str(record.name), record.kind) for record in records}, serial


def absent_below(name: str) -> str:
    return names.join(ABSENT, name)


def questions_for(zone: str, versions: Sequence[Collection[Question]]) -> list[Question]:
    """Each name and type of any version, and names that are absent wherever the answer for those may turn."""
    every = {
        (name, kind)
        for version in versions
        for name, kind in version
        if kind not in _PROOFS and names.within(name, zone)
    }
    owners = {name for name, _ in every}
    # An empty name has only names below it.
    empty = _parents(owners, zone) - owners - {zone}
    wildcards = defaultdict(set)
    asked = every | {(zone, kind) for kind in _AT_APEX} | {(absent_below(zone), "A")}
    asked |= {(name, "A") for name in empty}
    for name, kind in every:
        if name.startswith("*."):
            wildcards[name[2:] or names.ROOT].add(kind)
            asked.add((f"{ABSENT}{name[1:]}", kind))
        if kind == "DNAME":
            asked.add((absent_below(name), "A"))
        elif kind == "NS" and name != zone:
            asked |= {(name, "DS"), (absent_below(name), "A")}
    if wildcards:
        asked.update(_hidden_by_a_name(zone, owners, versions, wildcards))
    return sorted((question for question in asked if len(question[0]) <= _LONGEST_NAME), key=_in_zone_order)


def _parents(owners: Collection[str], zone: str) -> set[str]:
    nearest = {name.partition(".")[2] or names.ROOT for name in owners if name != zone}
    return {
        above for name in nearest for above in (name, *names.ancestors(name)) if names.within(above, zone)
    }


def _hidden_by_a_name(
    zone: str, owners: set[str], versions: Sequence[Collection[Question]], wildcards: dict[str, set[str]]
) -> Iterator[Question]:
    """A name that exists keeps a wildcard from itself, whatever the type, and from all names below it."""
    each = [{name for name, _ in version} & owners for version in versions]
    each = [version | _parents(version, zone) for version in each]
    for name in set.union(*each) - set.intersection(*each):
        for kind in {kind for above in names.ancestors(name) for kind in wildcards.get(above, ())}:
            yield name, kind
            if not name.startswith("*."):
                yield absent_below(name), kind


def _in_zone_order(question: Question) -> tuple[list[str], str]:
    return question[0].split(".")[::-1], question[1]
