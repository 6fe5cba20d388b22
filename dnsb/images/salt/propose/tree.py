"""A lab for a state tree: a master, and minions that its top file gives states to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dnsb.core.problems import error
from dnsb.core.values import listed
from dnsb.core.words import some
from dnsb.images.salt.propose.code import find_sls, root_at
from dnsb.images.salt.propose.layout import RepositoryLayout, spare_pillars
from dnsb.images.salt.propose.master import carried, read_settings
from dnsb.images.salt.propose.proposal import SaltProposal
from dnsb.images.salt.propose.reading import mapping, read, subfolders
from dnsb.images.salt.propose.targets import MinionIdentity, Targets, entries, read_top
from dnsb.images.salt.settings import merge_settings
from dnsb.images.salt.sources import UNKNOWN
from dnsb.images.salt.trees import Root
from dnsb.interfaces.proposal import Existing, Proposal

# Each installs packages, so more would strain a laptop.
_MOST_MINIONS = 5
_READS_PILLAR = re.compile(r"\bpillar(\[|\.\w)|\w_pillar:")
# By environment: each target, with its SLS.
Top = dict[str, list[tuple[str, list[str]]]]


def propose_tree(existing: Existing, layout: RepositoryLayout) -> Proposal:
    proposal = SaltProposal(existing, "a Salt state tree")
    proposal.found.append(f"the top file {proposal.show(layout.states / 'top.sls')}")
    pillar_folder = _pillar_folder(proposal, layout)
    master = read_settings(proposal, layout.master, pillar_folder)
    top, states = _tree(proposal, layout.states, master.get("file_roots"))
    pillar_top: Top = {}
    pillar: dict[str, list[Root]] = {}
    if pillar_folder:
        proposal.found.append(f"the pillar's top file {proposal.show(pillar_folder / 'top.sls')}")
        pillar_top, pillar = _tree(proposal, pillar_folder, master.get("pillar_roots"))
    groups = mapping(master.get("nodegroups"))
    targets = Targets(groups)
    code: list[Path] = []
    minions = _minions(proposal, targets, top, pillar_top)
    for environment, roots in states.items():
        given = (
            names for t, names in top.get(environment, ()) if any(targets.matches(t, m) for m in minions)
        )
        code += proposal.follow(roots, [name for names in given for name in names], "top.sls")
    _note_lacking(proposal, top, groups, () if pillar else code)
    if layout.minion:
        files = some([proposal.show(path) for path in layout.minion])
        proposal.omitted.append(f"the minions' settings in {files}: a minion's 'salt.config' can take them")
    salt: dict[str, Any] = {"states": _spell(proposal, states)}
    if pillar:
        salt |= {"pillar": _spell(proposal, pillar), **proposal.gpg_keys(pillar["base"])}
    if config := carried(proposal, master):
        salt["config"] = config
    builds: dict[str, dict[str, Any]] = {"salt": {"ref": "std:master", "salt": salt}}
    for minion in minions:
        builds[name := _service_name(minion, list(builds))] = _service(minion)
        proposal.grant_systemd(name, _systemd_need(proposal, targets, minion, top, states))
    proposal.add_nodes(builds, "*")
    return proposal


def _systemd_need(
    proposal: SaltProposal, targets: Targets, minion: MinionIdentity, top: Top, states: dict[str, list[Root]]
) -> str | None:
    for environment, roots in states.items():
        for target, names in top.get(environment, ()):
            if not targets.matches(target, minion):
                continue
            if "init:systemd" in target:
                return f"the top file has the target '{target}'"
            if need := proposal.systemd_need(roots, names):
                return need
    return None


def _tree(proposal: SaltProposal, folder: Path, configured: Any) -> tuple[Top, dict[str, list[Root]]]:
    """The top file in `folder`, and the roots of each environment that it names."""
    written = read_top(folder / "top.sls")
    top: Top = {name: list(entries(part)) for name, part in written.items() if name != "include"}
    roots = {}
    for name in dict.fromkeys(["base", *top]):
        named = listed(mapping(configured).get(name))
        paths = [_in_repository(proposal, path) for path in named]
        if len(named) > 1:
            proposal.omitted += (
                f"the master's root {each}, for which no folder here has a like name"
                for each, path in zip(named, paths, strict=True)
                if path is None
            )
        wanted = [sls for _, names in top.get(name, ()) for sls in names]
        beside = [path for path in (folder / name, folder.parent / name) if path.is_dir() and path != folder]
        beside = [path for path in beside if any(find_sls([root_at(path)], sls) for sls in wanted)]
        existing_folders = [path for path in paths if path] or beside[:1]
        if name == "base" and folder not in existing_folders:
            existing_folders = (
                [*existing_folders, folder] if not beside or any(paths) else [folder, *existing_folders]
            )
        if not existing_folders:
            proposal.guessed.append(f"that the environment '{name}' has the files of {proposal.show(folder)}")
        roots[name] = [root_at(path) for path in existing_folders or [folder]]
    return top, roots


def _in_repository(proposal: SaltProposal, path: object) -> Path | None:
    """The folder that a path on the real master stands for: the one that has the most of its end."""
    folder, parts = proposal.existing.folder, Path(str(path)).parts[1:]
    starts = (folder, *subfolders(folder))
    ends = (
        start.joinpath(*parts[skip:]) for skip in range(len(parts)) for start in starts[: 1 if skip else None]
    )
    return next((end for end in ends if end.is_dir()), None)


def _spell(proposal: SaltProposal, roots: dict[str, list[Root]]) -> Any:
    spelled = {name: proposal.spell(each) for name, each in roots.items()}
    return spelled["base"] if len(spelled) == 1 else spelled


def _minions(proposal: SaltProposal, targets: Targets, top: Top, pillar_top: Top) -> list[MinionIdentity]:
    wanted = list(dict.fromkeys(target for part in top.values() for target, names in part if names))
    if not wanted:
        raise error("the top file gives no minion a state", hint="list the SLS under base: {'*': [...]}")
    # An id that the pillar knows brings its data with it.
    named = (targets.example(target) for part in pillar_top.values() for target, _ in part)
    known = [minion.id for minion in named if minion and minion.id]
    minions: list[MinionIdentity] = []
    examples = {target: targets.example(target, known) for target in wanted}
    # The narrow targets go first, as their minions may match the wide ones too.
    for target in sorted(wanted, key=lambda target: (examples[target] == MinionIdentity(), "*" in target)):
        example = examples[target]
        if example and len(minions) < _MOST_MINIONS and not any(targets.matches(target, m) for m in minions):
            if example == MinionIdentity():
                example = MinionIdentity(
                    next((name for name in known if targets.matches(target, MinionIdentity(name))), None)
                )
            if example.id and any(example.id == minion.id for minion in minions):
                continue
            minions.append(example)
            proposal.guessed.append(f"the minion {_words(example)} for the target '{target}'")
    left = [t.replace(UNKNOWN, "...") for t in wanted if not any(targets.matches(t, m) for m in minions)]
    if left:
        proposal.guessed.append(
            f"that these targets can go untried: {some(left)}; "
            "to try one, add a minion whose 'id' or 'grains' fit"
        )
    return minions or [MinionIdentity()]


def _words(minion: MinionIdentity) -> str:
    grains = [f"{key}={value}" for key, values in minion.grains.items() for value in values]
    return " ".join([f"'{minion.id}'"] * bool(minion.id) + ["with", *grains] * bool(grains)) or "of any id"


def _service_name(minion: MinionIdentity, taken: Sequence[str]) -> str:
    words = minion.id or next((values[0] for values in minion.grains.values()), "")
    stem = re.sub(r"[^a-z0-9]+", "-", words.partition(".")[0].lower())[:30].strip("-")
    stem = stem if re.match("[a-z]", stem) else f"minion-{stem}".rstrip("-")
    return next(name for name in (stem, *(f"{stem}-{n}" for n in range(2, 9))) if name not in taken)


def _service(minion: MinionIdentity) -> dict[str, Any]:
    salt: dict[str, Any] = {"id": minion.id} if minion.id else {}
    for key, values in minion.grains.items():
        # Code looks in a grain such as `roles` as in a list.
        grain: Any = list(values) if len(values) > 1 or key.endswith("s") else values[0]
        for part in reversed(key.split(":")):
            grain = {part: grain}
        salt["grains"] = merge_settings(salt.get("grains"), grain)
    return {"ref": "std:minion", **({"salt": salt} if salt else {})}


def _pillar_folder(proposal: SaltProposal, layout: RepositoryLayout) -> Path | None:
    if layout.pillar:
        return layout.pillar
    spare = spare_pillars(proposal.existing.folder)
    if spare:
        first, *others = map(proposal.show, spare)
        also = f", or else {some(others)}" if others else ""
        proposal.guessed.append(f"that {first} can stand in for the pillar{also}")
    return spare[0] if spare else None


def _note_lacking(proposal: SaltProposal, top: Top, groups: dict[str, Any], unfed: Sequence[Path]) -> None:
    """`unfed` is the code of a lab that has no pillar."""
    named = (name for part in top.values() for target, _ in part for name in re.findall(r"\bN@(\S+)", target))
    if unknown := [name for name in dict.fromkeys(named) if name not in groups]:
        proposal.missing.append(f"the node groups {some(unknown)}: set 'nodegroups' under 'salt.config'")
    for path in unfed:
        if match := _READS_PILLAR.search(text := read(path)):
            line = text.count("\n", 0, match.start()) + 1
            proposal.missing.append(
                f"a pillar, which {proposal.show(path)}:{line} reads: name its folder under 'salt.pillar'"
            )
            return
