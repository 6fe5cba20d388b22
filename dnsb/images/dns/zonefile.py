"""Reads zone files.

dnspython's reader is not used: it opens included files itself, drops out-of-zone records in silence, and
stops at the first mistake, or at a CNAME beside other data.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from dnsb.context import Context
from dnsb.core.limits import INCLUDE_DEPTH
from dnsb.core.problems import Pos, Source, error, suggest
from dnsb.images.dns import rdata
from dnsb.images.dns.names import Invalid, absolute, shown
from dnsb.images.dns.zone import Record

_TOKEN = re.compile(rf";.*|{rdata.WORD}|[^ \t\r]")
_COUNTER = re.compile(r"\\.|\$\$|\$(?:\{([+-]?[0-9]{1,9})(?:,([0-9]{1,2})(?:,([doxX]))?)?\})?")
_DIRECTIVES = {"$ORIGIN": "NAME", "$TTL": "TIME", "$INCLUDE": "FILE [ORIGIN]", "$GENERATE": "RANGE RECORD"}
_MOST_GENERATED = 1 << 16
_MOST_INCLUDES = 10_000


def read(source: Source, origin: str, context: Context) -> list[Record]:
    """The records of a zone file. Mistakes go to `context.problems`."""
    reader = _Reader(context)
    reader.read(source, origin, ())
    return reader.records


def unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] == '"' else word


def _entries(source: Source) -> Iterator[tuple[int, int, bool, list[str]]]:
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


class _Reader:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.records: list[Record] = []
        self.default_ttl: int | None = None
        self.last_ttl: int | None = None
        self.includes = 0

    def read(self, source: Source, origin: str, above: tuple[Path | None, ...]) -> None:
        owner = origin
        for first, last, indented, words in _entries(source):
            at = Pos(source, first)
            try:
                if words[0][0] == "$":
                    origin = self._directive(words, origin, _find(source, first, last, words[-1]), above)
                elif indented:
                    self._record(owner, words, origin, at)
                else:
                    if words[0][0] == "#":
                        raise Invalid("a comment in a zone file starts with ';'", words[0])
                    owner = absolute(words[0], origin)
                    self._record(owner, words[1:], origin, at)
            except Invalid as failure:
                hint = failure.hint
                if indented and failure.word == words[0] and failure.message.startswith("unknown"):
                    hint = "a record's name must start in the first column"
                self.context.problems.error(failure.message, _find(source, first, last, failure.word), hint)

    def _record(self, owner: str, words: list[str], origin: str, at: Pos) -> None:
        ttl = None
        for index, word in enumerate(words):  # noqa: B007
            if word[0].isdigit() and ttl is None:
                ttl = self.last_ttl = rdata.seconds(word)
            elif word.upper() in ("CH", "HS"):
                raise Invalid("only the class IN is supported", word)
            elif word.upper() != "IN":
                break
        else:
            raise Invalid("this record has no type")
        kind, data = rdata.parse(rdata.type_name(words[index]), words[index + 1 :], origin)
        if ttl is None:
            ttl = self.last_ttl if self.default_ttl is None else self.default_ttl
        if ttl is None and kind == "SOA":
            # As BIND does, for files from before $TTL.
            ttl = self.default_ttl = int(data.split()[-1])
        self.records.append(Record(owner, kind, rdata.DEFAULT_TTL if ttl is None else ttl, data, at))

    def _directive(self, words: list[str], origin: str, at: Pos, above: tuple[Path | None, ...]) -> str:
        """Carries out a $ line, and returns the origin from there on."""
        match [words[0].upper(), *words[1:]]:
            case ["$ORIGIN", name]:
                return absolute(name, origin)
            case ["$TTL", time]:
                self.default_ttl = rdata.seconds(time)
            case ["$INCLUDE", file, *inner] if len(inner) < 2:
                self._include(file, absolute(inner[0], origin) if inner else origin, at, above)
            case ["$GENERATE", span, name, *rest] if rest:
                for value in _range(span):
                    filled = [_fill(word, value) for word in rest[:-1]]
                    # BIND wants quotes around data of several words, and takes them off.
                    data = rest[-1] if "TXT" in map(str.upper, filled) else unquoted(rest[-1])
                    filled += re.findall(rdata.WORD, _fill(data, value))
                    self._record(
                        absolute(_fill(name, value), origin), filled, origin, Pos(at.source, at.line)
                    )
            case [name, *_] if name in _DIRECTIVES:
                raise Invalid(f"this line must be: {name} {_DIRECTIVES[name]}", words[0])
            case _:
                raise Invalid(
                    f"unknown directive {shown(words[0])}", words[0], suggest(words[0], _DIRECTIVES)
                )
        return origin

    def _include(self, word: str, origin: str, at: Pos, above: tuple[Path | None, ...]) -> None:
        inputs = self.context.inputs
        name = unquoted(word)
        # A file from a real server names paths there, such as /etc/bind/hosts.inc.
        path = inputs.find(name, at) or inputs.find(name.rpartition("/")[2] or name, at)
        path = path or inputs.locate(name, at)
        above = (*above, at.source.path)
        self.includes += 1
        if path in above:
            raise error(f"{shown(name)} includes itself", at)
        if len(above) > INCLUDE_DEPTH or self.includes > _MOST_INCLUDES:
            raise error(f"a zone may include {_MOST_INCLUDES:,} files, {INCLUDE_DEPTH} deep", at)
        self.read(inputs.source(path, at), origin, above)


def _range(span: str) -> range:
    if match := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})(?:/([1-9][0-9]{0,8}))?", span):
        values = range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))
        if 0 < len(values) <= _MOST_GENERATED:
            return values
    hint = f"write START-STOP or START-STOP/STEP, for at most {_MOST_GENERATED:,} records"
    raise Invalid(f"{shown(span)} is not a range", span, hint)


def _fill(word: str, value: int) -> str:
    def piece(match: re.Match[str]) -> str:
        if match[0] == "$$" or match[0][0] == "\\":
            return "\\$" if match[0] == "$$" else match[0]
        if match[0] == "$" and word.startswith("{", match.end()):
            raise Invalid(
                f"bad modifier in {shown(word)}", word, "write ${OFFSET,WIDTH,BASE}, with d, o, x or X"
            )
        return format(value + int(match[1] or 0), f"0{int(match[2] or 1) or 1}{match[3] or 'd'}")

    return _COUNTER.sub(piece, word)
