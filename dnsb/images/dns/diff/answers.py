"""Asks both sides, and keeps the answers that differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

from dnsb.core.difference import Contents
from dnsb.core.parallel import in_parallel
from dnsb.images.dns.diff import configs
from dnsb.images.dns.diff.shown import changed_fields, comparable, is_empty, resource
from dnsb.images.dns.diff.sides import DnsSide, held_zones
from dnsb.images.dns.diff.viewpoints import NEW, Gists, Viewpoint, viewpoints
from dnsb.images.dns.query.packets import Gist, gist_of
from dnsb.images.dns.query.questions import Question
from dnsb.images.dns.query.zone_questions import absent_below, questions_for
from dnsb.images.dns.zones import names

# A resolver asks others for each answer, so it gets the changed questions first, and only so many in all.
MOST_RESOLVED = 1000
_TRIGGERS = ("rpz-ip", "rpz-nsdname", "rpz-nsip", "rpz-client-ip")


class AnswerChanges:
    def __init__(self, sides: Sequence[DnsSide], servers: Sequence[str], clients: Sequence[str]) -> None:
        self.sides = sides
        declared = {zone.name for side in sides for x in side.servers for zone in side.replica.specs[x].zones}
        self.zones = sorted(declared)
        listed = declared.union(*(side.contents for side in sides))
        self.questions = {zone: self._questions_for(zone) for zone in sorted(listed)}
        self._probes = {(absent_below(zone), "A") for zone in self.zones}
        each = in_parallel(lambda server: viewpoints(server, sides, clients, self.zones), servers)
        self.points = list(chain.from_iterable(each))
        # The zones that each viewpoint is asked in full, and the answers that differ there.
        self.covered = self._share_out_zones()
        self.changed: dict[Viewpoint, dict[Question, Gists]] = {point: {} for point in self.points}
        in_parallel(self._ask_zones, self.points)
        # What has changed in the zones themselves, before any alias or resolver repeats it.
        self.in_zones = {point: list(changed) for point, changed in self.changed.items()}
        in_parallel(self._ask_aliases, self.points)
        self._to_resolve = dict.fromkeys(chain(*self.changed.values(), *self.questions.values()))
        self.is_sampled = False
        in_parallel(self._ask_resolver, [point for point in self.points if point.recurses])
        self._resources: dict[Viewpoint, tuple[Contents, Contents]] = {}

    def resources(self, point: Viewpoint) -> tuple[Contents, Contents]:
        """Servers with the same changes get the same objects."""
        twin = next((x for x in self._resources if self.changed[x] == self.changed[point]), None)
        self._resources[point] = self._resources[twin] if twin else self._as_resources(point)
        return self._resources[point]

    def _as_resources(self, point: Viewpoint) -> tuple[Contents, Contents]:
        before: Contents = {}
        after: Contents = {}
        nearest = {name.partition(".")[2] for name, _ in self.changed[point]} - {""}
        parents = nearest.union(*map(names.ancestors, nearest)) - self.questions.keys()
        for question, gists in self.changed[point].items():
            absent = [is_empty(gist) for gist in gists]
            # The lack of an answer shows only beside another lack, such as NXDOMAIN beside no data.
            # That a name comes and goes with those below it needs no word.
            if all(absent) and (not all(gists) or question[0] in parents):
                continue
            old, new = (
                gist if all(absent) or not lacks else None for gist, lacks in zip(gists, absent, strict=True)
            )
            name = " ".join(question)
            if old and new:
                before[name], after[name] = changed_fields(question, old, new)
            elif gist := old or new:
                (before if old else after)[name] = resource(question, gist)
        return before, after

    def unasked(self, server: str) -> list[tuple[str, str]]:
        """Its zones, each with its view, that no client gets on a side that has them."""
        points = [point for point in self.points if point.server == server]
        return sorted(
            {
                (zone.name, zone.view)
                for number, side in enumerate(self.sides)
                for zone in held_zones(side.replica, server)
                if not any(x.views[number] == zone.view and x.serves(zone.name)[number] for x in points)
            }
        )

    def _questions_for(self, zone: str) -> list[Question]:
        versions = [side.contents.get(zone) or [set()] for side in self.sides]
        return questions_for(zone, list(chain.from_iterable(versions)))

    def _share_out_zones(self) -> dict[Viewpoint, list[str]]:
        covered: dict[Viewpoint, list[str]] = {point: [] for point in self.points}
        done = set()
        for point in self.points:
            for zone in self.zones:
                key = point.server, point.views, zone
                if any(point.serves(zone)) and not self._fails(point, zone) and key not in done:
                    done.add(key)
                    covered[point].append(zone)
        return covered

    def _fails(self, point: Viewpoint, zone: str) -> bool:
        """Whether a side has the zone but does not serve it. Its SOA then tells all."""
        return any(
            self._has(point, number, zone) and not serves for number, serves in enumerate(point.serves(zone))
        )

    def _has(self, point: Viewpoint, side: int, zone: str) -> bool:
        held = held_zones(self.sides[side].replica, point.server)
        return any(served.name == zone and served.view in ("", point.views[side]) for served in held)

    def _ask_zones(self, point: Viewpoint) -> None:
        for zone in self.zones:
            if self._fails(point, zone) and self._is_news(point, (zone, "SOA"), recurse=False):
                self._keep(point, [(zone, "SOA")], recurse=False)
        point.ask(chain.from_iterable(self.questions[zone] for zone in self.covered[point]))
        for zone in self.covered[point]:
            self._keep(point, self.questions[zone], recurse=False, served=point.serves(zone))

    def _ask_aliases(self, point: Viewpoint) -> None:
        """What an alias leads to is part of its answer."""
        pending = [question for question in self.changed[point] if question[1] != "CNAME"]
        aliases = defaultdict(list)
        for (name, kind), wires in point.replies[False].items() if pending else ():
            for record in gist_of(wires[NEW]).answer if kind == "CNAME" else ():
                aliases[record.target].append(name)
        asked: dict[Question, None] = {}
        while pending:
            name, kind = pending.pop()
            fresh = [(alias, kind) for alias in aliases.get(name, ()) if (alias, kind) not in asked]
            asked |= dict.fromkeys(fresh)
            pending += fresh
        point.ask(asked)
        self._keep(point, asked, recurse=False)

    def _ask_resolver(self, point: Viewpoint) -> None:
        probed = [
            question for question in point.replies[True] if self._is_news(point, question, recurse=True)
        ]
        self._keep(point, probed, recurse=True)
        if not point.is_first:
            return
        failing = {z for z in self.zones if any(x and x.is_failure for x in point.gists((z, "SOA"), True))}
        specs = [side.replica.specs[point.server] for side in self.sides if point.server in side.servers]
        policies = {zone for spec in specs for zone in configs.policy_zones(spec)}
        own = {question for spec in specs for question in configs.local_questions(spec)}
        own.update(self._triggers(policies))
        left_out = failing | policies
        others = (question for question in self._to_resolve if self.zone_of(question[0]) not in left_out)
        asked = list(islice(others, MOST_RESOLVED + 1))
        self.is_sampled |= len(asked) > MOST_RESOLVED
        asked = [*sorted(own), *asked[:MOST_RESOLVED]]
        point.ask(asked, recurse=True)
        self._keep(point, asked, recurse=True)

    def _triggers(self, policies: Collection[str]) -> Iterator[Question]:
        """The names that policy zones rewrite."""
        for zone in policies:
            versions = (version for side in self.sides for version in side.contents.get(zone, ()))
            for name, kind in chain.from_iterable(versions):
                trigger = name.removesuffix(zone)
                if trigger not in ("", name) and trigger.split(".")[-2] not in _TRIGGERS:
                    yield trigger, "A" if kind in ("CNAME", "RRSIG", "NSEC") else kind

    def zone_of(self, name: str, zones: Collection[str] | None = None) -> str | None:
        zones = self.questions if zones is None else zones
        return next((zone for zone in (name, *names.ancestors(name)) if zone in zones), None)

    def _is_news(self, point: Viewpoint, question: Question, recurse: bool) -> bool:
        """False for what the first viewpoint of the same view shows already."""
        if point.is_first:
            return True
        first = next(x for x in self.points if (x.server, x.views) == (point.server, point.views))
        ours, theirs = (
            [gist and comparable(gist) for gist in x.gists(question, recurse)] for x in (point, first)
        )
        return ours != theirs

    def _keep(
        self, point: Viewpoint, questions: Iterable[Question], recurse: bool, served: Sequence[bool] = ()
    ) -> None:
        """`served` is false for a side that does not have the zone, whose refusals then mean nothing."""
        replies, changed = point.replies[recurse], self.changed[point]
        for question in questions:
            before, after = replies[question]
            if before == after or question in changed:
                continue
            gists: list[Gist | None] = [
                gist and comparable(gist, question in self._probes) for gist in point.gists(question, recurse)
            ]
            for side, serves in enumerate(served):
                if not serves and (gist := gists[side]) and gist.rcode == "REFUSED":
                    gists[side] = None
            if gists[0] != gists[1]:
                changed[question] = gists[0], gists[1]
