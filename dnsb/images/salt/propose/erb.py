"""The ERB in a Kitchen file. Ruby is never run: this reads the little of it that such files use.

That is variables, strings, lists, `ENV`, conditions and `each`. The rest is reported with its line.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

# Stands where Ruby would have written a value.
UNREAD = "UNREAD_RUBY"
_TAG = re.compile(r"<%(?!%)([=#]?)-?(.*?)-?%>", re.DOTALL)
_TOKEN = re.compile(
    r"""\s*('[^']*'|"(?:#\{[^}]*\}|[^"\\]|\\.)*"|%w[(\[{][^)\]}]*[)\]}]|\d+(?:\.\d+)?|[A-Za-z_]\w*\??"""
    r"|\|\||&&|[=!]=|\S)"
)
_STATEMENT = re.compile(r"""(?:'[^']*'|"[^"]*"|(?:%w)?\[[^\]]*\]|(?:%w)?\([^)]*\)|#.*|[^;\n])+""")
_EACH = re.compile(r"(?s)(.+)\.each\s*(?:do|\{)\s*\|([\w\s,]+)\||for (\w+) in (.+?)(?: do)?")
_OPENS = re.compile(r"(?s)(if|unless|case|while|begin|def|for)\b.*|.*(\bdo|\{)\s*(\|[^|]*\|)?")
_ASSIGNS = re.compile(r"(?s)([@$]?\w+)\s*(\|\|)?=(?![=~])(.+)")
_MOST_LINES = 100_000
_METHODS: dict[str, Callable[..., Any]] = {
    "to_s": lambda value: _text(value),
    "nil?": lambda value: value is None,
    "empty?": lambda value: len(value) == 0,
    "include?": lambda value, part: part in value,
    "start_with?": str.startswith,
    "downcase": str.lower,
    "upcase": str.upper,
    "strip": str.strip,
    "split": str.split,
    "gsub": str.replace,
    "sub": lambda text, old, new: text.replace(old, new, 1),
    "tr": lambda text, old, new: text.translate(str.maketrans(old, new)),
    "delete": lambda text, chars: text.translate(str.maketrans("", "", chars)),
    "join": lambda items, glue="": glue.join(map(_text, items)),
    "first": lambda items: items[0],
    "last": lambda items: items[-1],
}


class Expanded(NamedTuple):
    text: str
    # For each line of `text`, its number in the file.
    lines: list[int]
    # The code that could not be read, by line.
    unread: dict[int, str]
    # The environment's variables that it asks for. All count as unset, as a lab file is for anyone.
    variables: list[str]


class _ErbPiece(NamedTuple):
    """`kind` is "text", "value" or "code"."""

    kind: str
    text: str
    line: int


class _UnreadableError(Exception):
    pass


def expand(text: str) -> Expanded:
    template = _Template(list(_pieces(text)))
    template.run(0, len(template.pieces))
    return Expanded("".join(template.output), template.lines, template.unread, list(template.variables))


def _pieces(text: str) -> Iterator[_ErbPiece]:
    start, line = 0, 1
    for tag in [*_TAG.finditer(text), None]:
        plain = text[start : tag.start() if tag else None]
        yield _ErbPiece("text", plain.replace("<%%", "<%"), line)
        if tag is None:
            return
        line += plain.count("\n")
        if tag[1] == "=":
            yield _ErbPiece("value", tag[2].strip(), line)
        for statement in () if tag[1] else _STATEMENT.finditer(tag[2]):
            if (code := statement[0].strip()) and not code.startswith(("#", "require ")):
                yield _ErbPiece("code", code, line + tag[2].count("\n", 0, statement.start()))
        start, line = tag.end(), line + tag[0].count("\n")


