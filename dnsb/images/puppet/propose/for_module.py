"""A lab for one module: a server that has it and its dependencies, and a node that gets its main class."""

from __future__ import annotations

import re
from pathlib import Path

from dnsb.core.files import Tree
from dnsb.core.inputs import Inputs, display
from dnsb.core.problems import error
from dnsb.images.puppet import manifests, module
from dnsb.images.puppet.propose import dependencies, main_class, systemd
from dnsb.images.puppet.propose.proposal import DEBIAN, VERSIONS, PuppetProposal
from dnsb.images.puppet.versions import satisfies
from dnsb.interfaces.proposal import Existing, Proposal

KIND = "a Puppet module"


def recognise(folder: Path, inputs: Inputs) -> Path | None:
    """The module's own folder."""
    if len(unpacked := module.unpacked(folder, inputs)) == 1:
        return unpacked[0]

    def has(name: str) -> bool:
        return inputs.kind(folder / name) == "file"

    environment = has("environment.conf") or (has("manifests/site.pp") and not has("manifests/init.pp"))
    return folder if not environment and module.is_puppets(folder, inputs) else None


def propose(existing: Existing, folder: Path, inputs: Inputs) -> Proposal:
    said = module.metadata(folder, inputs)
    name = module.name_of(folder, said, inputs)
    if not re.fullmatch(module.MODULE, name):
        hint = 'name it in metadata.json, as {"name": "AUTHOR-MODULE"}'
        raise error(f"'{name}' cannot be the name of the module in '{display(folder)}'", hint=hint)
    tree = module.files(folder, inputs)
    proposal = PuppetProposal(existing, KIND)
    proposal.agents, proposal.modules = {"node": {}}, [folder]
    if said:
        proposal.found.append(
            f"the module {said.identity} {said.identity.versions}".strip() + ", by its metadata.json"
        )
        _series(name, said, proposal)
    else:
        proposal.guessed.append(f"the module's name is {name}; it has no metadata.json")
    texts = [*manifests.texts(tree), *_apply(name, folder, tree, proposal)]

    needs = dependencies.needs_of(name, folder, inputs) + dependencies.seen_in(texts)
    places = [folder.parent, existing.folder.parent, folder / "spec/fixtures/modules", folder / "modules"]
    # Beside an unpacked package of Debian's are others of its kind.
    places += [
        up.parent for up in folder.parents if folder in module.unpacked(up, inputs) and up != up.parent
    ]
    used = {class_name.partition("::")[0] for text in texts for class_name in manifests.included(text)}
    for need in dependencies.resolve(needs, [name], places, proposal, inputs):
        if not said and need.wanted.name in used:
            proposal.missing.append(dependencies.unfound(need))
    if manifest := proposal.server.get("manifest"):
        path = existing.home / manifest
        given = list(systemd.pieces(path, inputs.source(path, errors="replace").text))
    else:
        given = [("", systemd.Piece(folder, f"include {proposal.server['classifier']['*'][0]}"))]
    code = systemd.ClassGraph({**proposal.module_folders, name: folder}, inputs, proposal.show)
    proposal.grant_systemd("node", code.need(given, proposal.agent_series))
    proposal.add_nodes()
    return proposal


def _series(name: str, said: module.Metadata, proposal: PuppetProposal) -> None:
    old, new = DEBIAN.values()
    runs_on = {series for series, version in VERSIONS.items() if _admits(said, version)}
    only_newer = "7" not in runs_on and any(_admits(said, f"8.{minor}.0") for minor in range(100))
    if only_newer or (said.supports("Debian", new) and not said.supports("Debian", old)):
        proposal.server_series = proposal.agent_series = "8"
        proposal.found.append(f"it is meant for Puppet 8 or Debian {new}, so the lab runs those")
    elif not said.supports("Debian", old):
        proposal.guessed.append(
            f"a node of Debian {old}, though {name} only says that it {said.support('Debian')}"
        )
    if proposal.agent_series not in runs_on:
        asked = " or ".join(requirement.in_full() for requirement in said.puppet)
        proposal.guessed.append(
            f"that Debian's Puppet {VERSIONS[proposal.agent_series]} will do, though it asks for {asked}"
        )


def _admits(said: module.Metadata, version: str) -> bool:
    return not said.puppet or any(satisfies(version, requirement.versions) for requirement in said.puppet)


def _apply(name: str, folder: Path, tree: Tree, proposal: PuppetProposal) -> list[str]:
    """Gives the node something of the module's to apply. Returns the example's text, if that is it."""
    choice, example = main_class.choose(name, tree), main_class.example(tree)
    if example and (choice is None or choice.lacks):
        proposal.server["manifest"] = proposal.existing.spell(folder / example)
        why = f"the class {choice.name} needs parameters" if choice else "the module has no class to apply"
        proposal.guessed.append(f"the node gets {example}, as {why}")
        return [manifests.bare(tree[example].data.decode("utf-8", "replace"))]
    if choice is None:
        # A check that applied nothing would pass.
        hint = "write a manifest that uses it in examples/init.pp, and run this again"
        raise error(f"the Puppet module {name} has no class or example that a node could apply", hint=hint)
    proposal.server["classifier"] = {"*": [choice.name]}
    if choice.reason:
        proposal.guessed.append(f"the node gets the class {choice.name}: {choice.reason}")
    else:
        proposal.found.append(f"its main class, {choice.name}")
    if choice.lacks:
        values = ", ".join(f"{key}: VALUE" for key in choice.lacks)
        remedy = f'write its classifier as {{"*": {{classes: {{{choice.name}: {{{values}}}}}}}}}'
        proposal.missing.append(f"the class {choice.name} has parameters without defaults: {remedy}")
    return []
