"""Reads zone files.

dnspython's reader is not used: it opens included files itself, drops out-of-zone records in silence, and
stops at the first mistake, or at a CNAME beside other data.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from dnsb.context import Context
from dnsb.core.limits import INCLUDE_DEPTH
from dnsb.core.problems import Pos, Source, error, suggest
from dnsb.images.dns.zones import generate, rdata
from dnsb.images.dns.zones.names import Invalid, cased, escaped, in_full, shown, spelled
from dnsb.images.dns.zones.written import find_included
from dnsb.images.dns.zones.zone import Record

_TOKEN = re.compile(rf";.*|{rdata.WORD}|[^ \t\r]")
_PIECE = re.compile(rf'{rdata.QUOTED}|(?:[^"\\]|\\.)+')
_DIRECTIVES = {"$ORIGIN": "NAME", "$TTL": "TIME", "$INCLUDE": "FILE [ORIGIN]", "$GENERATE": "RANGE RECORD"}
_MOST_INCLUDES = 10_000
_MOST_SERVERS = 100
_CLASS_IN = ("IN", "CLASS1")
_LONGEST_TTL = 2**31 - 1


def load(path: Path, at: object, context: Context) -> Source:
    """A zone file is bytes: its comments and texts may be in any encoding."""
    return context.inputs.source(path, at, "surrogateescape")


def is_empty(text: str) -> bool:
    """Whether it has no record, and no directive that could give one."""
    return not re.search(r"(?im)^(?![ \t]*(;|\$TTL|\$ORIGIN))[ \t]*\S", text)


def read(source: Source, origin: str, context: Context) -> Iterator[Record]:
    """The records of a zone file. Mistakes go to `context.problems`.

    The file is read at once, but what $GENERATE gives is made only when it is asked for.
    """
    reader = _ZoneParser(context, _has_international_hosts(source))
    reader.read(source, origin, origin, ())
    return _with_one_ttl(reader.runs, context)


def _with_one_ttl(runs: list[Iterable[list[Record]]], context: Context) -> Iterator[Record]:
    """As in BIND, a set has the TTL of its first record in the last run of lines that adds to it."""
    if context.shared(generate.RecordLimit).is_over:
        return
    records: list[Record] = []
    ttls: dict[tuple[str, str], int] = {}
    for run in chain.from_iterable(runs):
        records += run
        ttls.update(((record.name, record.kind), record.ttl) for record in reversed(run))
    for record in records:
        ttl = record.ttl if record.kind == "RRSIG" else ttls[record.name, record.kind]
        yield record if ttl == record.ttl else record._replace(ttl=ttl)


def _has_international_hosts(source: Source) -> bool:
    """BIND refuses a host's name that is not ASCII. So the file is meant for dnsb, which makes it `xn--`."""
    owners = () if source.text.isascii() else (entry for entry in entries(source) if not entry[2])
    return any(
        not words[0].isascii() and words[0].isprintable() and not {"A", "AAAA", "MX"}.isdisjoint(words[1:4])
        for *_, words in owners
    )


def unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] == '"' else word


def entries(source: Source) -> Iterator[tuple[int, int, bool, list[str]]]:
    """Each entry's first and last line, whether it is indented, and its words."""
    words: list[str] = []
    depth = first = 0
    for number, line in enumerate(source.lines, 1):
        if not depth:
            first, words = number, []
        if rdata.PLAIN_LINE.fullmatch(line):
            words += line.split()
        else:
            for token in _TOKEN.finditer(line):
                word = token[0]
                if word in ('"', "\\") or (word == ")" and not depth):
                    what = {'"': "quote is never closed", ")": "')' has no '('", "\\": "'\\' escapes nothing"}
                    raise error(
                        f"this {what[word]}", Pos(source, number, token.end(), number, token.end() + 1)
                    )
                if word in ("(", ")"):
                    depth += 1 if word == "(" else -1
                elif word[0] != ";":
                    words.append(word)
        if words and not depth:
            yield first, number, source.line(first)[0] in " \t", words
    if depth:
        raise error("this '(' is never closed", _find(source, first, first, "("))


def _find(source: Source, first: int, last: int, word: str) -> Pos:
    for number in range(first, last + 1):
        for token in reversed(list(_TOKEN.finditer(source.line(number)))):
            if token[0] == word:
                return Pos(source, number, token.start() + 1, number, token.end() + 1)
    return Pos(source, first)


