"""Reads BIND's syntax as far as statements and blocks. What they mean is for named to judge."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from dnsb.images.dns.config.dialect import Syntax

_TOKEN = re.compile(
    r"""\s+|/\*.*?(?:\*/|\Z)|(?://|\#)[^\n]*
    |(?P<token>"(?:\\.|[^"\\])*"?|[{};]|(?:(?!/[/*])[^\s{};"\#])+)""",
    re.S | re.X,
)
_DEEPEST = 50


class Statement(NamedTuple):
    """`zone "a" { type primary; };` has the words `zone` and `a`, and one child.

    `start` and `end` are its offsets in the file at `path`, and `inside` is the one after its first `{`.
    """

    words: tuple[str, ...]
    children: tuple[Statement, ...]
    path: str
    start: int
    end: int
    inside: int | None = None

    @property
    def name(self) -> str:
        return self.words[0].lower() if self.words else ""

    @property
    def value(self) -> str:
        return self.words[1] if len(self.words) > 1 else ""

    def child(self, *names: str) -> Statement | None:
        return next(named(self.children, *names), None)


class Unreadable(Exception):
    def __init__(self, message: str, path: str, offset: int) -> None:
        super().__init__(message)
        self.message, self.path, self.offset = message, path, offset


# Given an `include`, the path and text of each file that it stands for. None leaves it in place.
Opener = Callable[[Statement], Iterable[tuple[str, str]] | None]


def named(statements: Iterable[Statement], *names: str) -> Iterator[Statement]:
    # Most servers have no config of the user's, and each asks this some thirty times.
    return (statement for statement in statements if statement.name in names) if statements else iter(())


def walk(statements: Iterable[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        yield from walk(statement.children)


def read(path: str, text: str, opener: Opener = lambda include: None) -> tuple[Statement, ...]:
    """The statements of a file, with those of its includes in their place."""
    return _BindParser(path, text, opener, (path,)).block(None, 0)


class _BindParser:
    def __init__(self, path: str, text: str, opener: Opener, chain: tuple[str, ...]) -> None:
        self._path, self._opener, self._chain = path, opener, chain
        self._tokens = (match for match in _TOKEN.finditer(text) if match["token"])

    def block(self, opened: int | None, depth: int) -> tuple[Statement, ...]:
        statements: list[Statement] = []
        words: list[str] = []
        children: list[Statement] = []
        start = inside = None
        for token in self._tokens:
            word = token[0]
            if word == "}":
                if opened is None:
                    raise Unreadable("this '}' closes nothing", self._path, token.start())
                opened = None
                break
            start = token.start() if start is None else start
            if word == "{":
                if depth == _DEEPEST:
                    raise Unreadable("these blocks are nested too deeply", self._path, token.start())
                inside = inside or token.end()
                children += self.block(token.start(), depth + 1)
            elif word == ";":
                whole = Statement(tuple(words), tuple(children), self._path, start, token.end(), inside)
                statements += self._expanded(whole, depth)
                words, children, start, inside = [], [], None, None
            elif word[0] == '"' and (len(word) == 1 or word[-1] != '"'):
                raise Unreadable("this quote is never closed", self._path, token.start())
            else:
                words.append(word[1:-1] if word[0] == '"' else word)
        if start is not None:
            raise Unreadable("this statement does not end with ';'", self._path, start)
        if opened is not None:
            raise Unreadable("this '{' is never closed", self._path, opened)
        return tuple(statements)

    def _expanded(self, statement: Statement, depth: int) -> Iterator[Statement]:
        files = self._opener(statement) if statement.name == "include" else None
        if files is None:
            yield statement
        for path, text in files or ():
            if path in self._chain or len(self._chain) == _DEEPEST:
                raise Unreadable(f"'{path}' includes itself", self._path, statement.start)
            yield from _BindParser(path, text, self._opener, (*self._chain, path)).block(None, depth)


@lru_cache(maxsize=64)
def statements(text: str) -> tuple[Statement, ...]:
    """Those of one file, without its includes' own. None if it is broken, which `read` then reports."""
    try:
        return read("", text)
    except Unreadable:
        return ()


class BindSyntax(Syntax):
    def without_comments(self, text: str) -> str:
        return _TOKEN.sub(lambda match: match[0] if match["token"] or match[0].isspace() else "", text)

    def includes(self, text: str) -> list[str]:
        return [include.value for include in named(walk(statements(text)), "include")]

    def directories(self, text: str) -> list[str]:
        values = (directory.value for directory in named(walk(statements(text)), "directory"))
        return [value for value in values if value.startswith("/")]
