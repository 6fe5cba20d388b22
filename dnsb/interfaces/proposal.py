"""How a software offers a lab for code that the user already has: `dnsb init --from`."""

from __future__ import annotations

import os
import zlib
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any, NamedTuple


class Existing(NamedTuple):
    """`folder` holds the code, and `home` will hold the lab file. Both are absolute."""

    folder: Path
    home: Path
    # The test suite that the user chose.
    suite: str | None = None

    @property
    def inet(self) -> IPv4Network:
        """The lab's network. It follows from `home`, so that labs for different code seldom want the same."""
        number = zlib.crc32(os.fsencode(self.home))
        return IPv4Network(f"10.{200 + number % 40}.{(number >> 8) % 256}.0/24")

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
    # Whether the lab file has a line for each rule and check, however long that makes it.
    roomy: bool = False
