"""The real files that a script may reach. It reads through `Inputs`, so a rebuild knows what was read."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dnsb.core import limits, walk
from dnsb.core.files import File
from dnsb.core.inputs import RESOURCE, Inputs, local_path
from dnsb.core.paths import RESOURCES
from dnsb.output import atomic
from dnsb.output.project import KEPT


class Writable(NamedTuple):
    """A `post` script may change all in `project`. `start` is its `output_dir`."""

    project: Path
    start: Path


def _within(path: Path, folder: Path) -> bool:
    """Whether `path`, with its links resolved, is in `folder`, and not among a lab's keys and state."""
    real, top = Path(os.path.realpath(path)), os.path.realpath(folder)
    return real.is_relative_to(top) and KEPT not in str(real.relative_to(top)).lower().split("/")


class Disk:
    """For one script. Each file that it writes is added to `written`."""

    def __init__(self, inputs: Inputs, script: str, output: Writable | None, written: set[Path]) -> None:
        self._inputs = inputs
        self._script = script
        self._output = output
        self._written = written

    def _in_output(self, path: Path) -> bool:
        return self._output is not None and _within(path, self._output.project)

    def _readable(self, path: Path) -> bool:
        return _within(path, self._inputs.root) or _within(path, RESOURCES) or self._in_output(path)

    def _places(self, name: str) -> list[Path]:
        places = [path for path in self._inputs.candidates(name, self._script) if self._readable(path)]
        if not places:
            raise PermissionError(f"'{name}' is not among the lab's files; a script can read only those")
        return places

    def _door(self, path: Path) -> Inputs:
        """The output is no input of the build, and it changes while a script runs."""
        return Inputs(path) if self._in_output(path) else self._inputs

    def _find(self, name: str) -> Path | None:
        return next((path for path in self._places(name) if self._door(path).kind(path) != "missing"), None)

    def kind(self, name: str) -> str:
        path = self._find(name)
        return self._door(path).kind(path) if path else "missing"

    def file(self, name: str) -> File:
        path = self._find(name)
        if path is None:
            raise FileNotFoundError(f"no such file: '{name}'")
        return self._door(path).file(path, limit=limits.FILE_BYTES)

    def glob(self, folder: str, words: Sequence[str]) -> list[str]:
        for top in self._places(folder or "."):
            full = "/".join([glob.escape(str(top)), *words])
            paths = sorted(walk.matches(full)) if self._in_output(top) else self._inputs.glob(full)
            if readable := [os.path.relpath(path, top) for path in paths if self._readable(Path(path))]:
                return readable
        return []

    def _target(self, name: str) -> Path:
        """The path to change, with its links resolved."""
        if self._output is None:
            raise PermissionError("only a 'post' script can write to disk; write under temp:/ instead")
        project, target = self._output.project, self._output.start / local_path(name)
        if name.startswith(RESOURCE) or not self._in_output(target):
            raise PermissionError(f"cannot write '{name}': only under output_dir, and not in its {KEPT}")
        return project / Path(os.path.realpath(target)).relative_to(os.path.realpath(project))

    def write(self, name: str, data: bytes, append: bool) -> None:
        path = self._target(name)
        if path.is_dir():
            raise IsADirectoryError(f"'{name}' is a folder")
        if not path.is_file():
            _make_folders(path.parent)
            atomic.replace(str(path), data, 0o755 if data.startswith(b"#!") else 0o644)
        elif append and path.stat().st_size + len(data) > limits.FILE_BYTES:
            raise ValueError(f"'{name}' would be larger than the limit of {limits.FILE_BYTES >> 20} MiB")
        elif (old := path.read_bytes()) != (new := old + data if append else data):
            atomic.replace(str(path), new, path.stat().st_mode & 0o777)
        self._written.add(path)

    def mkdir(self, name: str, exist_ok: bool) -> None:
        # A folder that is there may be from the last build, so `exist_ok` is taken for granted.
        path = self._target(name)
        if path.is_file():
            raise FileExistsError(f"'{name}' is a file")
        _make_folders(path)

    def chmod(self, name: str, mode: int) -> None:
        path = self._target(name)
        # The next build must be able to read it, and to write in a folder.
        path.chmod(mode | (0o700 if path.is_dir() else 0o400))
        if path.is_file():
            self._written.add(path)

    def remove(self, name: str, recursive: bool) -> None:
        path = self._target(name)
        assert self._output
        if (link := self._output.start / local_path(name)).is_symlink() and self._in_output(link.parent):
            link.unlink()
        elif not path.is_dir():
            path.unlink()
        elif not recursive:
            path.rmdir()
        elif any(KEPT in folders for _, folders, _ in os.walk(path)):
            raise PermissionError(f"cannot remove '{name}': it holds {KEPT}, with a lab's keys")
        else:
            shutil.rmtree(path)


def _make_folders(path: Path) -> None:
    for folder in [folder for folder in (*reversed(path.parents), path) if not folder.exists()]:
        atomic.make_folder(str(folder))
