"""A module that code asks for, one that is at hand, and whether they are the same."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from dnsb.core.clones import is_clone, is_clone_of, repository_of
from dnsb.core.inputs import Inputs, display
from dnsb.core.problems import Pos
from dnsb.images.puppet import module, packaged, r10k
from dnsb.images.puppet.module import Requirement
from dnsb.images.puppet.puppetfile import Entry

BY_PUPPETFILE = "the Puppetfile"


class Need(NamedTuple):
    wanted: Requirement
    # Who declares it. Without that, it is only seen in the manifests, maybe for another system.
    by: str = ""
    pos: Pos | None = None
    # For a module that is not from the Forge: its URL or absolute path, and the commit, tag or branch.
    source: str | None = None
    ref: str = ""
    # The branch to take where the repository lacks `ref`.
    default_branch: str = ""

    @classmethod
    def of(cls, entry: Entry, folder: Path) -> Need:
        """`folder` holds the Puppetfile."""
        if entry.source is None:
            return cls(entry.wanted, BY_PUPPETFILE, entry.pos)
        source = str(r10k.local_path(entry.source, folder) or entry.source)
        return cls(
            entry.wanted, BY_PUPPETFILE, entry.pos, source, entry.ref, entry.options.get("default_branch", "")
        )

    def __str__(self) -> str:
        if self.source is None:
            return self.wanted.in_full()
        # A URL may hold a token.
        where = display(Path(self.source)) if self.source[:1] == "/" else repository_of(self.source)
        return f"{self.wanted} from {where}" + (f" at {self.ref}" if self.ref else "")


class Offer(NamedTuple):
    """A folder of the user's, or else a package of Debian's."""

    identity: Requirement
    path: Path | None = None
    package: str = ""

    @classmethod
    def in_folder(cls, name: str, path: Path, inputs: Inputs) -> Offer:
        said = module.metadata_if_sound(path, inputs)
        return cls(said.identity._replace(name=name) if said else Requirement(name), path)

    @classmethod
    def from_debian(cls, package: packaged.Package) -> Offer:
        return cls(package.identity, package=package.name)

    def __str__(self) -> str:
        if self.path is None:
            return f"Debian's {self.package} {self.identity.versions}".strip()
        known = self.identity.in_full() if self.identity.author else "no author or version"
        return f"'{display(self.path)}' ({known})"

    def meets(self, need: Need, inputs: Inputs) -> bool:
        if need.source is None:
            return need.wanted.admits(self.identity)
        if self.path and is_clone(self.path, inputs):
            ref = r10k.revision(need.ref, need.default_branch, self.path, inputs)
            return is_clone_of(self.path, need.source, ref, inputs)
        # A release is also a tag in its author's repository. A fork has another owner.
        owner = f"/{repository_of(need.source)}".split("/")[-2].lower()
        version = need.ref.removeprefix("v")
        release = Requirement(need.wanted.name, owner, version)
        return bool(owner and version) and version == self.identity.versions and release.admits(self.identity)


def dependencies_of(name: str, path: Path, inputs: Inputs) -> list[Need]:
    said = module.metadata_if_sound(path, inputs)
    if said is None:
        return []
    source = inputs.source(path / module.METADATA)

    def place(wanted: Requirement) -> Pos:
        names = [f'{wanted.author}{joint}{wanted.name}"' for joint in "/-"]
        lines = (at for at, line in enumerate(source.lines, 1) if any(text in line.lower() for text in names))
        return Pos(source, next(lines, 1))

    return [Need(wanted, name, place(wanted)) for wanted in said.dependencies]
