"""Printing: results go to stdout; problems and progress go to stderr."""

from __future__ import annotations

import io
import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import TextIO

from dnsb.problems import LabError, Problem

_MOST_PROBLEMS = 50


def colourful(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def show_problems(problems: Iterable[Problem]) -> None:
    """Prints warnings, then errors, which so stay nearest to the prompt; each kind by file and line."""
    found = list(problems)
    files = list(dict.fromkeys(problem.pos and problem.pos.source.name for problem in found))
    found.sort(key=lambda p: (files.index(p.pos and p.pos.source.name), p.pos[1:3] if p.pos else ()))
    for severity in ("warning", "error"):
        chosen = [problem for problem in found if problem.severity == severity]
        for problem in chosen[:_MOST_PROBLEMS]:
            note(problem.render(colourful(sys.stderr)))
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


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def guarded(args: Namespace) -> int:
    """Runs the command. Only `--debug` lets a traceback through."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status: int = args.handler(args)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        note("interrupted")
        return 130
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as failure:
        if args.debug:
            raise
        show_problems(_as_problems(failure))
        return 1


def _as_problems(failure: Exception) -> list[Problem]:
    if isinstance(failure, LabError):
        return failure.problems
    if isinstance(failure, OSError) and failure.strerror:
        return [
            Problem(
                "error", f"{failure.strerror}: '{failure.filename}'" if failure.filename else failure.strerror
            )
        ]
    hint = "this is a bug in dnsb; --debug shows the traceback"
    return [Problem("error", f"internal error: {failure!r}", None, hint)]
