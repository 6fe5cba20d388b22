"""How a software offers a lab for code that the user already has: `dnsb init --from`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Existing(NamedTuple):
    """`folder` holds the code, and `home` will hold the lab file. Both are absolute."""

    folder: Path
    home: Path
    # The test suite that the user chose.
    suite: str | None = None

    def spell(self, path: Path) -> str:
        """`path` as the lab file names it."""
        relative = Path(os.path.relpath(path, self.home)).as_posix()
        return relative if relative.partition("/")[0] in (".", "..") else f"./{relative}"


class Proposal(NamedTuple):
    # What the folder is, such as "a Salt formula".
    kind: str
    # The lab file's keys as plain data. dnsb adds `name`, `inet` and `isolated`, and escapes `${`.
    lab: Mapping[str, Any]
    # A sentence each, for the user. One in `missing` names the remedy too.
    found: Sequence[str] = ()
    guessed: Sequence[str] = ()
    missing: Sequence[str] = ()
    # The suite that it follows, if the code has suites.
    suite: str | None = None
