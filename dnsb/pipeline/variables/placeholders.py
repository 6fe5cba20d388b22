"""Splits text into literal pieces and dnsb's variables. The shell's and Puppet's count as literal."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_OPENING = re.compile(r"\$\$[{<]|\$[{<]")
_OPENING_IN_COMPOSE = re.compile(r"\$\$|\$[{<]")
_HEAD = re.compile(r"([^\W\d][\w-]*)(?=[.}$]|:(?![-=+?:]|\d+:-?\d+\})|\Z)")
# DNSB's manual also writes `${read PATH}`.
_SPACED_READ = re.compile(r"read +(?=[\w./~$])")
_PAIRS = {"{": re.compile(r"\{|\}"), "<": re.compile(r"\$<|>")}


class Variable(NamedTuple):
    # What stands between the brackets; None if the closing one is missing.
    body: str | None
    start: int
    end: int


def pieces(text: str, in_compose: bool, is_known: Callable[[str], bool]) -> Iterator[str | Variable]:
    """`is_known` says whether a path's first word names something in the lab."""
    opening = _OPENING_IN_COMPOSE if in_compose else _OPENING
    closers: dict[str, dict[int, int]] = {}
    done = 0
    while match := opening.search(text, done):
        yield text[done : match.start()]
        token, done = match[0], match.end()
        if token.startswith("$$"):
            yield token[1:]
        elif not _is_ours(text, done, token[1], is_known):
            yield token
        else:
            if token[1] not in closers:
                closers[token[1]] = _closers(text, token[1])
            close = closers[token[1]].get(done)
            if close is None:
                yield Variable(None, match.start(), done)
            else:
                yield Variable(text[done:close], match.start(), close + 1)
                done = close + 1
    yield text[done:]


def _is_ours(text: str, start: int, bracket: str, is_known: Callable[[str], bool]) -> bool:
    if text.startswith(("${", "$<"), start):
        return True
    if bracket == "<":
        # Only make's `$<` is followed by no word.
        return re.match(r"\w", text[start : start + 1]) is not None
    if _SPACED_READ.match(text, start):
        return True
    head = _HEAD.match(text, start)
    # An upper-case word that the lab does not define is the shell's, as in ${HOME} and ${X-default}.
    return head is not None and (is_known(head[1]) or any(map(str.islower, head[1].partition("-")[0])))


def _closers(text: str, bracket: str) -> dict[int, int]:
    """For the index after each opening bracket, the index of its closing one."""
    result = {}
    opened = []
    for match in _PAIRS[bracket].finditer(text):
        if match[0][-1] == bracket:
            opened.append(match.end())
        elif opened:
            result[opened.pop()] = match.start()
    return result


def split_default(body: str) -> tuple[str, str | None]:
    """`path:default`, or `read.PATH::fallback`, split outside any nested variable."""
    if spaced := _SPACED_READ.match(body):
        body = f"read.{body[spaced.end() :]}"
    separator = "::" if body.startswith("read.") else ":"
    depth = 0
    for match in re.finditer(rf"\$[{{<]|[}}>]|{separator}", body):
        if match[0] != separator:
            depth = depth + 1 if match[0][0] == "$" else max(0, depth - 1)
        elif depth == 0:
            return body[: match.start()], body[match.end() :]
    return body, None
