"""Reads which classes Onceover compiles on which systems."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dnsb.core.inputs import Inputs
from dnsb.core.values import listed
from dnsb.images.agents.example_names import compiled
from dnsb.images.agents.named_platforms import platforms_for
from dnsb.images.puppet import module
from dnsb.images.puppet.propose.settings import mapping, read_settings
from dnsb.interfaces.proposal import Proposal

CONFIG = "spec/onceover.yaml"


def platforms_by_class(
    folder: Path, classes: Sequence[str], proposal: Proposal, inputs: Inputs
) -> dict[str, list[str]]:
    """`classes` are those that the repository defines. A class whose platforms dnsb all lacks has none."""
    config = read_settings(folder / CONFIG, inputs)
    names = _Names(config, classes)
    nodes: dict[str, list[str]] = {}
    for test in listed(config.get("test_matrix")):
        for group, settings in mapping(test).items():
            for name in names.members(mapping(settings).get("classes")):
                nodes.setdefault(name, []).extend(names.members(group))
    platforms = _platforms(folder, config, [n for each in nodes.values() for n in each], proposal, inputs)
    _name_the_rest(folder, config, names.unknown, proposal, inputs)
    return {
        name: list(dict.fromkeys(platforms[node] for node in each if node in platforms))
        for name, each in nodes.items()
    }


class _Names:
    """Classes, nodes and their groups, which share one namespace."""

    def __init__(self, config: Mapping[str, Any], defined: Sequence[str]) -> None:
        self.unknown: list[str] = []
        self._groups: dict[str, list[str]] = {}
        self._nodes = [str(name) for name in listed(config.get("nodes"))]
        written = [str(name) for name in listed(config.get("classes"))]
        # A pattern under `classes` picks from the code, and a later one from `classes`.
        self._classes = [*defined, *(name for name in written if not name.startswith("/"))]
        self._classes = self.members(written)
        self._groups = {"all_nodes": self._nodes, "all_classes": self._classes}
        for key in ("node_groups", "class_groups"):
            for name, members in mapping(config.get(key)).items():
                self._groups[name] = self.members(members)

    def members(self, written: Any) -> list[str]:
        if isinstance(written, dict):
            excluded = self.members(written.get("exclude"))
            return [name for name in self.members(written.get("include")) if name not in excluded]
        return list(dict.fromkeys(name for word in listed(written) for name in self._find(str(word))))

    def _find(self, word: str) -> list[str]:
        if word in self._groups:
            return self._groups[word]
        pattern = compiled(word[1:-1]) if word[:1] == word[-1:] == "/" else None
        names = filter(pattern.search, self._classes) if pattern else {word} & {*self._classes, *self._nodes}
        if not (members := list(names)) and word:
            self.unknown.append(word)
        return members


def _platforms(
    folder: Path, config: Mapping[str, Any], nodes: Sequence[str], proposal: Proposal, inputs: Inputs
) -> dict[str, str]:
    """A node is a file of the repository's, or else one that comes with Onceover, named for its system."""
    factsets = folder / str(mapping(config.get("opts")).get("facts_dir") or "spec/factsets")
    files = {
        node: proposal.existing.spell(factsets / f"{node}.json")
        for node in nodes
        if inputs.kind(factsets / f"{node}.json") == "file"
    }
    if files:
        proposal.found.append(f"the facts of {', '.join(files)}, in {proposal.show(factsets)}")
    return files | platforms_for([node for node in nodes if node not in files], CONFIG, proposal)


def _name_the_rest(
    folder: Path, config: Mapping[str, Any], unknown: Sequence[str], proposal: Proposal, inputs: Inputs
) -> None:
    if unknown:
        proposal.omitted.append(f"{', '.join(dict.fromkeys(unknown))} in {CONFIG}, as nothing here matches")
    if functions := mapping(config.get("functions")):
        proposal.omitted.append(f"Onceover's mocks of {', '.join(functions)}: the real functions are called")
    if hooks := [f"'{key}'" for key in ("before", "after") if config.get(key)]:
        proposal.omitted.append(f"the Ruby under {' and '.join(hooks)} in {CONFIG}")
    if config and any(
        path.suffix == ".pp" for path in module.entries(folder / "spec/pre_conditions", inputs)
    ):
        proposal.omitted.append("spec/pre_conditions: nodes get the main manifest instead")
    if config and inputs.kind(folder / "spec/hiera.yaml") == "file":
        proposal.omitted.append("spec/hiera.yaml: nodes get the environment's own Hiera data")
