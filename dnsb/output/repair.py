"""Faults of an output folder that a comparison with its manifest would not show."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dnsb.output.project import KEPT, Output, behind_no_link


def open_own(project: Path) -> None:
    """Gives the user back the right to work in the project, and to read what it keeps."""
    for path in (project, project / KEPT):
        _allow(str(path), 0o700)
    with suppress(OSError), os.scandir(project / KEPT) as entries:
        for entry in entries:
            _allow(entry.path, 0o700 if entry.is_dir() else 0o600)


def is_open(path: str) -> bool:
    """Whether a folder is there that any container's user may enter."""
    try:
        return os.stat(path).st_mode & 0o170755 == 0o040755
    except OSError:
        return False


def open_folders(project: Path, paths: Iterable[str], output: Output) -> None:
    """`paths` has parents before their children."""
    theirs = tuple(writable(output))
    for path in paths:
        if path[-1] == "/" and not path.startswith(theirs):
            folder = f"{project}/{path[:-1]}"
            if not is_open(folder) and behind_no_link(project, path):
                _allow(folder, 0o755)


def _allow(path: str, bits: int) -> None:
    with suppress(OSError):
        mode = os.lstat(path).st_mode
        if mode & bits != bits and not stat.S_ISLNK(mode):
            os.chmod(path, stat.S_IMODE(mode) | bits)


def writable(output: Output) -> list[str]:
    """The copied folders that containers may write to: their modes and other files are the container's."""
    specs = output.wanted.containers.values()
    return [
        f"{path.removeprefix('./')}/"
        for spec in specs
        for path, read_only in spec.project_mounts
        if not read_only
    ]


def strays(project: Path, wanted: Collection[str], output: Output) -> Iterator[str]:
    """With the manifest lost: what containers and image builds would see, but is not to be there."""
    theirs = set(writable(output))

    def below(folder: str) -> Iterator[str]:
        if folder not in wanted:
            yield folder
        elif folder not in theirs:
            for entry in sorted(os.scandir(project / folder), key=lambda entry: entry.name):
                if entry.is_dir(follow_symlinks=False):
                    yield from below(f"{folder}{entry.name}/")
                elif folder + entry.name not in wanted:
                    yield folder + entry.name

    for top in sorted(project.iterdir()):
        for folder in (top,) if top.name in output.folders else (top / "contents",):
            if folder.is_dir() and not top.is_symlink() and not folder.is_symlink():
                yield from below(f"{folder.relative_to(project)}/")
