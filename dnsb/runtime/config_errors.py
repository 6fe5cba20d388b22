"""Finds, in a server's log, what it says about the user's own files."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from dnsb.core.container import Origin
from dnsb.core.inputs import decode, display
from dnsb.core.problems import Pos, Source

_PLACES = [
    re.compile(pattern)
    for pattern in (
        r"(?P<path>[^\s:'\"]+):(?P<line>\d+)(?::\d+)?: +(?:error: )?(?P<said>.*)",
        r"bird: (?P<path>\S+):(?P<line>\d+):\d+ (?P<said>.*)",
        r"^(?P<path>[^\s:]+):(?P<line>\d+):\d+-\d+: Error: (?P<said>.*)",
        r"file '(?P<path>[^']+)', line (?P<line>\d+),?\s*(?P<said>.*)",
        r"dnsmasq: (?P<said>.*) at line (?P<line>\d+) of (?P<path>\S+)",
        r"from file '[^']+': (?P<said>.* on line (?P<line>\d+) of file '(?P<path>[^']+)'.*)",
        r"parse error (?P<path>\S+) (?P<after>\d+):\d+: (?P<said>.*)",
        r"error: (?P<path>[^\s:]+):(?P<after>\d+) (?P<said>cannot open include.*)",
    )
]
# PowerDNS names the setting, and no line.
_SETTING = re.compile(
    r"(?P<said>(?:Trying to set unknown|Incremental) (?:setting|parameter) '\ufeff?(?P<name>[^']+)'.*)"
)
_HARMLESS = re.compile(
    r"warning:| deprecated| obsolete|no TTL specified|TTL set to prior|ignoring out-of-zone|RFC ?1035"
)
_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def complaints(log: str, origins: Sequence[Origin]) -> Iterator[tuple[str, Pos]]:
    for text in log.splitlines() if origins else ():
        if _HARMLESS.search(text):
            continue
        if setting := _SETTING.search(text):
            yield from ((setting["said"], pos) for pos in _setting(setting["name"], origins))
        for match in (matched for place in _PLACES for matched in place.finditer(text)):
            # A path may be relative, and Lua cuts a long one short.
            path = match["path"][3:] if match["path"].startswith("...") else f"/{match['path'].lstrip('./')}"
            # In a zone file, Unbound names the line after the one that it means.
            line = int(match["after"]) - 1 if "after" in match.re.groupindex else int(match["line"])
            holders = [
                origin
                for origin in origins
                if origin.path.endswith(path) and 0 <= line - origin.first < origin.lines
            ]
            if holders:
                yield (
                    re.sub(r"^\((.*)\)$", r"\1", match["said"].strip()),
                    place_of(holders[0], line - holders[0].first),
                )


def encoding_hint(pos: Pos) -> str:
    """No editor shows a byte order mark, and no server names it."""
    path = pos.source.path
    if path and path.is_file() and path.read_bytes().startswith(_BOMS):
        return "the file starts with a byte order mark; save it as UTF-8 without one"
    return ""


def _setting(name: str, origins: Sequence[Origin]) -> Iterator[Pos]:
    for origin in origins:
        source = _source(origin)
        for offset in range(origin.lines if origin.follows else 1):
            if re.search(rf"(?<![\w#-]){re.escape(name)}(?![\w-])", source.line(origin.line + offset)):
                yield place_of(origin, offset)


def place_of(origin: Origin, offset: int) -> Pos:
    source, line = _source(origin), origin.line + offset * origin.follows
    text = source.line(line)
    return Pos(source, line, len(text) - len(text.lstrip()) + 1)


def _source(origin: Origin) -> Source:
    path = Path(origin.source)
    data = path.read_bytes() if path.is_file() else b""
    return Source(display(path), decode(data, origin.source, "replace"), path)
