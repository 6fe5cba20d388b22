"""Reads the declarations of a Puppetfile. It is Ruby, and only r10k runs it."""

from __future__ import annotations

import re
from typing import NamedTuple

from dnsb.core.problems import Pos, Source
from dnsb.images.puppet.module import Requirement

_TOKEN = re.compile(
    r"""(?P<blank>[ \t]+|\#[^\n]*|\\\n|(?ms:^=begin.*?^=end))|(?P<text>'[^'\n]*'|"(?:(?!\#\{)[^"\n])*")"""
    r"|(?P<key>\w+:(?!:))|(?P<symbol>:\w+|true\b|false\b)|(?P<word>\w+)|(?P<joint>=>|[,({])|(?P<shut>[)}])"
    r"|(?P<end>[\n;])|(?P<other>.)"
)


class Entry(NamedTuple):
    """A `mod` line. `options` are as written, without the colons."""

    wanted: Requirement
    options: dict[str, str]
    pos: Pos

    @property
    def source(self) -> str | None:
        """A repository or a tarball; None for a module of the Forge."""
        if self.options.get("type") == "forge":
            return None
        return self.options.get("git") or self.options.get("svn") or self.options.get("source")


class Puppetfile(NamedTuple):
    source: Source
    entries: list[Entry]
    settings: dict[str, str]
    # Where it holds other Ruby than plain declarations.
    unread: list[Pos]

    def folder_of(self, entry: Entry) -> str:
        """Where r10k puts the module, from the environment's folder."""
        return entry.options.get("install_path") or self.settings.get("moduledir", "modules")


def parse(source: Source) -> Puppetfile:
    puppetfile = Puppetfile(source, [], {}, [])
    for line, tokens in _statements(source.text):
        (_, verb), *rest = tokens
        words = [text.strip("'\"") if kind == "text" else text.strip(":") for kind, text in rest]
        plain = words and all(kind in ("text", "key", "symbol") for kind, _ in rest)
        if plain and verb in ("forge", "moduledir") and len(words) == 1:
            puppetfile.settings[verb] = words[0]
        elif plain and verb == "mod" and (len(words) == 2 or len(words) % 2):
            options = (
                {"version": words[1]} if len(words) == 2 else dict(zip(words[1::2], words[2::2], strict=True))
            )
            version = options.get("version") or options.get("tag") or ""
            # r10k takes a name's last part.
            author, _, name = words[0].replace("/", "-").rpartition("-")
            puppetfile.entries.append(
                Entry(Requirement(name, author.lower(), version), options, Pos(source, line))
            )
        else:
            puppetfile.unread.append(Pos(source, line))
    return puppetfile


def _statements(text: str) -> list[tuple[int, list[tuple[str, str]]]]:
    """Each one's line, and the kind and text of its tokens, without punctuation."""
    statements: list[tuple[int, list[tuple[str, str]]]] = []
    ended, goes_on = True, False
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup or ""
        if kind == "end":
            ended = ended or not goes_on
        elif kind != "blank":
            goes_on = kind in ("joint", "key")
            if kind not in ("joint", "shut"):
                if ended:
                    statements.append((text.count("\n", 0, token.start()) + 1, []))
                statements[-1][1].append((kind, token[0]))
                ended = False
    return statements
