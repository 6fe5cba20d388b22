"""Ranges of versions, as metadata.json and a Puppetfile write them."""

from __future__ import annotations

import re

_Version = tuple[int, ...]
_TERM = re.compile(r"\s*(>=|<=|~>|[<>=~^])?\s*v?((?:\d+|[xX*])(?:\.(?:\d+|[xX*])){0,2})([-+][\w.+-]+)?")


def satisfies(version: str, wanted: str) -> bool:
    """Any version satisfies an empty range. A version or a range that cannot be read satisfies nothing."""
    if wanted.strip() in ("", "latest", version):
        return True
    if not re.fullmatch(r"\d+(\.\d+){0,2}", version):
        return False
    ranges = (re.sub(r"(\S+)\s+-\s+(\S+)", r">=\1 <=\2", part) for part in wanted.split("||"))
    return any(_within(_whole(_numbers(version)), part) for part in ranges)


def _within(version: _Version, terms: str) -> bool:
    return not _TERM.sub("", terms).strip() and all(_meets(version, *term) for term in _TERM.findall(terms))


def _meets(version: _Version, operator: str, written: str, suffix: str) -> bool:
    given = _numbers(written)
    # A term speaks only of the parts that it has: 1.2 is any 1.2.x.
    start = version[: len(given)]
    if operator in ("", "="):
        return start == given and not suffix
    if operator in ("~", "~>", "^"):
        fixed = 1 if operator == "^" and given[:1] != (0,) else 2
        return version >= _whole(given) and start[:fixed] == given[:fixed]
    return {">=": start >= given, "<=": start <= given, ">": start > given, "<": start < given}[operator]


def _numbers(written: str) -> _Version:
    return tuple(map(int, re.findall(r"\d+", re.split(r"[xX*]", written)[0])))


def _whole(numbers: _Version) -> _Version:
    return (*numbers, 0, 0, 0)[:3]
