"""Finds the files that a config names in the user's copy, and mounts each under the path that it named."""

from __future__ import annotations

import os
import posixpath
from collections import Counter
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from dnsb.core import limits, walk
from dnsb.core.inputs import Inputs, decode, display
from dnsb.core.problems import LabError, Pos, Source, error
from dnsb.images.dns.config.bind_parser import Unreadable
from dnsb.interfaces.proposal import Existing

# From this many files on, their folder is mounted.
_MANY = 4
_HEAD_BYTES = 1 << 16


def listing(top: Path, home: Path) -> list[Path]:
    """The files below a folder, as far as they can be listed."""

    def skips(name: str, is_folder: bool) -> bool:
        return is_folder and (
            posixpath.basename(name) in (".git", ".venv", "node_modules")
            or not os.access(top / name, os.R_OK | os.X_OK)
            or walk.is_output(top / name, home)
        )

    entries = walk.entries(str(top), skips) if os.access(top, os.R_OK) else ()
    return [top / name for name, _ in islice(entries, limits.COPIED_FILES) if name[-1] != "/"]


def head(file: Path) -> str:
    """The start of a text file, which is enough to tell what it is."""
    if not _is_readable(file):
        return ""
    with file.open("rb") as stream:
        text = decode(stream.read(_HEAD_BYTES), file.name, "replace")
    return "" if "\0" in text else text


class ConfigFiles:
    """`top` holds all that is known of one machine. Its `folder` has the main config, and was `place`."""

    def __init__(self, existing: Existing, top: Path, folder: Path, place: str) -> None:
        self.existing, self.top, self.folder, self.place = existing, top, folder, place
        # Where the server's relative paths start.
        self.directory = place
        # By path in the container: the user's files, and the text of those that stand in for missing ones.
        self.used: dict[str, Path] = {}
        self.made: dict[str, str] = {}
        # All that were found, be they mounted or not.
        self.seen: set[Path] = set()
        # Those that were not where the config says, in the server's own folder.
        self.moved: dict[str, Path] = {}
        self._sources: dict[str, Source] = {}
        self._inputs = Inputs(folder)

    @cached_property
    def _all(self) -> list[Path]:
        return listing(self.top, self.existing.home)

    def absolute(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.directory, name))

    def find(self, name: str) -> Path | None:
        """The file that the config calls `name`. It will be mounted."""
        path = self.absolute(name)
        # The image has Debian's own.
        if path.startswith(("/usr/share/", "/etc/ssl/certs/")):
            return None
        located = next((place for place in self._places(path) if _is_readable(place)), None)
        if not located and (located := self._namesake(path)) and path.startswith(f"{self.place}/"):
            self.moved[path] = located
        if located:
            self.used[path] = located
            self.seen.add(located)
        return located

    def _places(self, path: str) -> list[Path]:
        """Where it lies if the copy is laid out as the machine was."""
        places = [self.folder / posixpath.relpath(path, self.place)] * path.startswith(f"{self.place}/")
        etc = self.folder if self.folder.name == "etc" else self.folder.parent
        return [*places, etc.parent / path[1:]] if etc.name == "etc" else places

    def _namesake(self, path: str) -> Path | None:
        """The one file whose path ends most like this one."""
        parts = PurePosixPath(path).parts
        paths = [
            candidate for candidate in self._all if candidate.name == parts[-1] and _is_readable(candidate)
        ]
        for length in range(2, len(parts)):
            paths = [
                candidate for candidate in paths if candidate.parts[-length:] == parts[-length:]
            ] or paths
        return paths[0] if len(paths) == 1 else None

    def matches(self, pattern: str) -> list[str]:
        """The paths in the container that an include stands for."""
        folder, name = posixpath.split(path := self.absolute(pattern))
        if not set("*?[") & set(name):
            return [path]
        near = [path for path in self._all if path.parent.name == posixpath.basename(folder)]
        there = next((list(path.iterdir()) for path in self._places(folder + "/") if path.is_dir()), near)
        return sorted({f"{folder}/{path.name}" for path in there if fnmatchcase(path.name, name)})

    def text(self, file: Path) -> str | None:
        return self._inputs.source(file, errors="replace").text if _is_readable(file) else None

    def open(self, path: str) -> str | None:
        """The text of a config file."""
        if path in self.made:
            self._sources[path] = Source(path, self.made[path])
        elif file := self.find(path):
            self._sources[path] = self._inputs.source(file, errors="replace")
        return self._sources[path].text if path in self._sources else None

    def main(self, name: str) -> tuple[str, str]:
        """The main config's path and text."""
        path = posixpath.join(self.place, name)
        if (text := self.open(path)) is None:
            hint = "run this on a copy that you own"
            raise error(f"cannot read '{display(self.folder / posixpath.basename(name))}'", hint=hint)
        return path, text

    def pos(self, path: str, offset: int) -> Pos:
        source = self._sources[path]
        before = source.text[:offset]
        return Pos(source, before.count("\n") + 1, len(before) - before.rfind("\n"))

    def located(self, failure: Unreadable) -> LabError:
        return error(failure.message, self.pos(failure.path, failure.offset))

    def volumes(self) -> list[str]:
        mounts = {self.place: self.folder} if self._is_whole() else {}
        left = {
            path: file
            for path, file in self.used.items()
            if not mounts or not path.startswith(f"{self.place}/") or file != self._places(path)[0]
        }
        pairs = Counter((posixpath.dirname(path), file.parent) for path, file in left.items())
        targets = Counter(target for target, _ in pairs)
        for path, file in left.items():
            target = posixpath.dirname(path)
            alone = targets[target] == 1 and target.count("/") > 1 and not target.startswith(self.place)
            if alone and pairs[target, file.parent] >= _MANY and self._can_copy(file.parent):
                mounts[target] = file.parent
            else:
                mounts[path] = file
        return [f"{self.existing.spell(source)}:{target}" for target, source in mounts.items()]

    def _is_whole(self) -> bool:
        """Whether the main config's folder is the server's alone, and can be copied."""
        return self.folder.name != "etc" and self._can_copy(self.folder)

    def _can_copy(self, folder: Path) -> bool:
        try:
            self._inputs.tree(folder)
        except LabError:
            return False
        return True


def _is_readable(file: Path) -> bool:
    return os.path.isfile(file) and os.access(file, os.R_OK)
