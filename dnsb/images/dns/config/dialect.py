"""What dnsb knows of each server's config language."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_INCLUDE = re.compile(
    r"""\b(?:(?:include|dofile)[\s:(]+|conf-file=|bind-config=|(?P<folder>include-dir=|conf-dir=))
    ["']?(?P<path>[^\s"';,)]+)""",
    re.X,
)
_DIRECTORY = re.compile(r"""(?<![\w-])directory:?\s+["']?(/[^\s"';]*)""")


class Syntax:
    """Looks into a config by patterns. BIND and Unbound have subclasses, which use their parsers."""

    def __init__(self, comment: str = r"#[^\n]*") -> None:
        self._comment = comment

    def without_comments(self, text: str) -> str:
        return re.sub(self._comment, "", text, flags=re.S)

    def includes(self, text: str) -> list[str]:
        """The names or globs of the files that it includes."""
        matches = _INCLUDE.finditer(self.without_comments(text))
        return [match["path"].rstrip("/") + "/*" * bool(match["folder"]) for match in matches]

    def directories(self, text: str) -> list[str]:
        """The absolute working directories that it names."""
        return _DIRECTORY.findall(self.without_comments(text))


class Dialect(NamedTuple):
    """What dnsb must know of a server's config, to tell its files from others and to include them."""

    # A pattern for the start of a statement at the top level.
    opening: str = ""
    syntax: Syntax = Syntax()
    # Where its packages keep their files, and the paths at which a file is the main config.
    folders: Sequence[str] = ()
    mains: Sequence[str] = ()
    # By section: what goes before a file's text, what goes after it, and what stands for NAME in the first.
    blocks: Mapping[str, tuple[str, str, str]] = {}
    # The sections whose files the server's own code puts in place, and those that need a name.
    merged: Sequence[str] = ()
    named: Sequence[str] = ()
    # The program's name, and whom it runs as.
    program: str = ""
    user: str = "root"
    # A line that includes the file `{}`.
    include: str = ""
    # A pattern for what precedes the name of a zone that the config declares.
    declaration: str = ""
    # A pattern for the start of a line that says where to listen.
    listening: str = ""
