"""A lab for one module: a node with it and its dependencies, which runs its specs or its examples."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dnsb.core.files import Tree
from dnsb.core.inputs import Inputs, display
from dnsb.core.problems import error
from dnsb.core.words import plural, some
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE
from dnsb.images.puppet import manifests, module, packaged
from dnsb.images.puppet.propose import dependencies, main_class, systemd
from dnsb.images.puppet.propose.module_tests import SPECS, ModuleTests
from dnsb.images.puppet.propose.platforms import SERIES, Platforms
from dnsb.images.puppet.propose.proposal import NEEDS_DB, PuppetProposal
from dnsb.interfaces.proposal import Existing, Proposal

KIND = "a Puppet module"
_NODE = "node"
# Each takes a line of the lab, and a real install.
_MOST_EXAMPLES = 8
_Code = list[tuple[str, systemd.Piece]]


def recognise(folder: Path, inputs: Inputs) -> Path | None:
    """The module's own folder."""
    if len(unpacked := module.unpacked(folder, inputs)) == 1:
        return unpacked[0]
    return folder if module.is_puppets(folder, inputs) else None


def propose(existing: Existing, folder: Path, inputs: Inputs) -> Proposal:
    said = module.metadata(folder, inputs)
    name = module.name_of(folder, said, inputs)
    if not re.fullmatch(module.MODULE, name):
        hint = 'name it in metadata.json, as {"name": "AUTHOR-MODULE"}'
        raise error(f"'{name}' cannot be the name of the module in '{display(folder)}'", hint=hint)
    tree = module.files(folder, inputs)
    proposal = PuppetProposal(existing, KIND)
    proposal.modules = [folder]
    if said:
        proposal.found.append(
            f"the module {said.identity} {said.identity.versions}".strip() + ", by its metadata.json"
        )
    else:
        proposal.guessed.append(f"the module's name is {name}; it has no metadata.json")
    platforms, tests = Platforms(folder, said, proposal, inputs), ModuleTests(folder, proposal, inputs)
    proposal.server_series = SERIES[platforms.first()]
    examples, given = _choose_code(name, folder, tree, tests, proposal)
    _add_dependencies(name, folder, [*manifests.texts(tree), *examples.values()], tests, proposal, inputs)

    code = systemd.ClassGraph({**proposal.module_folders, name: folder}, inputs, proposal.show)
    # Acceptance specs run `puppet apply`, as they do under Litmus and Beaker.
    exporter = None if tests.specs else code.first_match(given, NEEDS_DB)
    by_modules = proposal.server_series == "8" and not exporter
    releases = platforms.chosen(TRIXIE if by_modules else platforms.first())
    # Specs ask systemd about any service.
    has_scripts = releases == [BOOKWORM] and not tests.specs
    proposal.grant_systemd(_NODE, code.need(given, SERIES[releases[0]], scripts=has_scripts))
    proposal.needs_db = bool(exporter)
    values = proposal.add_variants(_variants(releases, [] if tests.specs else list(examples), proposal))
    if "example" in values:
        proposal.server["manifest"] = values["example"]
    if stand_ins := values["stand_ins"]:
        proposal.server["stand_ins"] = stand_ins
    if exporter:
        proposal.found.append(f"{exporter} exports or collects, so the lab has a server and a PuppetDB")
        proposal.agents = {_NODE: {}}
        proposal.server_series = max(proposal.server_series, *map(SERIES.__getitem__, releases))
        proposal.add_nodes(values["puppet"], values["os"])
    else:
        proposal.add_masterless(_NODE, values["puppet"], values["os"])
        if tests.specs:
            proposal.settings["package_cache"] = True
            proposal.add_check(verify=proposal.show(folder / SPECS), node=_NODE)
        else:
            proposal.add_converge(_NODE)
    tests.name_the_rest()
    return proposal


