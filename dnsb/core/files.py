"""Files in memory, and as a tar archive for a container."""

from __future__ import annotations

import io
import os
import stat
from typing import Literal, NamedTuple

Effect = Literal["recreate", "reload", "live"]
LINK_MODE = stat.S_IFLNK | 0o777
_MOST_HOPS = 40


class File(NamedTuple):
    """A generated or copied file. `effect` is what a running container needs when the file changes."""

    data: bytes
    mode: int = 0o644
    effect: Effect = "recreate"

    @property
    def link(self) -> str | None:
        """Where it leads, if it is a symbolic link."""
        return os.fsdecode(self.data) if self.mode == LINK_MODE else None


def link_to(target: str) -> File:
    return File(os.fsencode(target), LINK_MODE)


def resolved(files: Tree, path: str) -> str:
    """An absolute path among `files`, with their links followed as the kernel would."""
    done, rest, hops = "", path.split("/"), 0
    while rest:
        part = rest.pop(0)
        if part == "..":
            done = done.rpartition("/")[0]
        elif part not in ("", "."):
            target = files.get(f"{done}/{part}", FOLDER).link
            if target is None or (hops := hops + 1) > _MOST_HOPS:
                done = f"{done}/{part}"
            else:
                done, rest = "" if target.startswith("/") else done, [*target.split("/"), *rest]
    return done


def archive_of(files: Tree) -> bytes:
    import tarfile

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, file in files.items():
            entry = tarfile.TarInfo(path.strip("/"))
            entry.mode = stat.S_IMODE(file.mode)
            if file.link is not None:
                entry.type, entry.linkname = tarfile.SYMTYPE, file.link
            elif path.endswith("/"):
                entry.type = tarfile.DIRTYPE
            else:
                entry.size = len(file.data)
            archive.addfile(entry, io.BytesIO(file.data))
    return buffer.getvalue()


# Files by relative path. A path that ends in "/" stands for a folder, which may be empty.
Tree = dict[str, File]
FOLDER = File(b"", 0o755)
