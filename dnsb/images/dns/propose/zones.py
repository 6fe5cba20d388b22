"""Reads a zone file for the questions that a check can ask, and their answers."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.context import Context
from dnsb.core.inputs import Inputs
from dnsb.core.model import Lab
from dnsb.core.problems import LabError, Problems
from dnsb.core.values import Map
from dnsb.images.dns.zones import names, zonefile
from dnsb.images.dns.zones.names import plain
from dnsb.interfaces.proposal import Existing
from dnsb.output.state import State

# A zone gets a check for the first set of each.
_TYPES = ("A", "AAAA", "CNAME", "MX", "PTR", "SRV", "TXT")
_LONGEST_ANSWER = 300
_MOST_SAMPLED = 20
_MOST_ZONES = 200
# Rules and checks take such a name as it is.
PLAIN_NAME = re.compile(r"(?:[a-z0-9_/-]+\.)+|\.")
Finder = Callable[[str], Path | None]


class Question(NamedTuple):
    """With no `data`, any answer will do."""

    name: str
    kind: str
    data: Sequence[str] = ()

    def check(self, via: str) -> dict[str, Any]:
        expect = {"expect": list(self.data)} if self.data else {}
        return {"dns": f"{plain(self.name)} {self.kind}", "via": via, **expect}


class ZoneContent(NamedTuple):
    zone: str
    file: Path | None
    # The data by name and type.
    sets: Mapping[tuple[str, str], Sequence[str]]
    mistakes: Sequence[str] = ()

    def samples(self, others: Collection[str] = ()) -> list[Question]:
        """What a server answers from this zone, if it has the zones `others` too."""
        cuts = {name for name, kind in self.sets if kind in ("NS", "DNAME")} | set(others)
        cuts = {cut for cut in cuts if cut != self.zone and names.within(cut, self.zone)}
        # A host says more about a zone than its name servers' addresses do.
        servers = self.sets.get((self.zone, "NS"), ())
        by_type: dict[str, Question] = {}
        for (name, kind), data in sorted(self.sets.items(), key=lambda entry: entry[0][0] in servers):
            if (
                kind not in by_type
                and PLAIN_NAME.fullmatch(name)
                and names.within(name, self.zone)
                and cuts.isdisjoint((name, *names.ancestors(name)))
                and sum(map(len, data)) <= _LONGEST_ANSWER
            ):
                by_type[kind] = Question(name, kind, data)
        return [by_type[kind] for kind in _TYPES if kind in by_type]


class _ZoneInputs(Inputs):
    def __init__(self, root: Path, finder: Finder) -> None:
        super().__init__(root)
        self._finder = finder

    def find(self, name: str, at: object = None) -> Path | None:
        return self._finder(name)


def read_zone(file: Path, zone: str, existing: Existing, finder: Finder | None = None) -> ZoneContent:
    """`finder` is asked for each file that it includes. Without one, they are sought as for a `file` rule."""
    inputs = _ZoneInputs(file.parent, finder) if finder else Inputs(existing.home)
    problems = Problems()
    context = Context(Lab("", existing.inet, IPv4Address(0), {}, Map()), problems, inputs, State(), 0)
    sets: dict[tuple[str, str], dict[str, None]] = {}
    try:
        for record in zonefile.read(zonefile.load(file, None, context), zone, context):
            sets.setdefault((str(record.name), record.kind), {})[str(record.data)] = None
        read_problems = list(problems)
    except LabError as failure:
        read_problems = failure.problems
    mistakes = [
        f"{problem.pos or file.name}: {problem.message}; fix that for {plain(zone)} to load"
        for problem in read_problems
        if problem.severity == "error"
    ]
    return ZoneContent(zone, file, {key: list(data) for key, data in sets.items()}, mistakes[:1])


def questions(zones: Mapping[str, ZoneContent]) -> list[Question]:
    """Each zone's SOA, whose serial may change, and a few of its records."""
    questions: list[Question] = []
    for number, (zone, content) in enumerate(list(zones.items())[:_MOST_ZONES]):
        if PLAIN_NAME.fullmatch(zone):
            questions += [Question(zone, "SOA"), *(content.samples(zones) if number < _MOST_SAMPLED else ())]
    return questions


def file_rule(zone: str, file: Path, existing: Existing) -> str:
    path = existing.spell(file)
    return f"{plain(zone)} file " + (f'"{path}"' if re.search(r"[\s;()#]", path) else path)
