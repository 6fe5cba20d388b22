"""Finds secrets in text by their shape: beside a telling name, in a URL, or as a private key.

The text may be in any language, broken or cut off, as an error quotes it. So no parser serves.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from dnsb.core.secrets.names import STEMS, URL_PASSWORD, is_ordinary

Span = tuple[int, int]

_QUOTED = r"""'((?:[^'\\\n]|\\.|'')*)'|"((?:[^"\\\n]|\\.)*)\""""
_NAME = r"\w[\w.-]*+(?:::\w[\w.-]*+)*+"
_ASSIGNED = re.compile(
    rf"""(?<![\w/.])(?<!\w-)(?<!\w::)({_NAME})['"]?\]?([ \t]*(?:=>|=(?!=)|:(?=[\s'"]|$))[ \t]*)"""
)
# A state or a resource, as in `cmd.run[set_password]: MESSAGE`. What follows it is no value.
_TITLE = re.compile(r"""(?<!\S)(?:\w+\.\w+|[A-Z][\w:]*)\[[^\[\]'"]*\]:\s+$""")
# As in `--password x`, and in a config's `bindpw x` or `{ secret "x"; }`.
_SPACED = re.compile(
    rf"""(?:(?<!\S)--(?=\S+ +[^-\s])|^[\s|+-]*+(?=\S+[ \t]+\S+\s*$)|[{{;]\s*+(?=[\w-]++ +"[^"]*";))"""
    rf"""({_NAME})([ \t]+)(?![=:])"""
)
_MARKED = re.compile(rf"\bSensitive(?:\.new)?\(\s*(?:{_QUOTED})")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END |\Z)", re.DOTALL)
_KEY_LINE = re.compile(r"(?<![^\s|'\"])[+-]?([A-Za-z0-9/=][A-Za-z0-9+/=]*)|(?<=\\n)([A-Za-z0-9+/=]+)")
# What stands before a line's own text: its indent, and the marks of a list, a diff or a quotation.
_LEAD = re.compile(r"""(?:\s*\d+ \|)?[\s|+'"-]*+""")
_OPENS = re.compile(r"(?:[&!]\S++\s*+)*+(?:([|>][-+\d]*+)|[{\[])?\s*+(?:#.*)?$")
_KEY = re.compile(rf"""(?:{_QUOTED}|[^\s'"]+?)['"]?\s*(?:=>|:(?=\s|$))\s*""")
_IN_FLOW = re.compile(
    rf"""(?:{_QUOTED}|([^\s,{{}}\[\]'"](?:[^,{{}}\[\]:=]|:(?!\s)|=(?!>))*+))(\s*(?::|=>))?"""
)
_TO_LINE_END = re.compile(rf"(?:{_QUOTED})(?!\w)|((?:[^\s,;]++|(?:[,;]|\s++)(?!\s*+$|(?<=\s)(?:#|<===)))++)")
_TO_NEXT = re.compile(rf"{_QUOTED}|([^,}}\]]*[^\s,}}\]])")
_WORD = re.compile(rf"""{_QUOTED}|([^\s;&'"]*[^\s;&'",)\]}}])""")
# In Jinja's `set`, all else is code.
_LITERAL = re.compile(rf"{_QUOTED}|(\d+)")
# A variable or a call.
_CODE = re.compile(r"\{\{|\$[a-z_:]+(?:[\[.].*)?$|[\w.:]+(?:\(.*\)|\[['\"].*)$|[\w.:]+\($")


def spans(text: str, is_secret: Callable[[str], bool], *, any_name: bool) -> Iterator[Span]:
    """`is_secret` is asked with each name, or without `any_name` only on lines that may have a telling one.

    No span crosses the end of a line.
    """
    for mark, pattern in (("://", URL_PASSWORD), ("Sensitive", _MARKED)):
        for match in pattern.finditer(text) if mark in text else ():
            yield from _span_of(match)
    for pem in _PRIVATE_KEY.finditer(text):
        yield from (span for line in _KEY_LINE.finditer(text, *pem.span(1)) for span in _span_of(line))
    following = 0
    # The column of the name whose block this line may be in, and whether that block is plain text.
    block: tuple[int, bool] | None = None
    for line in text.split("\n"):
        offset, following = following, following + len(line) + 1
        if not (block or any_name or STEMS.search(line.lower())):
            continue
        column = _matched(_LEAD, line).end()
        if block and line[column:] and column <= block[0]:
            block = None
        found: list[Span] = []
        if block:
            key = None if block[1] else _KEY.match(line, len(line[:column].rstrip("'\"")))
            start = key.end() if key else len(line[:column].rstrip("'\""))
            found += () if _OPENS.match(line, start) else _value(line, start, _TO_LINE_END)
        else:
            for named in (*_ASSIGNED.finditer(line), *_SPACED.finditer(line)):
                if not is_secret(named[1]) or ("]:" in named[0] and _TITLE.search(line, 0, named.end())):
                    continue
                is_first = named.start(1) == column
                if opened := _OPENS.match(line, named.end()):
                    block = (column, bool(opened[1])) if is_first else None
                else:
                    found += _value(line, named.end(), _extent(named, is_first))
        yield from ((offset + start, offset + end) for start, end in found)


def _extent(named: re.Match[str], is_first: bool) -> re.Pattern[str]:
    """How far a value without quotes goes."""
    if is_first and named[2].strip() and named[2] != "=":
        return _TO_LINE_END
    before = named.string[max(0, named.start() - 8) : named.start()]
    if before.endswith(" set "):
        return _LITERAL
    return _TO_NEXT if before.rstrip(" '\"").endswith(("{", ",", "[")) else _WORD


def _value(line: str, start: int, extent: re.Pattern[str]) -> Iterator[Span]:
    if line.startswith(("{", "["), start) and not line.startswith(("{{", "{%"), start):
        items = _IN_FLOW.finditer(line, start, _closing(line, start))
        yield from (span for item in items if not item[4] for span in _span_of(item))
    elif not line.startswith(("{{", "{%"), start) and (match := extent.match(line, start)):
        yield from () if match[3] and _CODE.match(match[3]) else _span_of(match)


def _closing(line: str, start: int) -> int:
    depth = 0
    for token in re.compile(rf"{_QUOTED}|[{{}}\[\]]").finditer(line, start):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if not depth:
            return token.end()
    return len(line)


def _span_of(match: re.Match[str]) -> Iterator[Span]:
    """Of the first group that has text."""
    for number, value in enumerate(match.groups(), 1):
        if value:
            if not is_ordinary(value):
                yield match.start(number), match.start(number) + len(value.rstrip())
            return


def _matched(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    match = pattern.match(text)
    assert match
    return match
