"""Lists what the templates add to a main config of the user's, for `dnsb explain`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dnsb.core.container import ConfigChange

_COMMENT = re.compile(r"(?:#|--) ?(.*?)\.?")
_SECTION = re.compile(r"[\w-]+:|options \{|\};")


def additions(text: str) -> Iterator[ConfigChange]:
    """A comment gives the reason for the lines that follow it, up to the next comment or blank line."""
    why = ""
    lines: list[str] = []
    for line in [*map(str.strip, text.split("\n")), ""]:
        comment = _COMMENT.fullmatch(line)
        if line and not comment:
            lines.append(line)
            continue
        if not all(map(_SECTION.fullmatch, lines)):
            yield ConfigChange(None, "", " ".join(lines), why or "the lab file asks for it")
        why, lines = comment[1] if comment else "", []
