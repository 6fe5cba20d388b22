"""Reads a zone file for the questions that a check can ask, and their answers."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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
from dnsb.images.dns.zones.zone import Record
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
    data: Sequence[str] | None = None
    rcode: str = ""
    # A resolver could fetch the same answer, and so hide that it lacks its own copy of the zone.
    from_copy: bool = False
    # For a referral: its NS records and its glue.
    authority: Sequence[str] = ()
    additional: Sequence[str] = ()

    def check(self, via: str, client: str = "") -> dict[str, Any]:
        return {
            "dns": f"{plain(self.name)} {self.kind}",
            "via": via,
            **({"from": client} if client else {}),
            **({} if self.data is None else {"expect": list(self.data)}),
            **({"rcode": self.rcode} if self.rcode else {}),
            **({"flags": ["aa"]} if self.from_copy else {}),
            **(
                {"authority": list(self.authority), "additional": list(self.additional)}
                if self.authority
                else {}
            ),
        }


class ZoneContent(NamedTuple):
    zone: str
    file: Path | None
    # The data by name and type.
    sets: Mapping[tuple[str, str], Sequence[str]]
    mistakes: Sequence[str] = ()

    def answers(self, others: Collection[str] = ()) -> Iterator[Question]:
        """What a server answers from this zone, if it has the zones `others` too."""
        cuts = {name for name, kind in self.sets if kind in ("NS", "DNAME")} | set(others)
        cuts = {cut for cut in cuts if cut != self.zone and names.within(cut, self.zone)}
        aliases = {name for name, kind in self.sets if kind == "CNAME"}
        # A host says more about a zone than its name servers' addresses do.
        servers = self.sets.get((self.zone, "NS"), ())
        for (name, kind), data in sorted(self.sets.items(), key=lambda entry: entry[0][0] in servers):
            if (
                kind in _TYPES
                and (kind == "CNAME" or name not in aliases)
                and PLAIN_NAME.fullmatch(name)
                and names.within(name, self.zone)
                and cuts.isdisjoint((name, *names.ancestors(name)))
                and sum(map(len, data)) <= _LONGEST_ANSWER
            ):
                yield Question(name, kind, data)

    def samples(self, others: Collection[str] = ()) -> list[Question]:
        by_type: dict[str, Question] = {}
        for question in self.answers(others):
            by_type.setdefault(question.kind, question)
        return [by_type[kind] for kind in _TYPES if kind in by_type]

    def name_servers(self, others: Collection[str]) -> Iterator[Question]:
        """The addresses of its own name servers."""
        servers = {server.lower() for server in self.sets.get((self.zone, "NS"), ())}
        return (q for q in self.answers(others) if q.name in servers and q.kind in ("A", "AAAA"))

    def referrals(self, others: Collection[str]) -> Iterator[Question]:
        """Its delegations that have glue. Servers differ on glue that is not below its own delegation."""
        cuts = [name for name, kind in self.sets if kind == "NS" and name != self.zone]
        closed = {*cuts, *(zone for zone in others if not names.within(self.zone, zone))}
        for cut in cuts:
            servers = [server.lower() for server in self.sets[cut, "NS"]]
            inner = [server for server in servers if names.within(server, cut)]
            glue = [
                f"{n} {kind} {a}"
                for n in inner
                for kind in ("A", "AAAA")
                for a in self.sets.get((n, kind), ())
            ]
            if (
                0 < sum(map(len, glue)) <= _LONGEST_ANSWER
                and all(map(PLAIN_NAME.fullmatch, (cut, *servers)))
                and names.within(cut, self.zone)
                and cut not in others
                and closed.isdisjoint(names.ancestors(cut))
                and not any(names.within(server, zone) for server in {*servers} - {*inner} for zone in others)
            ):
                yield Question(cut, "NS", authority=[f"{cut} NS {n}" for n in servers], additional=glue)

    def sample(self) -> Question:
        return next(iter(self.samples()), Question(self.zone, "SOA"))

    def lacks(self, name: str) -> bool:
        """Whether the name surely does not exist: no wildcard, delegation or DNAME is near it."""
        above = {name for name in names.ancestors(name) if names.within(name, self.zone)}
        return not any(
            names.within(owner, name)
            or (owner.startswith("*.") and owner[2:] in above)
            or (owner in above and (kind == "DNAME" or (kind == "NS" and owner != self.zone)))
            for owner, kind in self.sets
        )


def content_of(zone: str, records: Iterable[Record]) -> ZoneContent:
    sets: dict[tuple[str, str], dict[str, None]] = {}
    for record in records:
        sets.setdefault((str(record.name), record.kind), {})[str(record.data)] = None
    return ZoneContent(zone, None, {key: list(data) for key, data in sets.items()})


class _ZoneInputs(Inputs):
    def __init__(self, root: Path, finder: Finder) -> None:
        super().__init__(root)
        self._finder = finder

    def find(self, name: str, at: object = None) -> Path | None:
        return self._finder(name)


def read_zone(file: Path, zone: str, existing: Existing, finder: Finder | None = None) -> ZoneContent:
    """`finder` is asked for each file that it includes. Without one, they are sought as for a rule."""
    inputs = _ZoneInputs(file.parent, finder) if finder else Inputs(existing.home)
    problems = Problems()
    context = Context(Lab("", existing.inet, IPv4Address(0), {}, Map()), problems, inputs, State(), 0)
    records: list[Record] = []
    try:
        records += zonefile.read(zonefile.load(file, None, context), zone, context)
        read_problems = list(problems)
    except LabError as failure:
        read_problems = failure.problems
    mistakes = [
        f"{problem.pos or file.name}: {problem.message}; fix that for {plain(zone)} to load"
        for problem in read_problems
        if problem.severity == "error"
    ]
    return content_of(zone, records)._replace(file=file, mistakes=mistakes[:1])


def questions(zones: Mapping[str, ZoneContent]) -> list[Question]:
    """Each zone's SOA, whose serial may change, and a few of its records."""
    questions: list[Question] = []
    for number, (zone, content) in enumerate(list(zones.items())[:_MOST_ZONES]):
        if PLAIN_NAME.fullmatch(zone):
            questions += [Question(zone, "SOA"), *(content.samples(zones) if number < _MOST_SAMPLED else ())]
    return questions


def zone_rule(zone: str, kind: str, file: Path, existing: Existing) -> str:
    path = existing.spell(file)
    return f"{plain(zone)} {kind} " + (f'"{path}"' if re.search(r"[\s;()#]", path) else path)
