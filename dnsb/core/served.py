"""Code as a master gets it: byte for byte, with its modes and links, and with no file of this computer."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dnsb.core.files import FOLDER, File, Tree, resolved
from dnsb.core.inputs import Inputs, display

# A link into one of these is meant for the master or the node, which have their own.
_SYSTEM = ("bin", "dev", "etc", "lib", "lib64", "opt", "proc", "run", "sbin", "sys", "usr", "var")


def served_tree(
    top: Path,
    inputs: Inputs,
    at: object = None,
    *,
    without: Sequence[str] = (),
    is_data: Callable[[str], bool] = lambda name: False,
) -> Tree:
    """The master gets only this folder. So a link to more code of its repository gives way to that code.

    `is_data` says of a link's name that a node may get the link itself, which then stays in any case.
    """

    def below(folder: Path, prefix: str, above: Sequence[Path]) -> Iterator[tuple[str, File]]:
        real = Path(os.path.realpath(folder))
        for name, file in inputs.code_tree(folder, at, () if prefix else without).items():
            path, link = prefix + name, file.link
            target = None if link is None or is_data(path) else _more_code(real, name, link, inputs)
            if target is None or any(outer.is_relative_to(target) for outer in (*above, real)):
                yield path, file
            elif inputs.kind(target) == "folder":
                yield f"{path}/", FOLDER
                yield from below(target, f"{path}/", (*above, real))
            else:
                yield path, inputs.code_file(target, at)

    return dict(below(top, "", ()))


def _more_code(top: Path, name: str, link: str, inputs: Inputs) -> Path | None:
    """What a relative link out of `top` leads to, if git tracks that in the same repository."""
    if os.path.isabs(link) or not os.path.normpath(f"{os.path.dirname(name) or '.'}/{link}").startswith(".."):
        return None
    target = Path(os.path.realpath(top / name))
    if inputs.kind(target) not in ("file", "folder"):
        return None
    return target if inputs.tracks(top, target) else None


def broken_links(top: Path, tree: Tree, place: str, files: Tree, inputs: Inputs) -> Iterator[tuple[str, str]]:
    """The name of each link that works only on this computer, and a warning.

    `tree` was read from `top`, and lies at `place` among a container's `files`.
    """
    for name, file in tree.items():
        if file.link is None or (os.path.isabs(file.link) and f"{file.link}/".split("/")[1] in _SYSTEM):
            continue
        there = resolved(files, f"{place}/{name}")
        if there not in files and f"{there}/" not in files and inputs.kind(top / name) != "missing":
            yield (
                name,
                f"the link '{display(top / name)}' leads out of the code, so '{file.link}' is not copied",
            )
