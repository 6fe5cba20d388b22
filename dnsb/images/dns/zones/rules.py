"""Cuts a `behavior` into rules, one a line: ZONE KIND WORD..."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dnsb.core.problems import Pos, Problems, suggest
from dnsb.core.values import Text
from dnsb.images.dns.zones.names import ROOT, Invalid, absolute, shown
from dnsb.images.dns.zones.rdata import PLAIN_LINE, WORD

FORMS = {
    "master": "ZONE master NAME TYPE [TTL] DATA",
    "hint": ". hint TARGET",
    "forward": "ZONE forward TARGET",
    "stub": "ZONE stub TARGET",
    "secondary": "ZONE secondary TARGET",
    "file": "ZONE file PATH",
    "verbatim": "ZONE verbatim PATH",
    "octodns": "ZONE octodns CONFIG",
    "hosts": "ZONE hosts",
}
_SYNONYMS = {"primary": "master", "slave": "secondary"}
_TOKEN = re.compile(rf"(?<![^ \t])#.*|{WORD}|[^ \t\r]")
_START = re.compile(rf"""[ \t"']*[^\s"#]+[ \t]+({"|".join(FORMS)})(?=[\s"']|$)""", re.I)
_KIND = re.compile(rf"[ \t](?:{'|'.join(FORMS)})\b", re.I)
# Finding a word's column takes time in proportion to the text, so in a huge one only the line is given.
_LONGEST_SEARCHED = 50_000


class Rule(NamedTuple):
    zone: str
    kind: str
    words: Sequence[str]
    text: Text
    number: int
    offset: int

    @property
    def pos(self) -> Pos | None:
        return self.text.line_pos(self.number)

    def at(self, word: str, last: bool = True) -> Pos | None:
        """Where a word of this rule is in the lab file: by default its last occurrence."""
        if word and len(self.text) < _LONGEST_SEARCHED:
            line = self.text[self.offset :].partition("\n")[0]
            tokens = [token for token in _TOKEN.finditer(line) if token[0][0] != "#"]
            for token in reversed(tokens) if last else tokens:
                if word == token[0] or word in token[0].split(","):
                    start = self.offset + token.start() + f",{token[0]},".index(f",{word},")
                    return self.text.part(start, start + len(word)).pos
        return self.pos

    def report(self, failure: Invalid, problems: Problems) -> None:
        problems.error(failure.message, self.at(failure.word), failure.hint)


def parse(text: Text, problems: Problems) -> Iterator[Rule]:
    zones: dict[str, str] = {}
    offset = 0
    if folded := _folded_rule(text):
        hint = "write 'behavior: |', with one rule a line below it"
        problems.error("YAML joins this rule to the line before it", folded, hint)
        return
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if words := line.split() if PLAIN_LINE.fullmatch(line) else _words(line):
                kind = _kind(words)
                zone = zones.get(words[0]) or zones.setdefault(words[0], _zone(words[0]))
                if kind == "hint" and zone != ROOT:
                    hint = f"write '. hint TARGET', or '{words[0]} stub TARGET'"
                    raise Invalid("only the root zone can have hints", words[0], hint)
                rule = Rule(zone, kind, words[2:], text, number, offset)
                if len(words) > 6 and (word := _second_rule(words)):
                    hint = "put it on a line of its own, under 'behavior: |'; or put quotes around the text"
                    problems.warn("this looks like another rule, but is read as data", rule.at(word), hint)
                yield rule
        except Invalid as failure:
            Rule("", "", (), text, number, offset).report(failure, problems)
        offset += len(line) + 1


def _folded_rule(text: Text) -> Pos | None:
    """Where a rule starts a line of the lab file, but not of the text: without `|`, YAML joins lines."""
    pos = text.pos
    if pos is None or pos.end_line <= pos.line or text.line_pos(1) != pos:
        return None
    written = (pos.source.line(pos.line)[pos.column - 1 :], *pos.source.lines[pos.line : pos.end_line])
    # The usual case, and far quicker to see: each rule has its line.
    if len(_KIND.findall("\n".join(written))) <= sum(map(bool, text.split("\n"))) and "#" not in text:
        return None
    starts = Counter(match[1].lower() for line in text.split("\n") if (match := _START.match(line)))
    for number in range(pos.line, pos.end_line + 1):
        line = pos.source.line(number)[: pos.end_column - 1 if number == pos.end_line else None]
        column = pos.column - 1 if number == pos.line else 0
        if match := _START.match(line, column):
            starts[match[1].lower()] -= 1
            if starts[match[1].lower()] < 0 and number > pos.line and "$" not in line[: match.start(1)]:
                return Pos(pos.source, number, len(line) - len(line.lstrip()) + 1)
    return None


def _second_rule(words: Sequence[str]) -> str | None:
    """The zone of what seems to be a rule within a record's data."""
    for index in range(5, len(words) - 1):
        zone, kind, rest = words[index], words[index + 1], len(words) - index - 2
        if kind in FORMS and '"' not in zone and ("." in zone or (kind == "master" and rest > 2)):
            return zone
    return None


def _words(line: str) -> list[str]:
    words: list[str] = _TOKEN.findall(line)
    if words and words[-1][0] == "#":
        words.pop()
    if '"' in words:
        raise Invalid("this quote is never closed", '"')
    if "\\" in words:
        raise Invalid("a rule cannot end in a backslash", "\\", "write each rule on one line")
    # In a zone file these would drop text without a word; only around other data are brackets harmless.
    is_text = len(words) > 3 and words[3].upper() in ("TXT", "SPF")
    for mark in ";()" if is_text else ";":
        if mark in words:
            hint = f"put quotes around text that holds '{mark}'; a comment starts with '#'"
            raise Invalid(f"'{mark}' is outside quotes", mark, hint)
    brackets = [word for word in words if word in ("(", ")")]
    if brackets and (brackets != ["(", ")"] * (len(brackets) // 2) or {"(", ")"}.intersection(words[:4])):
        hint = "brackets may only stand in pairs, around a record's data"
        raise Invalid(f"unexpected '{brackets[-1]}'", brackets[-1], hint)
    return [word for word in words if word not in ("(", ")")]


def _kind(words: list[str]) -> str:
    if len(words) < 2:
        hint = f"a rule is a zone, then one of: {', '.join(FORMS)}"
        raise Invalid(f"{shown(words[0])} is not a rule", words[0], hint)
    kind = words[1].lower()
    if kind not in FORMS:
        if words[0].lower() in FORMS:
            raise Invalid("a rule starts with its zone", words[0], f"write: {FORMS[words[0].lower()]}")
        hint = suggest(_SYNONYMS.get(kind, kind), FORMS) or ""
        raise Invalid(f"unknown rule {shown(words[1])}", words[1], hint)
    lengths = {"master": (5, len(words)), "hosts": (2, 2)}
    lengths |= dict.fromkeys(("file", "verbatim", "octodns"), (3, 3))
    least, most = lengths.get(kind, (3, len(words)))
    if len(words) < least:
        raise Invalid(f"this '{kind}' rule is incomplete", words[-1], f"write: {FORMS[kind]}")
    if len(words) > most:
        raise Invalid(f"this '{kind}' rule has too many words", words[most], f"write: {FORMS[kind]}")
    return kind


def _zone(word: str) -> str:
    zone = absolute(word)
    # Zone names go into config files of many syntaxes, and into file names.
    if word == "@" or "\\" in zone:
        raise Invalid(f"{shown(word)} is not a zone name", word, "use letters, digits, '-', '_', '*' and '/'")
    return zone


def items(words: Sequence[str]) -> list[str]:
    """The items of a list that is written with commas."""
    if len(words) == 1 and "," not in words[0]:
        return [words[0]]
    items = [item.strip(" ") for item in " ".join(words).split(",")]
    for item in items:
        if " " in item:
            extra = item.split(" ")[1]
            raise Invalid(f"unexpected {shown(extra)}", extra, "put commas between the items of a list")
    if not any(items):
        raise Invalid("this list is empty", words[0])
    return [item for item in items if item]
