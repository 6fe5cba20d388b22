"""The report of a run: each failure with its place and cause, and then what changed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from textwrap import indent
from typing import NamedTuple

from dnsb.core.words import plural, some
from dnsb.images.salt.changes import Result, diff, names, why_never_settled
from dnsb.images.salt.errors import comment, describe
from dnsb.interfaces.agent import Change, Run

# Salt's stand-in result for a run that has no states.
_NO_STATES = "no_|-states_|-states_|-None"
_SKIPPED = "One or more requisite failed"
_MOST_LINES = 40
_RECORD = re.compile(r"^\[[A-Z]+ *\] ", re.MULTILINE)
# Python's own warnings come between the records.
_WARNING = re.compile(r"^/\S+:\d+: \w*Warning: .*\n(?:  .*\n)?", re.MULTILINE)
_STREAM = re.compile(r"(?:stdout|stderr|output): (.*)", re.DOTALL)


class FailureDetails(NamedTuple):
    """What the results do not say. Each is asked with a state's tag and result."""

    # The user's file and line.
    place: Callable[[str, Result], str] = lambda tag, result: ""
    # More lines on why it failed.
    reasons: Callable[[str, Result], Sequence[str]] = lambda tag, result: ()


def summarise(results: Mapping[str, Result], details: FailureDetails | None = None, log: str = "") -> Run:
    """The results and log of `state.apply`. In a dry run, a state that would change gives None."""
    if _NO_STATES in results:
        return Run(False, detail=comment(results[_NO_STATES]))
    details = details or FailureDetails()
    failures, skipped, lines, changes = [], [], [], []
    changed: dict[str, Result] = {}
    for tag, result in sorted(results.items(), key=lambda item: item[1].get("__run_num__", 0)):
        if result.get("result") is False and comment(result).startswith(_SKIPPED):
            skipped.append(names(tag, result)[0])
        elif result.get("result") is False:
            failures.append(_failure(tag, result, details, log))
        elif result.get("changes") or result.get("result") is None:
            verb = "changed" if result.get("result") else "would change"
            line = f"{verb}: {describe(tag, result)}{_at(tag, result, details)}"
            why = list(why_never_settled(tag, result, changed))
            changed[tag] = result
            lines.append("\n  ".join([line, *why, *(() if result.get("result") else diff(result))]))
            how = diff(result) or comment(result).splitlines()
            changes.append(Change(names(tag, result), "\n  ".join([line, *why, *_cut(how)])))
    failed = len(failures) + len(skipped)
    if skipped:
        failures.append(f"skipped: {plural(len(skipped), 'state')} whose requisite failed: {some(skipped)}")
    return Run(not failed, len(changes), failed, "\n".join(failures + lines), tuple(changes))


def _at(tag: str, result: Result, details: FailureDetails) -> str:
    place = details.place(tag, result)
    return f" at {place}" if place else ""


def _failure(tag: str, result: Result, details: FailureDetails, log: str) -> str:
    said = _cut(comment(result).splitlines())
    changes = result.get("changes")
    streams = changes if isinstance(changes, dict) else {}
    more = str(streams.get("stderr") or streams.get("stdout") or "") or "\n".join(_logged(log, result))
    if streams.get("Failed"):
        more += f"\nnot applied: {streams['Failed']}"
    # The comment often quotes the output. A command's own text, which it also holds, is not that.
    known = [line.strip() for line in said]
    printed = filter(str.strip, more.splitlines())
    said += _cut([line for line in printed if not any(old.endswith(line.strip()) for old in known)])
    first, *rest = [*said, *details.reasons(tag, result)] or [""]
    head = f"failed: {describe(tag, result)}{_at(tag, result, details)}: {first}"
    return "\n".join([head, *(indent(line, "  ") for line in rest)])


def _logged(log: str, result: Result) -> Iterator[str]:
    """What the state's commands printed. Salt logs that just before the state's own complaint."""
    records = [record.strip() for record in _RECORD.split(_WARNING.sub("", log))]
    comment = str(result.get("comment")).strip()
    end = start = records.index(comment) if comment in records else 0
    while start and records[start - 1].startswith(("Command ", "stdout:", "stderr:", "output:", "retcode:")):
        start -= 1
    return (match[1] for record in records[start:end] if (match := _STREAM.match(record)))


def _cut(lines: list[str]) -> list[str]:
    """A program's reason is mostly at its start or its end."""
    if len(lines) <= _MOST_LINES:
        return lines
    half = _MOST_LINES // 2
    return [*lines[:half], f"[{plural(len(lines) - 2 * half, 'line')} left out]", *lines[-half:]]
