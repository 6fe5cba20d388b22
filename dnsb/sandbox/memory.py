"""Files that last for one build: the scripts' `temp:/`, and the `key:/` of DNSSEC hooks."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from dnsb.core import limits
from dnsb.core.files import FOLDER, File, Tree
from dnsb.core.inputs import decode

TEMP = "temp:"
KEY = "key:"


class MemoryFiles:
    """Every name starts with `scheme`. `guard` raises for one that a script may not change."""

    def __init__(self, scheme: str) -> None:
        self.scheme = scheme
        self.guard: Callable[[str], None] = lambda name: None
        self._files: dict[str, File] = {}
        self._folders = {"/"}
        self._bytes = 0

    def _path(self, name: str) -> str:
        if "\0" in name or len(name.encode()) > 4096:
            raise ValueError("a path cannot hold a null byte, or more than 4,096 bytes")
        return posixpath.normpath("/" + name.removeprefix(self.scheme).lstrip("/"))

    def _below(self, name: str) -> dict[str, str]:
        """The paths in a folder, by what follows its own."""
        top = self._path(name).rstrip("/") + "/"
        paths = sorted((*self._folders, *self._files))
        return {path.removeprefix(top): path for path in paths if path.startswith(top) and path != top}

    def kind(self, name: str) -> str:
        path = self._path(name)
        return "file" if path in self._files else "folder" if path in self._folders else "missing"

    def file(self, name: str) -> File:
        if self.kind(name) == "folder":
            raise IsADirectoryError(f"'{name}' is a folder")
        if self.kind(name) == "missing":
            raise FileNotFoundError(f"no such file: '{name}'")
        return self._files[self._path(name)]

    def text(self, name: str) -> str | None:
        try:
            return decode(self.file(name).data, name)
        except (OSError, ValueError):
            return None

    def tree(self, name: str) -> Tree:
        return {
            rest if path in self._files else f"{rest}/": self._files.get(path, FOLDER)
            for rest, path in self._below(name).items()
        }

    def glob(self, folder: str, words: Sequence[str]) -> list[str]:
        return [rest for rest in self._below(folder) if _matches(rest.split("/"), words)]

    def put(self, name: str, data: bytes) -> None:
        """As `write`, but for dnsb itself, which no guard stops."""
        path = self._path(name)
        if path in self._folders:
            raise IsADirectoryError(f"'{name}' is a folder")
        old = self._files.get(path, File(b"", 0o755 if data.startswith(b"#!") else 0o644))
        if self._bytes + len(data) - len(old.data) > limits.COPIED_BYTES:
            raise ValueError(f"{self.scheme}/ holds more than the limit of {limits.COPIED_BYTES >> 20} MiB")
        self._make(posixpath.dirname(path))
        self._bytes += len(data) - len(old.data)
        self._files[path] = old._replace(data=data)

    def _make(self, path: str) -> None:
        if len(self._files) + len(self._folders) > limits.COPIED_FILES:
            raise ValueError(f"{self.scheme}/ holds more than the limit of {limits.COPIED_FILES:,} files")
        missing = []
        while path not in self._folders:
            if path in self._files:
                raise NotADirectoryError(f"'{self.scheme}{path}' is a file")
            missing.append(path)
            path = posixpath.dirname(path)
        self._folders.update(missing)

    def write(self, name: str, data: bytes, append: bool) -> None:
        self.guard(self.scheme + self._path(name))
        self.put(name, self.file(name).data + data if append and self.kind(name) == "file" else data)

    def mkdir(self, name: str, exist_ok: bool) -> None:
        if self.kind(name) == "file" or (self.kind(name) == "folder" and not exist_ok):
            raise FileExistsError(f"'{name}' is there already")
        self._make(self._path(name))

    def chmod(self, name: str, mode: int) -> None:
        self.guard(self.scheme + self._path(name))
        if self.kind(name) != "folder":
            # The owner must be able to read a copy back, to compare it.
            self._files[self._path(name)] = self.file(name)._replace(mode=mode | 0o400)

    def remove(self, name: str, recursive: bool) -> None:
        self.guard(self.scheme + self._path(name))
        if self.kind(name) == "missing":
            raise FileNotFoundError(f"no such file or folder: '{name}'")
        inner = self._below(name).values() if self.kind(name) == "folder" else ()
        if inner and not recursive:
            raise OSError(f"the folder '{name}' is not empty")
        for path in {*inner, self._path(name)} - {"/"}:
            self._folders.discard(path)
            self._bytes -= len(self._files.pop(path, FOLDER).data)


def _matches(parts: Sequence[str], words: Sequence[str]) -> bool:
    """As on disk, `**` spans folders, and a wildcard passes over a name that starts with a dot."""
    reached = {0}
    for word in words:
        if word == "**":
            for index in range(min(reached, default=len(parts)), len(parts)):
                if index in reached and parts[index][0] != ".":
                    reached.add(index + 1)
            continue
        reached = {
            index + 1
            for index in reached - {len(parts)}
            if fnmatchcase(parts[index], word) and (parts[index][0] != "." or word[0] == ".")
        }
    return len(parts) in reached