class _ZoneParser:
    def __init__(self, context: Context, international: bool) -> None:
        self.context = context
        self.international = international
        # Each run has the records of one name and its glue, from lines that follow each other.
        self.runs: list[Iterable[list[Record]]] = []
        self.run: list[Record] = []
        self.default_ttl: int | None = None
        self.last_ttl: int | None = None
        self.includes = 0

    def read(self, source: Source, origin: str, owner: str, above: tuple[Path | None, ...]) -> None:
        for first, last, indented, words in entries(source):
            try:
                if words[0][0] == "$":
                    self.run = []
                    at = _find(source, first, last, words[-1])
                    origin = self._directive(words, origin, owner, at, above)
                    continue
                if not indented:
                    if words[0][0] == "#":
                        raise Invalid("a comment in a zone file starts with ';'", words[0])
                    owner = self._name(unquoted(words[0]), origin, Pos(source, first))
                ttl, kind, data = self._head(words if indented else words[1:])
                self._keep(self._record(owner, ttl, kind, data, origin, Pos(source, first)))
            except Invalid as failure:
                hint = failure.hint
                if indented and failure.word == words[0] and failure.message.startswith("unknown"):
                    hint = "a record's name must start in the first column"
                self.context.problems.error(failure.message, _find(source, first, last, failure.word), hint)

    def _keep(self, record: Record) -> None:
        is_glue = any(other.kind == "NS" and other.data == record.name for other in self.run[:_MOST_SERVERS])
        if not self.run or not (is_glue or spelled(self.run[0].name) == spelled(record.name)):
            self.run = []
            self.runs.append([self.run])
        self.run.append(record)

    def _name(self, word: str, origin: str, at: Pos) -> str:
        if self._bytes(word) != word:
            hint = None
            with suppress(Invalid):
                hint = f"resolvers ask for an international name as {in_full(word, origin)}"
            self.context.problems.warn(f"as in BIND, {shown(word)} stands for its bytes", at, hint)
        return in_full(self._bytes(word), origin)

    def _bytes(self, word: str) -> str:
        return word if self.international and word.isprintable() else escaped(word)

    def _head(self, words: list[str]) -> tuple[int | None, str, list[str]]:
        """A record's TTL, if it is known by now, its type, and its data."""
        ttl = None
        for index, word in enumerate(words):
            if word[0].isdigit() and ttl is None:
                ttl = self.last_ttl = _ttl(word)
            elif re.fullmatch(r"CH|CHAOS|HS|HESIOD|CLASS(?!1$)[0-9]+", word.upper()):
                raise Invalid("only the class IN is supported", word)
            elif word.upper() not in _CLASS_IN:
                inherited = self.last_ttl if self.default_ttl is None else self.default_ttl
                return inherited if ttl is None else ttl, rdata.type_name(word), words[index + 1 :]
        raise Invalid("this record has no type")

    def _record(
        self, owner: str, ttl: int | None, kind: str, words: list[str], origin: str, at: Pos
    ) -> Record:
        if kind not in rdata.FIELDS and kind not in ("SVCB", "HTTPS"):
            # A quote starts a new string, even in the middle of a word.
            words = [piece for word in words for piece in _PIECE.findall(word)]
        kind, data = rdata.parse(kind, [self._bytes(word) for word in words], origin)
        if ttl is None and kind == "SOA":
            # As BIND does, for files from before $TTL.
            ttl = self.default_ttl = _ttl(data.split()[-1])
        return Record(cased(owner), kind, rdata.DEFAULT_TTL if ttl is None else ttl, data, at)

    def _directive(
        self, words: list[str], origin: str, owner: str, at: Pos, above: tuple[Path | None, ...]
    ) -> str:
        """Carries out a $ line, and returns the origin from there on."""
        match [words[0].upper(), *words[1:]]:
            case ["$ORIGIN", name]:
                return self._name(name, origin, at)
            case ["$TTL", time]:
                self.default_ttl = _ttl(time)
            case ["$DATE", _]:
                pass  # BIND writes it into a dump of its cache.
            case ["$INCLUDE", file, *inner] if len(inner) < 2:
                self._include(file, self._name(inner[0], origin, at) if inner else origin, owner, at, above)
            case ["$GENERATE", span, name, *rest] if rest:
                self._generate(generate.values(span), name, rest, origin, Pos(at.source, at.line))
            case [name, *_] if name in _DIRECTIVES:
                raise Invalid(f"this line must be: {name} {_DIRECTIVES[name]}", words[0])
            case _:
                raise Invalid(
                    f"unknown directive {shown(words[0])}", words[0], suggest(words[0], _DIRECTIVES)
                )
        return origin

    def _generate(self, values: range, name: str, words: list[str], origin: str, at: Pos) -> None:
        ttl, kind, data = self._head(words)
        # BIND wants quotes around data of several words, and takes them off.
        text = (
            unquoted(data[0]).replace('\\"', '"') if len(data) == 1 and data[0][0] == '"' else " ".join(data)
        )

        def record(value: int) -> Record:
            filled = [word for word in _TOKEN.findall(generate.fill(text, value)) if word[0] not in ";()"]
            return self._record(
                self._name(generate.fill(name, value), origin, at), ttl, kind, filled, origin, at
            )

        def runs() -> Iterator[list[Record]]:
            try:
                yield from ([record(value)] for value in values)
            except Invalid as failure:
                self.context.problems.error(failure.message, at, failure.hint)

        record(values[0])
        self.context.shared(generate.RecordLimit).spend(len(values), at)
        self.runs.append(runs())

    def _include(self, word: str, origin: str, owner: str, at: Pos, above: tuple[Path | None, ...]) -> None:
        inputs = self.context.inputs
        name = unquoted(word)
        path = find_included(name, at, inputs) or inputs.locate(name, at)
        above = (*above, at.source.path)
        self.includes += 1
        if path in above:
            raise error(f"{shown(name)} includes itself", at)
        if len(above) > INCLUDE_DEPTH or self.includes > _MOST_INCLUDES:
            raise error(f"a zone may include {_MOST_INCLUDES:,} files, {INCLUDE_DEPTH} deep", at)
        self.read(load(path, at, self.context), origin, owner, above)
        self.run = []


def _ttl(word: str) -> int:
    """One with its highest bit set counts as 0 (RFC 2181, 8)."""
    ttl = rdata.seconds(word, 2**32 - 1)
    return ttl if ttl <= _LONGEST_TTL else 0
