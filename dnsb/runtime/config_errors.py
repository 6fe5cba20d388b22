"""Finds, in a server's log, what it says about the user's own files."""

from __future__ import annotations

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
        r"file '(?P<path>[^']+)', line (?P<line>\d+),?\s*(?P<said>.*)",
        r"dnsmasq: (?P<said>.*) at line (?P<line>\d+) of (?P<path>\S+)",
    )
]
# PowerDNS names the setting, and no line.
_SETTING = re.compile(
    r"(?P<said>(?:Trying to set unknown|Incremental) (?:setting|parameter) '(?P<name>[^']+)'.*)"
)
_HARMLESS = re.compile(r"warning|deprecated|obsolete|no TTL specified|TTL set to prior|out-of-zone|RFC ?1035")
# A server goes on without a zone whose file it refuses.
ZONE_REFUSED = re.compile(r"not loaded due to errors|failed to load|read with \d+ errors")


def complaints(log: str, origins: Sequence[Origin]) -> Iterator[tuple[str, Pos]]:
    for text in log.splitlines() if origins else ():
        if _HARMLESS.search(text):
            continue
        if setting := _SETTING.search(text):
            yield from ((setting["said"], pos) for pos in _setting(setting["name"], origins))
        for match in (matched for place in _PLACES for matched in place.finditer(text)):
            # A path may be relative, and Lua cuts a long one short.
            path = match["path"][3:] if match["path"].startswith("...") else f"/{match['path'].lstrip('./')}"
            line = int(match["line"])
            holders = [
                origin
                for origin in origins
                if origin.path.endswith(path) and 0 <= line - origin.first < origin.lines
            ]
            if holders:
                yield match["said"].strip(), _pos(holders[0], line - holders[0].first)


def _setting(name: str, origins: Sequence[Origin]) -> Iterator[Pos]:
    for origin in origins:
        source = _source(origin)
        for offset in range(origin.lines if origin.follows else 1):
            if re.search(rf"(?<![\w#-]){re.escape(name)}(?![\w-])", source.line(origin.line + offset)):
                yield _pos(origin, offset)


def _pos(origin: Origin, offset: int) -> Pos:
    source, line = _source(origin), origin.line + offset * origin.follows
    text = source.line(line)
    return Pos(source, line, len(text) - len(text.lstrip()) + 1)


def _source(origin: Origin) -> Source:
    path = Path(origin.source)
    data = path.read_bytes() if path.is_file() else b""
    return Source(display(path), decode(data, origin.source, "replace"), path)
