"""Files in memory, and as a tar archive for a container."""

from __future__ import annotations

import io
from typing import Literal, NamedTuple

Effect = Literal["recreate", "reload", "live"]


class File(NamedTuple):
    """A generated or copied file. `effect` is what a running container needs when the file changes."""

    data: bytes
    mode: int = 0o644
    effect: Effect = "recreate"


def archive_of(files: Tree) -> bytes:
    import tarfile

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, file in files.items():
            entry = tarfile.TarInfo(path.strip("/"))
            entry.type = tarfile.DIRTYPE if path.endswith("/") else tarfile.REGTYPE
            entry.mode, entry.size = file.mode, len(file.data)
            archive.addfile(entry, io.BytesIO(file.data))
    return buffer.getvalue()


# Files by relative path. A path that ends in "/" stands for a folder, which may be empty.
Tree = dict[str, File]
FOLDER = File(b"", 0o755)
