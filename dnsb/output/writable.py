"""The copies of `:rw` volumes. What a service makes of one is the service's, so a test gets another."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from dnsb.core.container import ContainerSpec
from dnsb.core.files import LINK_MODE, File, Tree, archive_of
from dnsb.core.problems import error
from dnsb.output import atomic
from dnsb.output.project import behind_no_link

# In a service's folder: its copies as they were built.
ORIGINALS = "originals.tar"


def roots(specs: Iterable[ContainerSpec]) -> list[str]:
    """The path in the project of each such file or folder, with no final slash."""
    mounts = (mount for spec in specs for mount in spec.project_mounts if not mount.read_only)
    return [mount.path.removeprefix("./") for mount in mounts]


def originals(spec: ContainerSpec, files: Tree) -> Tree:
    if not (tops := tuple(f"{root}/" for root in roots([spec]))):
        return {}
    copies = {path: file for path, file in files.items() if f"{path}/".startswith(tops)}
    return {f"{spec.service.name}/{ORIGINALS}": File(archive_of(copies), 0o600)}


def unpack(archive: Path, folder: Path) -> None:
    """Each file gets the path below `folder` that it has in the project, and the same mode."""
    import tarfile

    with tarfile.open(archive) as opened:
        for entry in opened:
            if (
                os.path.isabs(entry.name)
                or ".." in Path(entry.name).parts
                or not behind_no_link(folder, entry.name)
            ):
                raise error(f"'{archive}' is damaged", hint="build the lab again")
            for parent in reversed(Path(entry.name, "-" if entry.isdir() else "").parents):
                if not (folder / parent).is_dir():
                    atomic.make_folder(str(folder / parent))
            if entry.issym():
                atomic.write_new(str(folder / entry.name), os.fsencode(entry.linkname), LINK_MODE)
            elif content := opened.extractfile(entry):
                atomic.write_new(str(folder / entry.name), content.read(), entry.mode)
