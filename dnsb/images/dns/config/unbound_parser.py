"""Reads Unbound's syntax as far as clauses and settings. What they mean is for Unbound to judge."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from dnsb.images.dns.config.bind_parser import Unreadable
from dnsb.images.dns.config.dialect import Syntax

CLAUSES = frozenset(
    {"server", "remote-control", "stub-zone", "forward-zone", "auth-zone", "view", "rpz"}
    | {"python", "dynlib", "dnstap", "dnscrypt", "cachedb", "ipset"}
)
# A keyword has a hyphen or a letter beyond f, which tells it from the start of an IPv6 address.
_TOKEN = re.compile(
    r"""\#[^\n]*|(?P<key>(?![0-9a-f]+:)[a-z][a-z0-9-]*):
    |"(?P<double>(?:\\.|[^"\\\n])*)"|'(?P<single>(?:\\.|[^'\\\n])*)'|(?P<bare>\S+)""",
    re.X,
)
_INCLUDES = ("include", "include-toplevel")
_DEEPEST = 50


class Setting(NamedTuple):
    """`start` and `end` are its offsets in the file at `path`."""

    name: str
    words: tuple[str, ...]
    path: str
    start: int
    end: int

    @property
    def value(self) -> str:
        return self.words[0] if self.words else ""


class Clause(NamedTuple):
    """`head` is its first line, such as `server:`. Settings that stand before any have none."""

    head: Setting | None
    settings: list[Setting]

    @property
    def name(self) -> str:
        return self.head.name if self.head else "server"

    def all(self, *names: str) -> list[Setting]:
        return [setting for setting in self.settings if setting.name in names]


# Given an `include`, the path and text of each file that it stands for. None leaves it in place.
Opener = Callable[[Setting], Iterable[tuple[str, str]] | None]


def read(path: str, text: str, opener: Opener = lambda include: None) -> list[Clause]:
    """The clauses of a file, with those of its includes in their place."""
    clauses: list[Clause] = []
    for setting in _expanded(path, text, opener, (path,)):
        if setting.name in CLAUSES:
            clauses.append(Clause(setting, []))
        elif clauses:
            clauses[-1].settings.append(setting)
        else:
            clauses.append(Clause(None, [setting]))
    return clauses


def _expanded(path: str, text: str, opener: Opener, chain: tuple[str, ...]) -> Iterator[Setting]:
    for setting in _settings(path, text):
        files = opener(setting) if setting.name in _INCLUDES else None
        if files is None:
            yield setting
        for name, included in files or ():
            if name in chain or len(chain) == _DEEPEST:
                raise Unreadable(f"'{name}' includes itself", path, setting.start)
            yield from _expanded(name, included, opener, (*chain, name))


def _settings(path: str, text: str) -> list[Setting]:
    settings: list[Setting] = []
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "key":
            settings.append(Setting(token["key"], (), path, token.start(), token.end()))
        elif token.lastgroup and settings:
            settings[-1] = settings[-1]._replace(
                words=(*settings[-1].words, token[token.lastgroup]), end=token.end()
            )
    return settings


class UnboundSyntax(Syntax):
    def without_comments(self, text: str) -> str:
        return _TOKEN.sub(lambda match: match[0] if match.lastgroup else "", text)

    def includes(self, text: str) -> list[str]:
        return [setting.value for setting in _settings("", text) if setting.name in _INCLUDES]

    def directories(self, text: str) -> list[str]:
        values = (setting.value for setting in _settings("", text) if setting.name == "directory")
        return [value for value in values if value.startswith("/")]
