"""Errors and warnings that point at a line, and their compiler-style form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple
from unicodedata import east_asian_width

from dnsb.core.secrets import SECRETS, masked

_WIDEST_LINE = 160
_MOST_ERRORS = 100


class Source:
    """A text file that positions point into. `name` is the path as messages show it."""

    def __init__(self, name: str, text: str, path: Path | None = None) -> None:
        self.name = name
        self.text = text
        self.path = path
        # Stands in for `text` where only the lines that messages quote were kept.
        self.known_lines: dict[int, str] = {}

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def line(self, number: int) -> str:
        if number in self.known_lines:
            return self.known_lines[number]
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""


class Pos(NamedTuple):
    """A span of a source. Lines and columns count from 1, and the end is exclusive."""

    source: Source
    line: int
    column: int = 1
    end_line: int = 0
    end_column: int = 0

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


def position(at: object) -> Pos | None:
    """The position of `at`: a `Pos`, or anything with a `pos`, as the values of a lab file have."""
    return at if isinstance(at, Pos) else getattr(at, "pos", None)


# Gives text a style, such as "bold red".
Paint = Callable[[str, str], str]


def unpainted(text: str, style: str) -> str:
    return text


class Problem(NamedTuple):
    severity: Literal["error", "warning"]
    message: str
    pos: Pos | None = None
    hint: str | None = None

    def render(self, paint: Paint = unpainted) -> str:
        tone = "bold red" if self.severity == "error" else "bold yellow"
        place = paint(f"{self.pos}: ", "bold") if self.pos else ""
        message = SECRETS.hide(self.message)
        lines = [f"{place}{paint(self.severity + ':', tone)} {message}"]
        if self.pos and self.pos.source.line(self.pos.line).strip():
            text, marker = _excerpt(self.pos, message)
            lines.append(f"{self.pos.line:>5} | {text}")
            lines.append(f"{'':>5} | {paint(marker, tone)}")
        if self.hint:
            lines.append(f"   {paint('hint:', 'bold cyan')} {SECRETS.hide(self.hint)}")
        return "\n".join(lines)


def _excerpt(pos: Pos, message: str) -> tuple[str, str]:
    """The source line, cut to a readable width, and the carets that go under it."""
    line = "".join(c if c.isprintable() else " " for c in pos.source.line(pos.line)).rstrip()
    start = pos.column - 1
    end = pos.end_column - 1 if pos.end_line == pos.line else len(line)
    # What the message may quote is no secret, as a name in Compose's `secrets` is none.
    if spans := [span for span in SECRETS.spans(line) if f"'{line[slice(*span)]}'" not in message]:
        start = next((first for first, last in spans if first < start < last), start)
        start = len(masked(line[:start], [span for span in spans if span[1] <= start]))
        end = len(masked(line[:end], [span for span in spans if span[0] < end]))
        line = masked(line, spans)
    skip = max(0, start - _WIDEST_LINE // 2) if len(line) > _WIDEST_LINE else 0
    shown = line[skip : skip + _WIDEST_LINE]
    start, end = start - skip, end - skip
    return shown, " " * _width(shown[:start].ljust(start)) + "^" * max(1, _width(shown[start:end]))


def _width(text: str) -> int:
    return sum(2 if east_asian_width(c) in "WF" else 1 for c in text)


class LabError(Exception):
    """The lab cannot be built or run. `problems` holds all that was found, warnings included."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(problem.render() for problem in self.problems)


def error(message: str, at: object = None, hint: str | None = None) -> LabError:
    """An exception for one error: `raise error("no such zone", at=value)`."""
    return LabError([Problem("error", message, position(at), hint)])


class Problems:
    """Collects problems, so that one run shows all that it can find. Repeats are dropped."""

    def __init__(self) -> None:
        self._found: dict[Problem, None] = {}
        # Counts repeats too, so that a caller can tell whether a step reported anything.
        self.errors = 0
        self._distinct = 0

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._found)

    def extend(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            if problem.severity == "error":
                self.errors += 1
                self._distinct += problem not in self._found
            self._found[problem] = None
        # Each hint searches all names, so thousands of errors would take minutes.
        if self._distinct >= _MOST_ERRORS:
            self._found[Problem("warning", f"stopped looking after {_MOST_ERRORS} errors")] = None
            raise LabError(self._found)

    def error(self, message: str, at: object = None, hint: str | None = None) -> None:
        self.extend([Problem("error", message, position(at), hint)])

    def warn(self, message: str, at: object = None, hint: str | None = None) -> None:
        self.extend([Problem("warning", message, position(at), hint)])

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Notes a `LabError` raised in the block, and goes on after it."""
        try:
            yield
        except LabError as failure:
            self.extend(failure.problems)

    def check(self) -> None:
        """Raises if there was any error."""
        if self.errors:
            raise LabError(self._found)


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower()[:100], by_lower, n=1, cutoff=cutoff)
    return by_lower[close[0]] if close else None


def suggest(word: str, choices: Iterable[str], listing: bool = True) -> str | None:
    """A hint for a mistyped name: the closest choice, else, with `listing`, all of them if they are few."""
    names = list(choices)
    if match := closest(word, names):
        return f"did you mean '{match}'?"
    return f"choose from: {', '.join(names)}" if listing and 0 < len(names) <= 12 else None


def as_problems(failure: Exception) -> list[Problem]:
    """Any exception, as the user is to read it."""
    if isinstance(failure, LabError):
        return failure.problems
    if isinstance(failure, OSError) and failure.strerror:
        return [
            Problem(
                "error", f"{failure.strerror}: '{failure.filename}'" if failure.filename else failure.strerror
            )
        ]
    if isinstance(failure, MemoryError):
        return [Problem("error", "dnsb ran out of memory")]
    hint = "this is a bug in dnsb; --debug shows the traceback"
    return [Problem("error", f"internal error: {failure!r}", None, hint)]
