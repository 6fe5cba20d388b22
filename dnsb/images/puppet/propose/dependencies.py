"""Finds the modules that some code needs: beside it, or in Debian's packages."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dnsb.core.inputs import Inputs
from dnsb.core.problems import LabError
from dnsb.images.puppet import manifests, module, packaged
from dnsb.images.puppet.module import Requirement
from dnsb.images.puppet.needs import BY_PUPPETFILE, Need, Offer, dependencies_of
from dnsb.images.puppet.propose.proposal import DEBIAN, PuppetProposal

# Types and functions that do not say which module has them, by the start of their names.
_UNQUALIFIED = {
    "stdlib": (
        *("anchor", "file_line", "validate_", "ensure_packages", "ensure_resource", "is_", "str2bool"),
        *("pick", "merge", "deep_merge", "any2array", "member", "has_key", "to_json", "to_yaml", "getvar"),
    ),
    "concat": ("concat",),
    "inifile": ("ini_setting", "ini_subsetting", "create_ini_settings"),
    "firewall": ("firewall",),
    "vcsrepo": ("vcsrepo",),
    "archive": ("archive",),
    "datacat": ("datacat",),
    "alternatives": ("alternative",),
}


def needs_of(name: str, path: Path, inputs: Inputs) -> list[Need]:
    """What the module declares. Without metadata.json, what its manifests use."""
    if module.metadata_if_sound(path, inputs):
        return dependencies_of(name, path, inputs)
    return seen_in(manifests.texts(module.files(path, inputs)))


def seen_in(texts: Iterable[str]) -> list[Need]:
    text = "\n".join(texts)
    words = manifests.called(text)
    names = manifests.modules_used(text)
    names |= {name for name, starts in _UNQUALIFIED.items() if any(word.startswith(starts) for word in words)}
    return [Need(Requirement(name)) for name in sorted(names)]


def resolve(
    needs: Iterable[Need],
    held: Collection[str],
    places: Sequence[Path],
    proposal: PuppetProposal,
    inputs: Inputs,
) -> list[Need]:
    """Adds the very modules that are asked for, from `places`, Debian or afar.

    It says which declared ones are missing, and returns the undeclared ones that it did not find.
    """
    near = _modules_in(places, inputs)
    asked: dict[str, list[Need]] = {}
    taken: dict[str, Offer] = {}
    queue = deque(sorted(needs, key=lambda need: not need.by))
    while queue:
        need = queue.popleft()
        name = need.wanted.name
        if name in held:
            continue
        asked.setdefault(name, []).append(need)
        offer = next((offer for offer in near.get(name, ()) if _meets(offer, asked[name], inputs)), None)
        if offer and offer.path and name not in taken:
            taken[name] = offer
            # r10k installs no dependencies.
            queue.extend(needs_of(name, offer.path, inputs) if need.by != BY_PUPPETFILE else ())
    for name, offer in list(taken.items()):
        if offer.path and _meets(offer, asked[name], inputs):
            proposal.modules.append(offer.path)
            proposal.module_folders[name] = offer.path
            proposal.found.append(f"the module {name}, in {proposal.existing.spell(offer.path)}")
        else:
            del taken[name]
    far = {name: asked[name] for name in asked if name not in taken}
    left = []
    for name in _from_debian(far, {*held, *taken}, proposal, inputs):
        need = _strictest(far[name], near.get(name, []), proposal, inputs)
        if not need.by:
            left.append(need)
        elif proposal.existing.fetch:
            proposal.fetch("puppetfile" if need.by == BY_PUPPETFILE else "dependencies")
            proposal.found.append(f"the module {need}, which the image's build downloads")
        else:
            proposal.missing.append(unfound(need, _others(name, near.get(name, []), proposal)))
    return left


def _meets(offer: Offer, needs: Iterable[Need], inputs: Inputs) -> bool:
    return all(offer.meets(need, inputs) for need in needs)


def _others(name: str, near: list[Offer], proposal: PuppetProposal) -> list[Offer]:
    return [*near, *map(Offer.from_debian, packaged.packages_of(name, proposal.server_series))]


def _strictest(needs: list[Need], near: list[Offer], proposal: PuppetProposal, inputs: Inputs) -> Need:
    others = _others(needs[0].wanted.name, near, proposal)
    return min(needs, key=lambda need: (not need.by, any(offer.meets(need, inputs) for offer in others)))


def _from_debian(
    asked: Mapping[str, list[Need]], held: Collection[str], proposal: PuppetProposal, inputs: Inputs
) -> list[str]:
    """Adds the packages that fit. Returns the names of the other modules."""
    declared = {name for name, needs in asked.items() if any(need.by for need in needs)}
    listed = {name for name, needs in asked.items() if any(need.by == BY_PUPPETFILE for need in needs)}

    def fits(name: str, package: packaged.Package, series: str) -> bool:
        """What it brings along must fit too."""
        if name in declared and proposal.existing.fetch and name not in packaged.CORE:
            return False
        return all(
            other in held
            or (other in declared and other != name and proposal.existing.fetch)
            or (
                (other in listed or name not in listed)
                and _meets(Offer.from_debian(brought), asked.get(other, ()), inputs)
            )
            for other, brought in packaged.installed([package.name], series).items()
        )

    def fitting(series: str) -> dict[str, packaged.Package]:
        pairs = ((name, package) for name in asked for package in packaged.packages_of(name, series))
        return {name: package for name, package in pairs if fits(name, package, series)}

    if proposal.server_series == "7" and len(declared & set(fitting("8"))) > len(
        declared & set(fitting("7"))
    ):
        proposal.server_series = "8"
        proposal.guessed.append(
            f"Puppet 8 to compile, as Debian {DEBIAN['8']}'s modules fit the versions better"
        )
    packages = fitting(proposal.server_series)
    for name, package in packages.items():
        if name in packaged.CORE:
            continue
        proposal.packages.append(package.name)
        if name in declared:
            proposal.found.append(f"the module {asked[name][0]}, in {Offer.from_debian(package)}")
        else:
            # Nothing says whose module the code means.
            proposal.server.setdefault("stand_ins", []).append(name)
            proposal.guessed.append(
                f"{Offer.from_debian(package)} as a stand-in, as the manifests seem to use {name}"
            )
    return [name for name in asked if name not in packages]


def _modules_in(places: Sequence[Path], inputs: Inputs) -> dict[str, list[Offer]]:
    by_name: dict[str, list[Offer]] = {}
    for place in dict.fromkeys(places):
        for entry in module.entries(place, inputs):
            for path in module.unpacked(entry, inputs) or [entry]:
                with suppress(LabError):
                    if module.is_puppets(path, inputs):
                        name = module.name_of(path, module.metadata_if_sound(path, inputs), inputs)
                        by_name.setdefault(name, []).append(Offer.in_folder(name, path, inputs))
    return by_name


def unfound(need: Need, others: Sequence[Offer] = ()) -> str:
    """`others` have the module's name."""
    fetch = "run 'dnsb init --from . --fetch', or " if need.by else ""
    remedy = f"{fetch}add a checkout of it to 'puppet.modules'"
    text = f"the module {need}, which {need.by or 'the code'} needs: {remedy}"
    if others:
        key = "'puppet.modules'" if others[0].path else "the image's 'util'"
        text += f"; or, to test on {others[0]}, add that to {key}, and set 'stand_ins: [{need.wanted.name}]'"
    return text
