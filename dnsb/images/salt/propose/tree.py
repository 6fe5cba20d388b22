"""A lab for a state tree: a master, and minions that its top file gives states to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any

from dnsb.core.problems import LabError, error
from dnsb.core.values import listed
from dnsb.core.words import plural, some
from dnsb.images.salt.propose.code import find_sls, follow_includes, root_at
from dnsb.images.salt.propose.layout import RepositoryLayout, has_states, spare_pillars
from dnsb.images.salt.propose.listing import list_nodes
from dnsb.images.salt.propose.master import carried, read_settings
from dnsb.images.salt.propose.proposal import SaltProposal
from dnsb.images.salt.propose.reading import loose_mapping, mapping, read, subfolders
from dnsb.images.salt.propose.targets import MinionIdentity, Targets, Top, entries, read_top
from dnsb.images.salt.settings import merge_settings
from dnsb.images.salt.trees import Root
from dnsb.interfaces.proposal import Existing, Proposal

# Each installs packages, so more would strain a laptop.
_MOST_MINIONS = 5
KIND = "a Salt state tree"
MASTER = "salt"
_READS_PILLAR = re.compile(r"\bpillar(\[|\.\w)|\w_pillar:")


def propose_tree(existing: Existing, layout: RepositoryLayout) -> Proposal:
    proposal = SaltProposal(existing, KIND)
    tree = StateTree(proposal, layout)
    minions = _minions(proposal, tree.targets, tree.top, tree.pillar_top)
    builds: dict[str, dict[str, Any]] = {MASTER: tree.master()}
    for minion in minions:
        builds[name := _service_name(minion, list(builds))] = _service(minion)
        proposal.grant_systemd(name, _systemd_need(proposal, tree.targets, minion, tree.top, tree.states))
    if layout.minion:
        files = some([proposal.show(path) for path in layout.minion])
        proposal.omitted.append(f"the minions' settings in {files}: a minion's 'salt.config' can take them")
    proposal.add_nodes(builds, "*")
    return proposal


class StateTree:
    def __init__(self, proposal: SaltProposal, layout: RepositoryLayout) -> None:
        self._proposal = proposal
        proposal.found.append(f"the top file {proposal.show(layout.states / 'top.sls')}")
        pillar_folder = _pillar_folder(proposal, layout)
        self._settings = read_settings(proposal, layout.master, pillar_folder)
        self.top, self.states = _tree(proposal, layout.states, self._settings.get("file_roots"))
        self.pillar_top: Top = {}
        self._pillar: dict[str, list[Root]] = {}
        if pillar_folder:
            proposal.found.append(f"the pillar's top file {proposal.show(pillar_folder / 'top.sls')}")
            self.pillar_top, self._pillar = _tree(proposal, pillar_folder, self._settings.get("pillar_roots"))
        self._groups = mapping(self._settings.get("nodegroups"))
        data = [
            (target, cache(partial(_pillar_data, self._pillar[environment], names)))
            for environment, part in self.pillar_top.items()
            for target, names in part
        ]
        self.targets = Targets(self._groups, data)
        if not any(names for part in self.top.values() for _, names in part):
            raise error("the top file gives no minion a state", hint="list the SLS under base: {'*': [...]}")

    def master(self) -> dict[str, Any]:
        """The keys of a master that serves the tree, and lists a node for each target."""
        proposal, code = self._proposal, []
        for environment, roots in self.states.items():
            given = [name for _, names in self.top.get(environment, ()) for name in names]
            code += proposal.follow(roots, given, "top.sls")
        _note_lacking(proposal, self.top, self._groups, () if self._pillar else code)
        salt: dict[str, Any] = {"states": _spell(proposal, self.states)}
        if self._pillar:
            salt |= {"pillar": _spell(proposal, self._pillar), **proposal.gpg_keys(self._pillar["base"])}
        if config := carried(proposal, self._settings):
            salt["config"] = config
        return {
            "ref": "std:master",
            "salt": salt | list_nodes(proposal, self.targets, self.top, self.pillar_top),
        }


def serves_states(proposal: Proposal, layout: RepositoryLayout) -> bool:
    """Beside a Kitchen file, a top.sls may be a pillar's, or beyond reading. The suites then still count."""
    try:
        parts = read_top(layout.states / "top.sls").values()
    except LabError as failure:
        proposal.omitted += (
            f"nodes to compile for {each.pos}, as {each.message}" for each in failure.problems
        )
        return False
    return has_states(layout.states) and any(names for part in parts for _, names in entries(part))


def _pillar_data(roots: Sequence[Root], names: Sequence[str]) -> Any:
    files = follow_includes(roots, names).files
    return reduce(merge_settings, (loose_mapping(path, template=True) for path in files), {})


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
    top: Top = {}
    files = [folder / "top.sls"]
    for file in files:
        written = read_top(file)
        included = (find_sls([root_at(folder)], str(name)) for name in listed(written.pop("include", None)))
        files += [path for path in included if path and path not in files]
        for name, part in written.items():
            top.setdefault(name, []).extend(entries(part))
    if unused := [name for name in mapping(configured) if name not in ("base", "__env__", *top)]:
        shown = proposal.show(files[0])
        proposal.omitted.append(f"the master's environments {some(unused)}, which {shown} does not name")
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
    # An id that the pillar knows brings its data with it.
    named = (targets.example(target) for part in pillar_top.values() for target, _ in part)
    known = [MinionIdentity(minion.id) for minion in named if minion and minion.id]
    minions: list[MinionIdentity] = []
    examples = {target: targets.example(target, known) for target in wanted}
    # The narrow targets go first, as their minions may match the wide ones too.
    for target in sorted(wanted, key=lambda target: (examples[target] == MinionIdentity(), "*" in target)):
        example = examples[target]
        if example and len(minions) < _MOST_MINIONS and not any(targets.matches(target, m) for m in minions):
            if example == MinionIdentity():
                example = next((minion for minion in known if targets.matches(target, minion)), example)
            if example.id and any(example.id == minion.id for minion in minions):
                continue
            minions.append(example)
            proposal.guessed.append(f"the minion {_words(example)} for the target '{target}'")
    if left := [t for t in wanted if not any(targets.matches(t, m) for m in minions)]:
        proposal.omitted.append(
            f"a container for {plural(len(left), 'target')}: "
            "to converge one, add a minion whose 'id' or 'grains' fit"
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
    if grains := minion.static_grains():
        salt["grains"] = grains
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
