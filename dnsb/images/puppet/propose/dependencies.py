"""Finds the modules that some code needs: beside it, or in Debian's packages."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dnsb.core.inputs import Inputs
from dnsb.core.problems import LabError
from dnsb.images.puppet import manifests, module, packaged
from dnsb.images.puppet.module import Requirement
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


class Need(NamedTuple):
    wanted: Requirement
    # Who declares it. Without that, it is only seen in the manifests, maybe for another system.
    by: str = ""


def needs_of(name: str, path: Path, inputs: Inputs) -> list[Need]:
    """What the module declares. Without metadata.json, what its manifests use."""
    said = module.metadata_if_sound(path, inputs)
    if said:
        return [Need(dependency, name) for dependency in said.dependencies]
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
    """Adds what is in `places` or in Debian, with what that needs in turn. Returns the rest."""
    near = _modules_in(places, inputs)
    queue = deque(sorted(needs, key=lambda need: not need.by))
    far: dict[str, Need] = {}
    done = {*held, *packaged.CORE}
    while queue:
        need = queue.popleft()
        name = need.wanted.name
        if name in done or (name in far and (far[name].by or not need.by)):
            continue
        if name not in near:
            far[name] = need
            continue
        done.add(name)
        author, path = max(near[name], key=lambda candidate: candidate[0] == need.wanted.author)
        proposal.modules.append(path)
        proposal.found.append(f"the module {name}{_other(need, author)}, in {proposal.existing.spell(path)}")
        queue.extend(needs_of(name, path, inputs))
    return _from_debian(list(far.values()), proposal)


def _from_debian(needs: list[Need], proposal: PuppetProposal) -> list[Need]:
    def unmet(series: str) -> int:
        packages = [(n, packaged.package_of(n.wanted.name, series, n.wanted.author)) for n in needs if n.by]
        return sum(
            not packaged_as or other.wanted.too_old(packaged_as.version) for other, packaged_as in packages
        )

    if proposal.server_series == "7" and unmet("8") < unmet("7"):
        proposal.server_series = "8"
        proposal.guessed.append(
            f"a server of Puppet 8, as Debian {DEBIAN['8']}'s modules fit the versions better"
        )
    left = []
    for need in needs:
        wanted = need.wanted
        package = packaged.package_of(wanted.name, proposal.server_series, wanted.author)
        if package is None:
            left.append(need)
            continue
        proposal.packages.append(package.name)
        where = f"Debian's {package.name} {package.version}"
        if wanted.too_old(package.version):
            remedy = "if that is too old, put a checkout beside the code and run this again"
            proposal.guessed.append(f"{where} for {wanted} {wanted.versions}; {remedy}")
        elif need.by:
            proposal.found.append(f"the module {wanted}, in {where}")
        else:
            proposal.guessed.append(f"{where}, as the manifests seem to use {wanted}")
    return left


def _other(need: Need, author: str) -> str:
    differs = author and need.wanted.author not in ("", author)
    return f" (by {author}, where {need.by} names {need.wanted.author})" if differs else ""


def _modules_in(places: Sequence[Path], inputs: Inputs) -> dict[str, list[tuple[str, Path]]]:
    """By name: each one's author and folder."""
    by_name: dict[str, list[tuple[str, Path]]] = {}
    for place in dict.fromkeys(places):
        for entry in module.entries(place, inputs):
            for path in module.unpacked(entry, inputs) or [entry]:
                with suppress(LabError):
                    said = module.metadata_if_sound(path, inputs)
                    if module.is_puppets(path, inputs):
                        author = said.identity.author if said else ""
                        by_name.setdefault(module.name_of(path, said, inputs), []).append((author, path))
    return by_name


def unfound(need: Need) -> str:
    wanted = f"{need.wanted} {need.wanted.versions}".strip()
    remedy = "put a checkout of it beside the code and run this again, or add its folder to 'puppet.modules'"
    return f"the module {wanted}, which {need.by or 'the code'} needs, is not in Debian either: {remedy}"
