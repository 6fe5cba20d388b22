"""The user's files as they were at a commit, in a temporary folder."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from dnsb.core.events import with_texts
from dnsb.core.inputs import Inputs, display
from dnsb.core.model import Lab
from dnsb.core.paths import RESOURCES, TEMPLATES
from dnsb.core.problems import LabError, Problem, Source
from dnsb.core.proxy import docker_config
from dnsb.core.words import some
from dnsb.diff.git import Repository

T = TypeVar("T")


class Checkout(Inputs):
    """The commit lies at the repository's own path below `folder`, amid links to all that is around it.

    So `../formulas` leads where it does in the working tree, and a module's folder keeps its name.
    """

    of_a_commit = True

    def __init__(self, repository: Repository, ref: str, folder: Path, root: Path) -> None:
        self._repository = repository
        self._ref = ref
        self._folder = folder
        self._top = self._mirrored(repository.root)
        # What the commit lacks and the working tree lends, by its path in the commit.
        self._lent: set[Path] = set()
        self._new_lab = False
        # The links that were turned to the commit, as they were written.
        self._turned: dict[Path, str] = {}
        super().__init__(self._mirrored(root.resolve()))

    def fill(self, commit: str, lab: Path, used: Collection[Path]) -> Path:
        """Returns the lab file of that time. `used` is what the working tree's lab reads."""
        real = self._repository.root
        self._repository.export(commit, self._top)
        for inner in (real, *real.parents[:-1]):
            with suppress(PermissionError):
                for entry in inner.parent.iterdir():
                    if entry != inner:
                        self._mirrored(entry).symlink_to(entry)
        near = {folder for path in used for folder in (path.resolve(), *path.resolve().parents)}
        for path in self._repository.ignored():
            self._lend(path, deep=path in near)
        self._keep_links_inside()
        lab = lab.parent.resolve() / lab.name
        if not self._mirrored(lab).exists():
            self._new_lab = True
            self._lend(lab)
        return self._mirrored(lab)

    def candidates(self, name: str, at: object = None) -> list[Path]:
        # An absolute path into the repository must not lead to the working tree.
        return [self._inside(path) or path for path in super().candidates(name, at)]

    def locate(self, name: str, at: object = None) -> Path:
        """A path that the lab names may be one that was never committed, such as a key's."""
        for path in () if self.find(name, at) else self.candidates(name, at):
            if path.is_relative_to(self._top) and (real := self._real(path)).exists():
                if not self._repository.tracks(real) or (self._new_lab and real.is_file()):
                    self._lend(real)
                elif self._new_lab:
                    path.mkdir(parents=True)
        return super().locate(name, at)

    def link(self, path: Path) -> str | None:
        """The user's own links, as written. One that only lends a file is none."""
        path = path.parent.resolve() / path.name
        if not self._lent.isdisjoint((path, *path.parents)):
            return super().link(self._real(path))
        return self._turned.get(path) or super().link(path)

    def tracks(self, folder: Path, path: Path) -> bool:
        if folder.is_relative_to(self._top):
            return path.is_relative_to(self._top) and self._lent.isdisjoint((path, *path.parents))
        return super().tracks(folder, path)

    def _git(self, folder: Path, arguments: Sequence[str]) -> str:
        # The copy has no repositories, so those of the working tree answer.
        return super()._git(self._real(folder) if folder.is_relative_to(self._top) else folder, arguments)

    def notes(self, lab: Lab) -> Iterator[str]:
        """Says what the lab read from the working tree or from outside the repository."""
        # These only serve to build images.
        bundles = {service.image.mirror.ca_bundle for service in lab.services.values()}
        but = [path.resolve() for name in bundles if name and (path := self.find(name))]
        but.append(docker_config(self).resolve())
        read = {
            Path(path) for kind, path in self.seen if kind.startswith(("file", "tree", "code", "context"))
        }
        lent = {
            self._real(path)
            for path in self._lent
            if any(path_read.is_relative_to(path) or self._is_copied(path, path_read) for path_read in read)
        }
        outside = {
            real
            for real in map(Path.resolve, read)
            if not any(map(real.is_relative_to, (self._folder, TEMPLATES, RESOURCES, *lent, *but)))
        }
        for paths, why in ((lent, f"not in {self._ref}"), (outside, "outside the repository")):
            outermost = [path for path in paths if paths.isdisjoint(path.parents)]
            if outermost:
                yield f"{why}, so the same on both sides: {some(sorted(map(display, outermost)))}"

    def named(self, failure: LabError) -> LabError:
        """With the temporary paths written as git does: REF:PATH."""

        def renamed(problem: Problem) -> Problem:
            pos = problem.pos
            pos = pos and pos._replace(source=Source(self.renamed(pos.source.name), pos.source.text))
            return Problem(problem.severity, self.renamed(problem.message), pos, self.renamed(problem.hint))

        return LabError(map(renamed, failure.problems))

    def renamed(self, value: T) -> T:
        """The same for text, or for an event."""

        def rename(text: str) -> str:
            for folder, name in ((self._top, f"{self._ref}:"), (self._folder, "/")):
                text = text.replace(f"{display(folder)}/", name).replace(f"{folder}/", name)
            return text

        return with_texts(value, rename)

    def _is_copied(self, path: Path, folder: Path) -> bool:
        """Whether `path` came along with a folder that was read. dnsb's own output, for one, does not."""
        if not path.is_relative_to(folder):
            return False
        name = path.relative_to(folder).as_posix()
        trees = (tree for (_, subject), tree in self._trees.items() if subject == str(folder))
        return any(name in tree or f"{name}/" in tree for tree in trees)

    def _lend(self, real: Path, deep: bool = False) -> None:
        """With `deep`, a folder is linked file by file, so that the links in it can be turned."""
        path = self._mirrored(real)
        # A link on the way could lead out of the temporary folder.
        if os.path.lexists(path) or not path.parent.resolve().is_relative_to(self._top):
            return
        # The commit may have a file where the working tree has a folder.
        with suppress(FileExistsError, NotADirectoryError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if real.is_symlink():
                path.symlink_to(real.readlink())
            elif deep and real.is_dir():
                shutil.copytree(real, path, symlinks=True, copy_function=os.symlink)
            else:
                path.symlink_to(real)
            self._lent.add(path)

    def _keep_links_inside(self) -> None:
        """Turns links with an absolute path into the repository, as test fixtures have, to the commit."""
        for folder, folders, files in os.walk(self._top):
            for link in filter(Path.is_symlink, (Path(folder, name) for name in (*folders, *files))):
                target = link.readlink()
                if target.is_absolute() and (inside := self._inside(target)) not in (None, link):
                    self._turned[link] = os.readlink(link)
                    link.unlink()
                    link.symlink_to(str(inside))

    def _inside(self, path: Path) -> Path | None:
        """Where a path of the working tree is in the commit."""
        if path.is_relative_to(self._top) or path.is_relative_to(RESOURCES):
            return None
        root = self._repository.root
        spelled = (
            folder for folder in (*reversed(path.parents), path) if os.path.realpath(folder) == str(root)
        )
        return next((self._top / path.relative_to(folder) for folder in spelled), None)

    def _mirrored(self, path: Path) -> Path:
        return self._folder / path.relative_to(path.anchor)

    def _real(self, path: Path) -> Path:
        return self._repository.root / path.relative_to(self._top)
