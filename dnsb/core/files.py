"""Files in memory."""

from __future__ import annotations

from typing import Literal, NamedTuple

Effect = Literal["recreate", "reload", "live"]


class File(NamedTuple):
    """A generated or copied file. `effect` is what a running container needs when the file changes."""

    data: bytes
    mode: int = 0o644
    effect: Effect = "recreate"


# Files by relative path. A path that ends in "/" stands for a folder, which may be empty.
Tree = dict[str, File]
FOLDER = File(b"", 0o755)
