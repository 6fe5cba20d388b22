"""Plain data that remembers where it was written.

A value is `Text`, `Map`, `Seq` or None. Every scalar is `Text`, exactly as typed: only the code that
uses it knows whether `no` or `010` is meant as a boolean, a number or a word.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, Self

from dnsb.core.problems import Pos

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?")


class Text(str):
    """A scalar. `bare` says that it had no quotes, so may stand for a number or a boolean."""

    __slots__ = ("bare", "pos")
    pos: Pos | None
    bare: bool

    @classmethod
    def at(cls, value: str, pos: Pos | None, bare: bool = False) -> Self:
        text = cls(value)
        text.pos = pos
        text.bare = bare
        return text

    def part(self, start: int, end: int) -> Text:
        """A slice that points at its own place in the file. Slow: make one to report a problem."""
        piece = self[start:end]
        pos = self.pos
        if pos is None or not piece:
            return Text.at(piece, pos)
        block = self._is_block()
        earlier = self.count(piece, 0, start)
        for number in range(pos.line + block, max(pos.line, pos.end_line) + 1):
            line = pos.source.line(number)
            index = line.find(piece, pos.column - 1 if number == pos.line else 0)
            while index >= 0:
                if earlier == 0:
                    return Text.at(piece, Pos(pos.source, number, index + 1, number, index + len(piece) + 1))
                earlier -= 1
                index = line.find(piece, index + len(piece))
        # Variables or escapes made the piece, so the file has only the line that it came from.
        return Text.at(piece, self.line_pos(self.count("\n", 0, start) + 1))

    def line_pos(self, number: int) -> Pos | None:
        """Where line `number` of this text is; where the text starts, unless it is a `|` block."""
        pos = self.pos
        if pos is None or not self._is_block("|") or pos.line + number > pos.end_line:
            return pos
        line = pos.source.line(pos.line + number)
        return Pos(pos.source, pos.line + number, len(line) - len(line.lstrip()) + 1)

    def _is_block(self, styles: str = "|>") -> bool:
        if self.pos is None or self.pos.end_line <= self.pos.line:
            return False
        header = self.pos.source.line(self.pos.line)[self.pos.column - 1 :]
        return re.match(rf"([&!]\S*\s+)*[{styles}]", header) is not None


class Map(dict[str, Any]):
    """A mapping. Its keys are `Text` where the user wrote them. `tags` holds `!override` and `!reset`."""

    __slots__ = ("pos", "tags")

    def __init__(self, items: Any = (), pos: Pos | None = None, tags: dict[str, str] | None = None) -> None:
        super().__init__(items)
        self.pos = pos
        self.tags = tags

    def key(self, name: str) -> str:
        """The key as written, for a message to point at."""
        return next((key for key in self if key == name), name)

    def copy(self) -> Map:
        return Map(self, self.pos, self.tags)

    def put(self, key: str, value: object) -> Map:
        """A copy in which `key` has this value."""
        result = self.copy()
        result[key] = value
        return result


class Seq(list[Any]):
    __slots__ = ("pos",)

    def __init__(self, items: Any = (), pos: Pos | None = None) -> None:
        super().__init__(items)
        self.pos = pos


def flag(value: object, default: bool = False) -> bool:
    """A value that the schema has checked to be a boolean."""
    return default if value is None else BOOLEANS.get(str(value).lower(), default)


def listed(value: Any) -> list[Any]:
    """A value that may be absent, one item or a list, as a list."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def to_plain(value: Any) -> Any:
    """Ordinary Python data. A bare scalar becomes a number or boolean only if that loses nothing."""
    if isinstance(value, str):
        if getattr(value, "bare", False):
            if value in ("true", "True", "TRUE", "false", "False", "FALSE"):
                return value[0] in "tT"
            if match := _NUMBER.fullmatch(value):
                number = float(value) if match[2] else int(value)
                if str(number) == value:
                    return number
        return str(value)
    if isinstance(value, dict):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    return value


def to_data(value: Any, read: Callable[[str], Any]) -> Any:
    """Plain data for another tool. `read` gives what a scalar without quotes means in that tool's files."""
    if isinstance(value, dict):
        return {to_data(key, read): to_data(item, read) for key, item in value.items()}
    if isinstance(value, list):
        return [to_data(item, read) for item in value]
    if isinstance(value, str):
        # Python refuses to read a number of thousands of digits.
        return read(str(value)) if getattr(value, "bare", False) and 0 < len(value) < 1000 else str(value)
    return value


def from_plain(value: Any, pos: Pos | None, old: Any = None) -> Any:
    """The reverse of `to_plain`. What equals its part of `old` keeps its position; the rest gets `pos`."""
    if value is None:
        return None
    if isinstance(value, dict):
        before = old if isinstance(old, Map) else Map(pos=pos)
        keys = {key: key for key in before}
        result = Map(pos=before.pos, tags=before.tags)
        for key, item in value.items():
            name = str(from_plain(key, pos))
            result[keys.get(name) or Text.at(name, pos)] = from_plain(item, pos, before.get(name))
        return result
    if isinstance(value, list | tuple):
        earlier = old if isinstance(old, Seq) else Seq(pos=pos)
        same = {repr(to_plain(item)): item for item in earlier}
        return Seq((from_plain(item, pos, same.get(repr(item))) for item in value), earlier.pos)
    if isinstance(old, Text) and repr(to_plain(old)) == repr(value):
        return old
    if isinstance(value, bool):
        return Text.at(str(value).lower(), pos, True)
    number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return Text.at(str(value), pos, number)
