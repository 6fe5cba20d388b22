"""Chooses among Kitchen's instances, and the release and the series of Salt that each runs on in the lab."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dnsb.core.model import Variant
from dnsb.core.problems import error, suggest
from dnsb.core.words import some
from dnsb.images.platforms.releases import RELEASES, default_release, nearest_release
from dnsb.images.salt.propose.kitchen import Kitchen, KitchenInstance
from dnsb.images.salt.removed_modules import LAST_WITH_ALL
from dnsb.images.salt.settings import SERIES
from dnsb.interfaces.proposal import Proposal

_MOST_NAMED = 6


class SuiteVariant(NamedTuple):
    name: str
    instance: KitchenInstance
    release: str
    series: str


def choose_variants(
    proposal: Proposal, kitchen: Kitchen, dropped: Callable[[KitchenInstance], Sequence[str]]
) -> list[SuiteVariant]:
    """`dropped` gives the modules that an instance's code names and the newest Salt lacks."""
    suites = _suites(proposal, kitchen)
    on_debian = _having(suites, "debian")
    # If nothing runs on Debian, Debian stands in: first for Ubuntu, then for any system.
    first = on_debian or _having(suites, "ubuntu") or suites
    variants: list[SuiteVariant] = []
    optional: list[SuiteVariant] = []
    for suite, instances in suites.items():
        if suite in first:
            variants.append(_default(proposal, kitchen, first[suite], dropped))
        more = list(_others(instances, variants[-1] if suite in first else None))
        (variants if proposal.existing.all_platforms else optional).extend(more)
        if not any(variant.instance.suite == suite for variant in variants):
            remedy = "--all-platforms adds it" if suite in _having(suites, "ubuntu") else "--suite tries it"
            platforms = some([each.platform for each in instances], 3)
            proposal.omitted.append(f"the suite '{suite}', which is only for {platforms}: {remedy}")
    _note_platforms(
        proposal, [each for instances in suites.values() for each in instances], variants, optional
    )
    # The first is the lab's default, which must be one that can run anywhere.
    variants.sort(key=lambda variant: variant.name != variant.instance.suite)
    return _named_apart(variants)


def _suites(proposal: Proposal, kitchen: Kitchen) -> dict[str, list[KitchenInstance]]:
    file, wanted = kitchen.file.name, proposal.existing.suite
    if wanted is not None and wanted not in kitchen.suites:
        raise error(f"{file} has no suite '{wanted}'", hint=suggest(wanted, kitchen.suites))
    names = [wanted] if wanted else sorted(kitchen.suites, key=lambda name: name != "default")
    if others := [name for name in kitchen.suites if name not in names]:
        proposal.omitted.append(f"the other suites, as --suite names one: {', '.join(others)}")
    suites = {name: instances for name in names if (instances := kitchen.instances(name))}
    if not suites:
        return {name: [kitchen.instance(name, "")] for name in names}
    proposal.omitted += (
        f"the suite '{name}', which Kitchen does not run either: it fits no platform; --suite tries it"
        for name in names
        if name not in suites
    )
    return suites


def _having(suites: dict[str, list[KitchenInstance]], system: str) -> dict[str, list[KitchenInstance]]:
    fitting = {
        name: [i for i in each if (i.release or "").startswith(system)] for name, each in suites.items()
    }
    return {name: instances for name, instances in fitting.items() if instances}


def _number(release: str | None) -> float:
    return float((release or "").partition(":")[2] or 0)


def _nearest_series(series: str) -> str:
    return min(SERIES, key=lambda ours: abs(int(ours) - int(series)))