class _Template:
    def __init__(self, pieces: list[_ErbPiece]) -> None:
        self.pieces = pieces
        self.output: list[str] = []
        self.lines = [1]
        self.unread: dict[int, str] = {}
        self.variables: dict[str, None] = {}
        self.names: dict[str, Any] = {}

    def run(self, at: int, end: int) -> None:
        while at < end:
            kind, text, line = piece = self.pieces[at]
            if kind == "text":
                self.output.append(text)
                self.lines += range(line + 1, line + 1 + text.count("\n"))
            elif kind == "value":
                self.output.append(written := _text(self._value(text, piece, UNREAD)))
                self.lines += [line] * written.count("\n")
            elif _OPENS.fullmatch(text) and not _ASSIGNS.fullmatch(text):
                at = self._block(at, end)
            elif assignment := _ASSIGNS.fullmatch(text):
                name = assignment[1].lstrip("@$")
                if not (assignment[2] and _true(self.names.get(name))):
                    self.names[name] = self._value(assignment[3], piece, UNREAD)
            else:
                self.unread.setdefault(line, text)
            at += 1

    def _block(self, start: int, end: int) -> int:
        """Runs the block that opens at `start`, and returns where it ends."""
        marks, depth = [start], 0
        for at in range(start + 1, end):
            kind, text, _ = self.pieces[at]
            if kind != "code":
                continue
            depth += bool(_OPENS.fullmatch(text)) - (text in ("end", "}"))
            if depth < 0:
                end = at
                break
            if depth == 0 and re.match(r"else\b|elsif\b", text):
                marks.append(at)
        head = self.pieces[start]
        if loop := _EACH.fullmatch(head.text):
            names = re.findall(r"\w+", loop[2] or loop[3])
            items = self._value(loop[1] or loop[4], head, [])
            rows = [item if len(names) > 1 else [item] for item in items] if isinstance(items, list) else None
            if rows is None or not all(isinstance(row, list) for row in rows):
                self.unread.setdefault(head.line, head.text)
                return end
            for row in rows:
                if len(self.lines) > _MOST_LINES:
                    self.unread.setdefault(head.line, head.text)
                    break
                self.names.update(zip(names, row, strict=False))
                self.run(start + 1, end)
        elif re.match(r"(if|unless)\b", head.text):
            for first, last in zip(marks, [*marks[1:], end], strict=True):
                word, _, test = self.pieces[first].text.replace("(", " (", 1).partition(" ")
                holds = word == "else" or _true(self._value(test.removesuffix(" then"), self.pieces[first]))
                if holds != (word == "unless"):
                    self.run(first + 1, last)
                    break
        else:
            self.unread.setdefault(head.line, head.text)
        return end

    def _value(self, code: str, piece: _ErbPiece, otherwise: Any = None) -> Any:
        try:
            return _Expression(code, self).whole()
        except (_UnreadableError, TypeError, ValueError, LookupError, AttributeError, RecursionError):
            self.unread.setdefault(piece.line, piece.text)
            return otherwise


class _Expression:
    """Each method reads one level of Ruby's precedence."""

    def __init__(self, code: str, template: _Template) -> None:
        self._tokens: list[str] = _TOKEN.findall(code)[::-1]
        self._template = template

    def whole(self) -> Any:
        value = self._choice()
        if self._tokens and self._tokens[-1] != "#":
            raise _UnreadableError
        return value

    def _take(self, *wanted: str) -> str:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else ""

    def _choice(self) -> Any:
        value = self._either()
        if not self._take("?"):
            return value
        yes = self._choice()
        if not self._take(":"):
            raise _UnreadableError
        no = self._choice()
        return yes if _true(value) else no

    def _either(self) -> Any:
        value = self._both()
        while self._take("||", "or"):
            other = self._both()
            value = value if _true(value) else other
        return value

    def _both(self) -> Any:
        value = self._comparison()
        while self._take("&&", "and"):
            other = self._comparison()
            value = other if _true(value) else value
        return value

    def _comparison(self) -> Any:
        value = self._sum()
        return (value == self._sum()) == (sign == "==") if (sign := self._take("==", "!=")) else value

    def _sum(self) -> Any:
        value = self._call()
        while self._take("+"):
            value = value + self._call()
        return value

    def _call(self) -> Any:
        if self._take("!", "not"):
            return not _true(self._call())
        value = self._atom()
        while sign := self._take(".", "["):
            if sign == "[":
                value = value[self._list("]")[0]]
            else:
                method = _METHODS[self._tokens.pop()]
                value = method(value, *(self._list(")") if self._take("(") else ()))
        return value

    def _list(self, end: str) -> list[Any]:
        items = []
        while not self._take(end):
            items.append(self._choice())
            self._take(",")
        return items

    def _atom(self) -> Any:
        token = self._tokens.pop()
        if token in ("@", "$"):
            token = self._tokens.pop()
        if token == "(":
            (value,) = self._list(")")
            return value
        if token == "[":
            return self._list("]")
        if token == "ENV":
            return self._environment()
        if token[0] == "'":
            return token[1:-1]
        if token[0] == '"':
            return re.sub(r"#\{([^}]*)\}|\\(.)", self._interpolated, token[1:-1])
        if token.startswith("%w"):
            return token[3:-1].split()
        if token[0].isdigit():
            return float(token) if "." in token else int(token)
        value = {"nil": None, "true": True, "false": False, **self._template.names}[token]
        if value == UNREAD:
            raise _UnreadableError
        return value

    def _interpolated(self, match: re.Match[str]) -> str:
        if match[2]:
            return {"n": "\n", "t": "\t"}.get(match[2], match[2])
        return _text(_Expression(match[1], self._template).whole())

    def _environment(self) -> Any:
        method = self._tokens.pop() if self._take(".") else "[]"
        name, *fallback = self._list("]" if self._take("[", "(") == "[" else ")")
        self._template.variables[str(name)] = None
        if method == "fetch":
            return fallback[0]
        return {"[]": None, "key?": False, "has_key?": False, "include?": False}[method]


def _true(value: Any) -> bool:
    return value is not None and value is not False


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(f'"{item}"' if isinstance(item, str) else _text(item) for item in value) + "]"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
