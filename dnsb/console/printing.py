"""Printing: results go to stdout; problems and progress go to stderr."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from dnsb.core.problems import Paint, Problem, unpainted
from dnsb.core.secrets import SECRETS
from dnsb.core.words import plural

_MOST_PROBLEMS = 50
_LOGS: list[str] = []


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def painter(stream: TextIO) -> Paint:
    """What colours text for this stream. rich is loaded only for a terminal."""
    if not is_terminal(stream) or os.environ.get("NO_COLOR"):
        return unpainted
    from rich.style import Style

    return lambda text, style: Style.parse(style).render(text)


def log_to(path: str) -> None:
    """From now on, problems and notes are also added to this file."""
    open(path, "a").close()
    _LOGS[:] = [os.path.abspath(path)]


def show(text: str, end: str = "\n") -> None:
    """Prints a result that may hold the user's text."""
    print(SECRETS.hide(text), end=end, flush=True)


def note(text: str) -> None:
    _to_stderr(SECRETS.hide(text))


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
    for path in _LOGS:
        with open(path, "a", encoding="utf-8", errors="backslashreplace") as log:
            print(re.sub(r"\x1b\[[\d;]*m", "", text), file=log)


def print_json(data: object) -> None:
    print(json.dumps(SECRETS.hide(data), indent=2))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print(table(SECRETS.hide(rows)))


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def show_problems(problems: Iterable[Problem]) -> None:
    """Prints warnings, then errors, which so stay nearest to the prompt; each kind by file and line."""
    ordered = list(problems)
    files = list(dict.fromkeys(problem.pos and problem.pos.source.name for problem in ordered))
    ordered.sort(key=lambda p: (files.index(p.pos and p.pos.source.name), p.pos[1:3] if p.pos else ()))
    for severity in ("warning", "error"):
        chosen = [problem for problem in ordered if problem.severity == severity]
        for problem in chosen[:_MOST_PROBLEMS]:
            _to_stderr(problem.render(painter(sys.stderr)))
        if len(chosen) > _MOST_PROBLEMS:
            note(f"... and {plural(len(chosen) - _MOST_PROBLEMS, f'more {severity}')}")


def show_progress(doing: str, done: int, total: int) -> None:
    """A counter for slow work: in place on a terminal, else one line."""
    if total < 20:
        return
    if sys.stderr.isatty():
        print(f"\r{doing}: {done}/{total}", end="\n" if done == total else "", file=sys.stderr, flush=True)
    elif done == 1:
        note(f"{doing}: {total} to do")
