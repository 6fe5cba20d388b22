"""Reads the declarations of a Puppetfile. It is Ruby, and only r10k runs it."""

from __future__ import annotations

import posixpath
import re
from itertools import pairwise
from typing import NamedTuple

from dnsb.core.problems import Pos, Source, error
from dnsb.images.puppet.module import Requirement

CONTROL_BRANCH = ":control_branch"
_VERBS = ("mod", "forge", "moduledir")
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

    @property
    def ref(self) -> str:
        """The commit, tag or branch of a repository, in r10k's order. Empty for its default."""
        keys = ("version", "ref", "tag", "commit", "branch", "default_branch")
        return next(filter(None, map(self.options.get, keys)), "")


class Puppetfile(NamedTuple):
    source: Source
    entries: list[Entry]
    settings: dict[str, str]
    # Where it holds other Ruby than plain declarations.
    unread: list[Pos]
    # The modules among that Ruby whose name, at least, is plain.
    computed: list[Entry]
    # What `:control_branch` stands for, if the file has that.
    control_branch: str = ""

    def folder_of(self, entry: Entry) -> str:
        """Where r10k puts the module, from the environment's folder."""
        return posixpath.normpath(entry.options.get("install_path", self.moduledir))

    @property
    def moduledir(self) -> str:
        return posixpath.normpath(self.settings.get("moduledir", "modules"))


def parse(source: Source, control_branch: str = "") -> Puppetfile:
    _check_commas(source)
    puppetfile = Puppetfile(source, [], {}, [], [], control_branch)
    for line, tokens in _statements(source.text):
        (_, verb), *rest = tokens
        words = [text.strip("'\"") if kind == "text" else text.strip(":") for kind, text in rest]
        words = [
            control_branch if token == ("symbol", CONTROL_BRANCH) else word
            for token, word in zip(rest, words, strict=True)
        ]
        plain = words and all(kind in ("text", "key", "symbol") for kind, _ in rest)
        if plain and verb in ("forge", "moduledir") and len(words) == 1:
            puppetfile.settings[verb] = words[0]
        elif plain and verb == "mod" and (len(words) == 2 or len(words) % 2):
            options = (
                {"version": words[1]} if len(words) == 2 else dict(zip(words[1::2], words[2::2], strict=True))
            )
            wanted = _named(words[0], options.get("version") or options.get("tag") or "")
            puppetfile.entries.append(Entry(wanted, options, Pos(source, line)))
        else:
            puppetfile.unread.append(Pos(source, line))
            if verb == "mod" and rest and rest[0][0] == "text":
                puppetfile.computed.append(
                    Entry(_named(words[0], "(as Ruby computes it)"), {}, Pos(source, line))
                )
    return puppetfile


def _check_commas(source: Source) -> None:
    """Ruby cannot read a declaration with a comma too many or too few, so no download would help."""
    tokens = [token for token in _TOKEN.finditer(source.text) if token.lastgroup != "blank"]
    words = [(number, token) for number, token in enumerate(tokens) if token.lastgroup != "end"]
    in_declaration = False
    for (number, token), (later, following) in pairwise([*words, (0, None)]):
        assert token
        if number == 0 or (tokens[number - 1].lastgroup == "end" and token[0] in _VERBS):
            in_declaration = token[0] in _VERBS
        in_declaration &= token.lastgroup not in ("other", "word") or token[0] in _VERBS
        fault, kind = "", following.lastgroup if following else None
        if token[0] == "," and (following is None or following[0] in _VERBS):
            fault = "this comma ends a declaration; remove it"
        # Ruby joins two strings that stand on one line.
        elif token.lastgroup in ("text", "symbol") and kind in ("text", "symbol", "key"):
            fault = (
                ""
                if token.lastgroup == kind == "text" and later == number + 1
                else "a comma is missing after this"
            )
        if fault and in_declaration:
            before = source.text[: token.start()]
            pos = Pos(source, before.count("\n") + 1, len(before) - before.rfind("\n"))
            raise error(f"syntax error: {fault}", pos)


def _named(title: str, version: str) -> Requirement:
    # r10k takes a name's last part.
    author, _, name = title.replace("/", "-").rpartition("-")
    return Requirement(name, author.lower(), version)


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
