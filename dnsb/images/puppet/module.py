"""One module on the user's disk: its files, its name, and what its metadata.json says."""

from __future__ import annotations

import json
import re
from glob import escape
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.files import Tree
from dnsb.core.inputs import Inputs
from dnsb.core.problems import LabError, Pos, error
from dnsb.core.served import served_tree
from dnsb.images.puppet import manifests
from dnsb.images.puppet.versions import satisfies

MODULE = r"[a-z][a-z0-9_]*"
METADATA = "metadata.json"
_REQUIRED = ("source", "author", "version", "license", "dependencies")
# Puppet reads none of these. They can be huge, and spec/fixtures links back to the module itself.
_DEVELOPMENT = ("spec", "vendor", "pkg", "output", ".*")
# An author's name on GitHub and in Debian, and on the Forge.
_ALIASES = {"voxpupuli": "puppet"}


class Requirement(NamedTuple):
    name: str
    author: str = ""
    versions: str = ""

    @classmethod
    def of(cls, full_name: str, versions: str = "") -> Requirement:
        *author, name = re.split(r"[-/]", full_name, maxsplit=1)
        return cls(name.replace("-", "_"), "".join(author).lower(), versions)

    def __str__(self) -> str:
        return f"{self.author}-{self.name}" if self.author else self.name

    def in_full(self) -> str:
        return f"{self} {self.versions}".strip()

    def admits(self, module: Requirement) -> bool:
        """Whether `module`, with its one version, is what this asks for."""
        author, other = (_ALIASES.get(name, name) for name in (self.author, module.author))
        return (
            self.name == module.name and author in ("", other) and satisfies(module.versions, self.versions)
        )


class Metadata(NamedTuple):
    identity: Requirement
    dependencies: list[Requirement]
    # What it asks of Puppet, or of its fork OpenVox, which has the same version numbers.
    puppet: list[Requirement]
    # The releases of each system that it supports. None are listed where it takes any.
    systems: dict[str, list[str]]
    # Without any of these keys, Puppet passes over the whole module, and tells no agent.
    lacks: list[str]

    def supports(self, system: str, release: str) -> bool:
        releases = self.systems.get(system)
        if releases is None:
            return not self.systems
        return not releases or release in [listed_release.removesuffix(".0") for listed_release in releases]

    def support(self, system: str) -> str:
        releases = self.systems.get(system)
        return f"supports {system} {', '.join(releases)}" if releases else f"does not support {system}"


def is_module(path: Path, inputs: Inputs) -> bool:
    return inputs.kind(path / "manifests") == "folder" or inputs.kind(path / METADATA) == "file"


def is_puppets(path: Path, inputs: Inputs) -> bool:
    """Stricter, for a folder that nobody named as a module: other tools have such files too."""
    site, main = (inputs.kind(path / f"manifests/{name}.pp") == "file" for name in ("site", "init"))
    # A control repository.
    if inputs.kind(path / "environment.conf") == "file" or (site and not main):
        return False
    if any(inputs.kind(path / part) == "folder" for part in ("lib/puppet", "lib/facter")):
        return True
    if inputs.kind(path / METADATA) == "file":
        return any(
            inputs.glob(f"{escape(str(path))}/{part}/*.pp") for part in ("manifests", "functions", "types")
        )
    return bool(namespaces(path, inputs))


def unpacked(path: Path, inputs: Inputs) -> list[Path]:
    """The modules of a Debian package that was unpacked into `path`."""
    return entries(path / "usr/share/puppet/modules.available", inputs)


def entries(path: Path, inputs: Inputs) -> list[Path]:
    """What a folder holds, but for hidden names and dnsb's output."""
    return [Path(match) for match in inputs.glob(f"{escape(str(path))}/*")]


def files(path: Path, inputs: Inputs, at: object = None) -> Tree:
    return served_tree(path, inputs, at, without=_DEVELOPMENT, is_data=is_served)


def is_served(name: str) -> bool:
    """Whether agents can fetch this path of a module or an environment, and may get a link as a link."""
    return "/files/" in f"/{name}"


def metadata(path: Path, inputs: Inputs) -> Metadata | None:
    if inputs.kind(path / METADATA) != "file":
        return None
    source = inputs.source(path / METADATA)
    try:
        data = json.loads(source.text)
    except json.JSONDecodeError as failure:
        raise error(f"this is not JSON: {failure.msg}", Pos(source, failure.lineno, failure.colno)) from None
    if not isinstance(data, dict) or not isinstance(data.get("name"), str):
        raise error(f"{METADATA} does not name the module", Pos(source, 1), 'add "name": "AUTHOR-MODULE"')
    try:
        puppet = [
            requirement
            for requirement in _requirements(data.get("requirements"))
            if requirement.name in ("puppet", "openvox")
        ]
        return Metadata(
            Requirement.of(data["name"], str(data.get("version", ""))),
            _requirements(data.get("dependencies")),
            puppet,
            {
                str(entry["operatingsystem"]): [
                    str(each) for each in entry.get("operatingsystemrelease") or ()
                ]
                for entry in data.get("operatingsystem_support") or ()
            },
            [key for key in _REQUIRED if data.get(key) is None],
        )
    except (KeyError, TypeError, AttributeError):
        hint = 'a dependency is like {"name": "puppetlabs/stdlib", "version_requirement": ">= 8.0.0"}'
        raise error(f"a list in {METADATA} has a malformed entry", Pos(source, 1), hint) from None


def metadata_if_sound(path: Path, inputs: Inputs) -> Metadata | None:
    """For where a broken file is no reason to stop."""
    try:
        return metadata(path, inputs)
    except LabError:
        return None


def _requirements(written: Any) -> list[Requirement]:
    return [
        Requirement.of(entry["name"], str(entry.get("version_requirement") or "")) for entry in written or ()
    ]


def name_of(path: Path, said: Metadata | None, inputs: Inputs, by_folder: str = "") -> str:
    """The name in metadata.json, or else the folder's; but classes load only under their own first word."""
    # A module's checkout is usually named AUTHOR-MODULE.
    by_folder = by_folder or path.name.rpartition("-")[2]
    choices = [said.identity.name, by_folder] if said else [by_folder]
    spaces = namespaces(path, inputs)
    if spaces and not spaces & set(choices) and not said and len(spaces) == 1:
        return next(iter(spaces))
    return next((name for name in choices if name in spaces), choices[0])


def namespaces(path: Path, inputs: Inputs) -> set[str]:
    """The first words of the classes and defined types in the module's manifests."""
    if inputs.kind(path / "manifests") != "folder":
        return set()
    texts = manifests.texts(inputs.code_tree(path / "manifests"), "")
    return {
        definition.name.partition("::")[0] for text in texts for definition in manifests.definitions(text)
    }
