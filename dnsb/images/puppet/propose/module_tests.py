"""A module's own tests: its acceptance specs or examples, and the other modules that they need."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from glob import escape
from pathlib import Path

from dnsb.core.clones import repository_of
from dnsb.core.inputs import Inputs
from dnsb.core.words import some
from dnsb.images.puppet import manifests, module, packaged
from dnsb.images.puppet.module import Requirement
from dnsb.images.puppet.needs import Need
from dnsb.images.puppet.propose import dependencies
from dnsb.images.puppet.propose.proposal import PuppetProposal
from dnsb.images.puppet.propose.settings import mapping, read_settings

SPECS = "spec/acceptance"
_HELPERS = (
    "spec/spec_helper_acceptance*.rb",
    "spec/setup_acceptance_node.pp",
    "spec/support/acceptance/**/*.rb",
)
# Litmus makes its nodes with these, and no test uses them.
_OF_LITMUS = ("facts", "provision", "puppet_agent")
_INSTALLS = re.compile(
    r"(?:\bmodule\W+install|\binstall_\w*module\w*)\b[^\n]*?['\"\s]([A-Za-z][A-Za-z0-9]*[-/][a-z]\w*)(?=['\"\s])"
)
_ALL_FIXTURES = re.compile(r"\bmodules:\s*:fixtures\b|\binstall_fixture_modules_on\b")
_USES_SSHD = re.compile(r"\bsshd|/etc/ssh/")
_OTHER_TESTS = {
    "spec/classes spec/defines spec/functions spec/hosts spec/type_aliases spec/unit": "the unit tests",
    "tasks plans": "Bolt's tasks and plans",
    "spec/integration": "the other tests",
}


class ModuleTests:
    def __init__(self, folder: Path, proposal: PuppetProposal, inputs: Inputs) -> None:
        self._folder, self._proposal, self._inputs = folder, proposal, inputs
        self.specs = self._read(f"{SPECS}/**/*_spec.rb")
        if self.specs:
            for pattern in (f"{SPECS}/**/*.rb", f"{SPECS}/**/*.pp", *_HELPERS):
                self.specs |= self._read(pattern)

    def _read(self, pattern: str) -> dict[Path, str]:
        """Without the lines that are comments, in Ruby or Puppet."""
        paths = sorted(map(Path, self._inputs.glob(f"{escape(str(self._folder))}/{pattern}")))
        return {
            path: re.sub(r"(?m)^[ \t]*#(?!\{).*", "", self._inputs.source(path, errors="replace").text)
            for path in paths
            if self._inputs.kind(path) == "file"
        }

    def needs(self, name: str, texts: Sequence[str], declared: Sequence[Need]) -> list[Need]:
        """Of .fixtures.yml and of what the helpers install: the modules that `texts` or the specs use.

        Litmus and Beaker give a node what metadata.json declares, so that has the say where both name one.
        """
        proposal, specs = self._proposal, "\n".join(self.specs.values())
        used = {
            need.wanted.name
            for need in dependencies.seen_in([*texts, *map(_without_quotes, self.specs.values())])
        }
        used |= set(re.findall(r"""(?:puppet:///modules/|(?:template|epp|file)\s*\(\s*['"])(\w+)/""", specs))
        used |= set(re.findall(r"""=>\s*['"](\w+)/[\w./-]+\.(?:erb|epp)""", specs))
        wants_all = bool(_ALL_FIXTURES.search(specs))
        known = {name, *packaged.CORE, "yumrepo_core", *(need.wanted.name for need in declared)}
        wanted = {each.name: each for each in map(Requirement.of, _INSTALLS.findall(specs))}
        unused, pinned = [], []
        for kind, fixture, keys in self._fixtures():
            ref = next((keys[key] for key in ("ref", "tag", "branch") if keys.get(key)), "")
            if kind == "symlinks" and fixture != name and (wants_all or fixture in used):
                self._link(fixture, keys.get("repo", ""))
            elif fixture in known or fixture in _OF_LITMUS:
                pinned += [f"{fixture} at {ref}"] if ref and fixture not in _OF_LITMUS else []
            elif wants_all or fixture in used or fixture in wanted:
                wanted[fixture] = _requirement(kind, fixture, keys.get("repo", ""), ref)
                pinned += [f"{fixture} at {ref}"] if ref and kind != "forge_modules" else []
            else:
                unused.append(fixture)
        if unused:
            proposal.omitted.append(
                f"the modules of .fixtures.yml that nothing here uses: {some(unused, 20)}"
            )
        if pinned:
            proposal.omitted.append(f"the pins of .fixtures.yml: {some(pinned, 20)}")
        return [Need(each) for each in wanted.values() if each.name not in known]

    def _fixtures(self) -> Iterator[tuple[str, str, dict[str, str]]]:
        """Each one's kind, name and keys."""
        paths = [self._folder / f".fixtures.{suffix}" for suffix in ("yml", "yaml")]
        settings = read_settings(paths[0], self._inputs) or read_settings(paths[1], self._inputs)
        for kind in ("symlinks", "repositories", "forge_modules"):
            defaults = mapping(mapping(settings.get("defaults")).get(kind))
            for name, written in mapping(mapping(settings.get("fixtures")).get(kind)).items():
                keys = defaults | (mapping(written) if isinstance(written, dict) else {"repo": written})
                yield kind, name, {key: str(value) for key, value in keys.items()}

    def _link(self, name: str, written: str) -> None:
        proposal, inputs = self._proposal, self._inputs
        path = self._folder / "spec/fixtures/modules" / written.replace("#{source_dir}", str(self._folder))
        if (
            inputs.kind(path) == "folder"
            and module.is_module(path, inputs)
            and module.name_of(path, module.metadata_if_sound(path, inputs), inputs) == name
        ):
            proposal.modules.append(path)
            proposal.module_folders[name] = path
            proposal.found.append(f"the module {name}, in {proposal.existing.spell(path)}, by .fixtures.yml")
        else:
            proposal.omitted.append(
                f"the link {name} of .fixtures.yml, which leads to no module of that name"
            )

    def add_sshd(self, texts: Sequence[str]) -> None:
        """Litmus and Beaker log in to their hosts, so specs take its files for granted."""
        if self.specs and any(map(_USES_SSHD.search, [*texts, *self.specs.values()])):
            self._proposal.packages.append("openssh-server")
            self._proposal.guessed.append(
                "that its specs need openssh-server, as Litmus and Beaker install it"
            )

    def name_the_rest(self) -> None:
        for folders, what in _OTHER_TESTS.items():
            if there := [
                name for name in folders.split() if module.entries(self._folder / name, self._inputs)
            ]:
                self._proposal.omitted.append(f"{what}, in {some(there)}")
        workflows = "\n".join(self._read(".github/workflows/*.y*ml").values())
        if facts := re.findall(r"beaker_facter:\W*(\w+)", workflows):
            self._proposal.omitted.append(
                f"the values that CI gives the fact {some(facts)}: set one under the node's 'puppet.facts'"
            )


def _without_quotes(spec: str) -> str:
    """A spec's manifests stand in Ruby's strings."""
    return manifests.bare(re.sub(r"""['"]""", " ", spec))


def _requirement(kind: str, name: str, source: str, ref: str) -> Requirement:
    if kind == "forge_modules":
        return Requirement(name, Requirement.of(source).author, ref)
    # A module's repository mostly belongs to its author.
    return Requirement(name, f"/{repository_of(source)}".split("/")[-2].lower())
