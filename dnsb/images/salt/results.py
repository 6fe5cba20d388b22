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
_DISABLED = re.compile(r'The state function "\S+" is currently disabled')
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


def summarise(
    results: Mapping[str, Result],
    details: FailureDetails | None = None,
    log: str = "",
    *,
    dry_run: bool = False,
    states: Mapping[str, str | None] = {},
    disabled: Mapping[str, str | None] = {},
) -> Run:
    """The results and log of `state.apply`. `states` has the SLS of each that it was to run, by tag."""
    if _NO_STATES in results or not (results or states or disabled):
        reason = comment(results[_NO_STATES]) if results else "the SLS renders to no state"
        return Run(True, total=0, detail=reason.removesuffix(" Please see master log for details."))
    details = details or FailureDetails()
    failures, blocked, lines, changes, skipped = [], [], [], [], []
    changed: dict[str, Result] = {}
    for tag, result in sorted(results.items(), key=lambda item: item[1].get("__run_num__", 0)):
        if result.get("result") is None and not dry_run:
            # As for a state with `test: true`. Salt counts it as no failure.
            skipped.append(_skip(tag, result, details, comment(result).partition("\n")[0]))
        elif not _succeeded(result) and comment(result).startswith(_SKIPPED):
            blocked.append(names(tag, result)[0])
        elif not _succeeded(result):
            failures.append(_failure(tag, result, details, log))
            if _DISABLED.match(comment(result)):
                skipped.append(_skip(tag, result, details, "it is disabled"))
        elif result.get("changes") or result.get("result") is None:
            verb = "changed" if result.get("result") else "would change"
            line = f"{verb}: {describe(tag, result)}{_at(tag, result, details)}"
            why = list(why_never_settled(tag, result, changed))
            changed[tag] = result
            lines.append("\n  ".join([line, *why, *(() if result.get("result") else diff(result))]))
            how = diff(result) or comment(result).splitlines()
            changes.append(Change(names(tag, result), "\n  ".join([line, *why, *_cut(how)])))
    failed = len(failures) + len(blocked)
    if blocked:
        failures.append(f"skipped: {plural(len(blocked), 'state')} whose requisite failed: {some(blocked)}")
    ended = "failhard ended the run before it" if failed else "the run was stopped before it"
    skipped += [
        _skip(tag, {"__sls__": sls}, details, "it is disabled" if tag in disabled else ended)
        for tag, sls in {**states, **disabled}.items()
        if tag not in results
    ]
    detail, total = "\n".join(failures + lines), len({**states, **disabled} or results)
    return Run(not failed, len(changes), failed, detail, tuple(changes), total, tuple(skipped))


def _succeeded(result: Result) -> bool:
    return result.get("result") is None or bool(result["result"])


def _skip(tag: str, result: Result, details: FailureDetails, reason: str) -> str:
    return f"{describe(tag, result)}{_at(tag, result, details)}: {reason or 'it gave no result'}"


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
