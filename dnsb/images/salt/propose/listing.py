"""A listed node for each target of a top file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any

from dnsb.images.agents.listed import DEFAULT_PLATFORM, PLATFORMS
from dnsb.images.agents.named_platforms import USUAL, is_known_system, platforms_for
from dnsb.images.salt.propose.kitchen import kitchen_platforms
from dnsb.images.salt.propose.targets import MinionIdentity, Targets, Top
from dnsb.images.salt.sources import UNKNOWN
from dnsb.interfaces.proposal import Proposal


def list_nodes(proposal: Proposal, targets: Targets, top: Top, pillar_top: Top) -> dict[str, Any]:
    """Returns the master's keys."""
    common = _platforms(proposal)
    listing = _NodeList(targets, common or [DEFAULT_PLATFORM], pillar_top)
    wanted = list(dict.fromkeys(target for part in top.values() for target, names in part if names))
    left: dict[str, list[str]] = {}
    # A target on the pillar is best served by a node that another has brought. One id has only one choice.
    for target in sorted(
        wanted, key=lambda each: (targets.reads_pillar(each), bool(re.search("[*?@]", each)))
    ):
        if not listing.add(target):
            left.setdefault(_why_not(target, targets), []).append(f"'{target.replace(UNKNOWN, '...')}'")
    proposal.omitted += (f"a node to compile for {', '.join(names)}: {why}" for why, names in left.items())
    if computed := [t for part in top.values() for t, names in part if any(UNKNOWN in n for n in names)]:
        proposal.omitted.append(
            f"the states that Jinja picks for '{computed[0].replace(UNKNOWN, '...')}' in the top file: "
            "list nodes with the ids or grains that it reads"
        )
    nodes = {
        name: ({"grains": grains} if (grains := minion.static_grains()) else {}, listing.platforms[name])
        for name, minion in listing.minions.items()
    }
    if not common:
        nodes = {name: (keys, [] if on == [DEFAULT_PLATFORM] else on) for name, (keys, on) in nodes.items()}
    return proposal.list_nodes(nodes, "for the targets of the top file")


def _platforms(proposal: Proposal) -> list[str]:
    file, platforms = kitchen_platforms(proposal.existing.folder)
    names = [next(filter(is_known_system, names), names[-1]) for names in platforms]
    return list(dict.fromkeys(platforms_for(names, file, proposal).values()))


def _why_not(target: str, targets: Targets) -> str:
    if UNKNOWN in target:
        return "Jinja computes it"
    if targets.reads_pillar(target):
        return "no node was found whose pillar fits; --coverage shows whether one gets its states"
    if targets.reads_system(target):
        return "no platform of dnsb's fits; 'platforms' also takes a file of grains"
    return "no id or grains were found that fit"


class _NodeList:
    def __init__(self, targets: Targets, common: Sequence[str], pillar_top: Top) -> None:
        self._targets, self._common = targets, common
        self.minions: dict[str, MinionIdentity] = {}
        self.platforms: dict[str, list[str]] = {}
        self._served: dict[str, list[str]] = {}
        # A minion that the pillar knows brings its data with it.
        named = (targets.example(t, platform=common[0]) for part in pillar_top.values() for t, _ in part)
        self._known = [minion for minion in named if minion]

    def add(self, target: str) -> bool:
        if self._targets.reads_pillar(target) and any(
            self._targets.matches(target, minion._replace(platform=platform))
            for name, minion in self.minions.items()
            for platform in self.platforms[name]
        ):
            return True
        # Other platforms count only for a target that fits none of the tree's own.
        others = [name for name in dict.fromkeys((*USUAL, *reversed(PLATFORMS))) if name not in self._common]
        for platform in (*self._common, *others):
            examples = list(islice(self._examples(target, platform), 200))
            known = {minion.id for minion in self._known}
            # A node of its own shows the target's states alone, unless that would cost it its pillar.
            examples.sort(key=lambda minion: minion.id in self.minions and minion.id not in known)
            if any(self._take(target, minion) for minion in examples):
                return True
        return False

    def _examples(self, target: str, platform: str) -> Iterator[MinionIdentity]:
        for minion in self._targets.examples(target, self._known, platform):
            if minion.id:
                yield minion
                continue
            is_usual = all(self._targets.matches(target, minion._replace(platform=p)) for p in self._common)
            words = [values[0] for values in minion.grains.values()] or ["minion" if is_usual else platform]
            stem = re.sub(r"[^a-z0-9]+", "-", "-".join(words).lower())[:40].strip("-")
            stem = stem if re.match("[a-z]", stem) else f"minion-{stem}".rstrip("-")
            numbered = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
            free = next(name for name in numbered if name not in self.minions)
            yield from (minion._replace(id=name) for name in (free, f"node-{len(self.minions) + 1}"))

    def _take(self, target: str, minion: MinionIdentity) -> bool:
        """Two targets may need the same id. Its node then has the grains and platforms of both."""
        name = str(minion.id)
        minion = minion.with_grains(self.minions[name].grains) if name in self.minions else minion

        def fitting(each: str, platforms: Sequence[str]) -> list[str]:
            return [p for p in platforms if self._targets.matches(each, minion._replace(platform=p))]

        before = self.platforms.get(name, [])
        platforms = fitting(target, self._common) or fitting(target, [str(minion.platform)])
        if not platforms or not all(fitting(other, before) for other in self._served.get(name, ())):
            return False
        self.minions[name], self.platforms[name] = minion, list(dict.fromkeys([*before, *platforms]))
        self._served.setdefault(name, []).append(target)
        return True