def _choose_code(
    name: str, folder: Path, tree: Tree, tests: ModuleTests, proposal: PuppetProposal
) -> tuple[dict[Path, str], _Code]:
    """The examples that the lab runs, with their texts, and all the code that the node is given."""
    choice = main_class.choose(name, tree)
    examples = {
        folder / path: manifests.bare(tree[path].data.decode("utf-8", "replace"))
        for path in main_class.examples(tree)
    }
    if tests.specs:
        count = sum(path.name.endswith("_spec.rb") for path in tests.specs)
        proposal.found.append(f"{plural(count, 'acceptance spec')}, in {proposal.show(folder / SPECS)}")
        text = "\n".join(tests.specs.values())
        left = [path for path in examples if path.name not in text and "examples" not in text]
        if choice and not choice.lacks:
            # For `dnsb converge` and `dnsb diff`. The specs do not get it.
            proposal.server["classifier"] = {"*": [choice.name]}
    elif examples:
        left = list(examples)[_MOST_EXAMPLES:]
        proposal.found.append(f"no acceptance specs, but {plural(len(examples), 'example')}")
    else:
        _classify(name, choice, proposal)
        return {}, [("", systemd.Piece(folder, f"include {proposal.server['classifier']['*'][0]}"))]
    if left:
        proposal.omitted.append(f"the examples {some([path.name for path in left], 20)}")
    examples = {path: text for path, text in examples.items() if path not in left}
    given = [piece for path, text in examples.items() for piece in systemd.pieces(path, text)]
    return examples, [*(("", systemd.Piece(path, text)) for path, text in tests.specs.items()), *given]


def _classify(name: str, choice: main_class.Choice | None, proposal: PuppetProposal) -> None:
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


def _add_dependencies(
    name: str,
    folder: Path,
    texts: Sequence[str],
    tests: ModuleTests,
    proposal: PuppetProposal,
    inputs: Inputs,
) -> None:
    declared = [need for need in dependencies.needs_of(name, folder, inputs) if need.by]
    tests.add_sshd(texts)
    for_tests = tests.needs(name, texts, declared)
    places = [
        folder.parent,
        proposal.existing.folder.parent,
        folder / "spec/fixtures/modules",
        folder / "modules",
    ]
    # Beside an unpacked package of Debian's are others of its kind.
    places += [
        up.parent for up in folder.parents if folder in module.unpacked(up, inputs) and up != up.parent
    ]
    needs = [*declared, *for_tests, *dependencies.seen_in(texts)]
    used = {class_name.partition("::")[0] for text in texts for class_name in manifests.included(text)}
    has_metadata = inputs.kind(folder / module.METADATA) == "file"
    for need in dependencies.resolve(needs, [name, *proposal.module_folders], places, proposal, inputs):
        if not has_metadata and need.wanted.name in used:
            proposal.missing.append(dependencies.unfound(need))
        elif any(other.wanted.name == need.wanted.name for other in for_tests):
            proposal.omitted.append(
                f"the module {need.wanted.name}, which its tests may use, and which is not at hand: "
                "if they fail for want of it, add a checkout to 'puppet.modules'"
            )


def _variants(
    releases: Sequence[str], examples: Sequence[Path], proposal: PuppetProposal
) -> Mapping[str, Mapping[str, Any]]:
    """One for each example on each release, since examples are not meant to meet on a node."""
    stand_ins = proposal.server.get("stand_ins", [])
    # dnsb knows the versions of Debian's packages alone.
    packages = packaged.installed(proposal.packages, proposal.server_series)
    debian_only = all(release.startswith("debian") for release in releases)
    variants = {}
    for release in releases:
        is_debian = release.startswith("debian") or proposal.needs_db
        row = {
            "puppet": SERIES[release],
            "os": None if debian_only else release,
            "stand_ins": stand_ins if is_debian else sorted({*stand_ins, *packages}),
        }
        label = release.replace(":", "-")
        for path in examples:
            words = [re.sub(r"[^\w.-]+", "-", path.stem, flags=re.ASCII), *([label] if releases[1:] else [])]
            variants["-".join(words)] = row | {"example": proposal.existing.spell(path)}
        if not examples:
            variants[label] = row
    return variants
