"""Goes through the user's folders: past editors' files and dnsb's own output, and round no loop of links."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from dnsb.core import limits

_EDITOR_FILE = re.compile(
    r"""
    \.(git|hg|svn|bzr|jj|idea) | __pycache__
    | \.(.*\.)?sw[a-p] | .*~ | \.\#.* | \#.*\# | .*\.kate-swp | .*___jb_(tmp|old)___
    | \.goutputstream-\w+ | \.~lock\..*\# | \.nfs[0-9a-f]{8,}
    | \.DS_Store | \._.* | Thumbs\.db | .*:Zone\.Identifier
    """,
    re.VERBOSE | re.DOTALL,
)


class TooManyFolders(Exception):
    """More folders than anyone means: links can make a small tree endless in practice."""

    def __str__(self) -> str:
        return f"'**' spans more than the limit of {limits.COPIED_FILES:,} names"


def is_editor_file(name: str) -> bool:
    """Whether version control, an editor or a file manager left it. docs/reference/lab-file.md lists them."""
    return _EDITOR_FILE.fullmatch(name) is not None


def is_output(folder: Path, root: Path) -> bool:
    """Whether this is a generated project, or an `output` folder that holds nothing but those."""
    if os.path.isdir(folder / ".dnsb"):
        return True
    if folder.name != "output" or not os.access(folder, os.R_OK) or not folder.is_dir():
        return False
    inner = [path for path in folder.iterdir() if not is_editor_file(path.name)]
    return all(os.path.isdir(path / ".dnsb") for path in inner) and (bool(inner) or folder.parent == root)


def entries(
    folder: str,
    skips: Callable[[str, bool], bool],
    keeps: Callable[[str], bool] = lambda name: False,
    prefix: str = "",
    above: tuple[str, ...] = (),
) -> Iterator[tuple[str, int]]:
    """The name and size of all below `folder`, links followed. A folder's name ends in "/".

    `skips` is asked about each name, and whether it is a folder's. A link that `keeps` is not followed.
    """
    above = above or (os.path.realpath(folder),)
    with os.scandir(folder) as listing:
        children = sorted(listing, key=lambda entry: entry.name)
    for entry in children:
        name = prefix + entry.name
        if is_editor_file(entry.name):
            continue
        if entry.is_symlink() and keeps(name):
            if not skips(name, False):
                yield name, 0
        elif os.path.isdir(entry):
            real = os.path.realpath(entry) if entry.is_symlink() else os.path.join(above[-1], entry.name)
            if not _holds_any(real, above) and not skips(name, True):
                yield f"{name}/", 0
                yield from entries(entry.path, skips, keeps, f"{name}/", (*above, real))
        # What else there is cannot be copied: a socket, or a dangling link.
        elif os.path.isfile(entry) and not skips(name, False):
            size = entry.stat().st_size
            # Vim tries whether it may write by making this file.
            if size or entry.name != "4913":
                yield name, size


def _holds_any(folder: str, others: tuple[str, ...]) -> bool:
    return any(f"{other}/".startswith(f"{folder.rstrip('/')}/") for other in others)


def matches(pattern: str) -> list[str]:
    """As `glob.glob` with `recursive`, whose `**` would go round each loop some forty times."""
    head, spans, tail = f"{pattern}/".partition("/**/")
    if not spans:
        return [path for path in glob.glob(pattern) if not is_editor_file(os.path.basename(path))]
    paths_found: list[str] = []
    for top in glob.glob(f"{head}/"):

        def skips(name: str, is_folder: bool, top: str = top) -> bool:
            hidden = os.path.basename(name).startswith(".")
            return hidden or (not os.access(top + name, os.R_OK) if is_folder else bool(tail))

        below = [top]
        for name, _ in entries(top, skips) if os.access(top, os.R_OK) else ():
            below.append(top + name)
            if len(below) > limits.COPIED_FILES:
                raise TooManyFolders
        if tail:
            paths_found += (path for folder in below for path in matches(glob.escape(folder) + tail[:-1]))
        else:
            paths_found += [top, *(path.rstrip("/") for path in below[1:])]
    return list(dict.fromkeys(paths_found))