def _default(
    proposal: Proposal,
    kitchen: Kitchen,
    instances: list[KitchenInstance],
    dropped: Callable[[KitchenInstance], Sequence[str]],
) -> SuiteVariant:
    release = default_release(each.release or "" for each in instances)
    # The newest series that it names on the nearest release.
    ranked = sorted(
        instances,
        key=lambda each: (
            each.release == release,
            each.series in SERIES,
            _number(each.release),
            each.series or "",
        ),
        reverse=True,
    )
    chosen, file = ranked[0], kitchen.file.name
    series = _nearest_series(chosen.series) if chosen.series else SERIES[0]
    if series > LAST_WITH_ALL and (gone := dropped(chosen)):
        older = (
            i for i in ranked if i.release == chosen.release and i.series in SERIES and i.series != series
        )
        chosen = next(older, chosen)
        if chosen.series != series:
            series = chosen.series if chosen.series in SERIES else LAST_WITH_ALL
            proposal.guessed.append(f"Salt {series}, as later ones lack what the code names: {some(gone)}")
    elif chosen.series and chosen.series != series:
        proposal.guessed.append(f"Salt {series}, the nearest that dnsb has to the {chosen.series} of {file}")
    if not (chosen.release or "").startswith("debian"):
        named = some([each.platform for each in instances], 3)
        which = f"is for {named}, and no such platform is tried" if named else "names no platform for it"
        proposal.guessed.append(f"that the code runs on {release}, though {file} {which}")
    elif chosen.release != release:
        proposal.guessed.append(f"{release}, the nearest that dnsb has to the {chosen.release} of {file}")
    return SuiteVariant(chosen.suite, chosen, release, series)


def _others(instances: list[KitchenInstance], default: SuiteVariant | None) -> Iterator[SuiteVariant]:
    """Each pair that dnsb has; then each release, and each series, that no such pair covers."""
    usable = [each for each in instances if each.release]
    if not usable:
        return
    release = default.release if default else nearest_release(max(str(each.release) for each in usable))
    series = default.series if default else _nearest_series(max(each.series or "0" for each in usable))
    series = series if default or any(each.series for each in usable) else SERIES[0]
    pairs = [(release, series)] if default else []
    for each in sorted(usable, key=lambda each: each.release not in RELEASES or each.series not in SERIES):
        has_release, has_series = each.release in RELEASES, each.series in SERIES
        pair = (str(each.release) if has_release else release, str(each.series) if has_series else series)
        new_release = has_release and all(pair[0] != other[0] for other in pairs)
        new_series = has_series and all(pair[1] != other[1] for other in pairs)
        if pair not in pairs and (not pairs or new_release or new_series or (has_release and has_series)):
            pairs.append(pair)
            yield SuiteVariant(f"{each.suite}-{pair[0].replace(':', '-')}-{pair[1]}", each, *pair)


def _note_platforms(
    proposal: Proposal,
    instances: list[KitchenInstance],
    variants: list[SuiteVariant],
    optional: list[SuiteVariant],
) -> None:
    if names := list(dict.fromkeys(variant.instance.platform for variant in optional)):
        proposal.omitted.append(f"the platforms {', '.join(names)}, which --all-platforms adds")
    known = {"", *(each.instance.platform for each in (*variants, *optional) if each.instance.release)}
    left = {each.platform: each for each in instances if each.platform not in known}
    if len(left) > _MOST_NAMED:
        # There may be a hundred. Those of a release that dnsb has are named, and the others' systems.
        systems = dict.fromkeys(
            name if each.release in RELEASES else each.release or re.split(r"[-_:\d]", name)[0] or name
            for name, each in left.items()
        )
        proposal.omitted.append(f"{len(left)} more platforms: {', '.join(systems)}")
    elif left:
        proposal.omitted.append(f"the platforms {', '.join(left)}")
    for variant in variants:
        named = variant.instance
        if variant.name != named.suite and (named.release, named.series or variant.series) != variant[2:]:
            proposal.guessed.append(f"{variant.release} with Salt {variant.series} for {named.platform}")


def _named_apart(variants: list[SuiteVariant]) -> list[SuiteVariant]:
    named: dict[str, SuiteVariant] = {}
    for variant in variants:
        name = re.sub(r"[^A-Za-z0-9_.-]+", "-", variant.name).strip("_.-") or "suite"
        # Names that differ only in case or punctuation would share their containers.
        name = f"{name}-{len(named) + 1}" if Variant(name).suffix in named else name
        named[Variant(name).suffix] = variant._replace(name=name)
    return list(named.values())
