"""The report of a run: each failure with its place and cause, and then what changed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from textwrap import indent
from typing import Any, NamedTuple

from dnsb.core.words import plural, some
from dnsb.images.salt.errors import comment, describe
from dnsb.interfaces.agent import Change, Run

Result = Mapping[str, Any]
# Salt's stand-in result for a run that has no states.
_NO_STATES = "no_|-states_|-states_|-None"
_SKIPPED = "One or more requisite failed"
_MOST_LINES = 40
_OPPOSITES = ({"present", "absent"}, {"managed", "absent"}, {"installed", "removed"}, {"installed", "purged"})
# Here a state's name alone says what it is about.
_BY_NAME = ("alias", "file", "group", "pkg", "user")
_RECORD = re.compile(r"^\[[A-Z]+ *\] ", re.MULTILINE)
# Python's own warnings come between the records.
_WARNING = re.compile(r"^/\S+:\d+: \w*Warning: .*\n(?:  .*\n)?", re.MULTILINE)
_STREAM = re.compile(r"(?:stdout|stderr|output): (.*)", re.DOTALL)


class Witness(NamedTuple):
    """What the results do not say. Each is asked with a state's tag and result."""

    # The user's file and line.
    place: Callable[[str, Result], str] = lambda tag, result: ""
    # More lines on why it failed.
    reasons: Callable[[str, Result], Sequence[str]] = lambda tag, result: ()


def summarise(results: Mapping[str, Result], witness: Witness | None = None, log: str = "") -> Run:
    """The results and log of `state.apply`. In a dry run, a state that would change gives None."""
    if _NO_STATES in results:
        return Run(False, detail=comment(results[_NO_STATES]))
    witness = witness or Witness()
    failures, skipped, lines, changes = [], [], [], []
    changed: dict[str, Result] = {}
    for tag, result in sorted(results.items(), key=lambda item: item[1].get("__run_num__", 0)):
        if result.get("result") is False and comment(result).startswith(_SKIPPED):
            skipped.append(_names(tag, result)[0])
        elif result.get("result") is False:
            failures.append(_failure(tag, result, witness, log))
        elif result.get("changes") or result.get("result") is None:
            verb = "changed" if result.get("result") else "would change"
            line = f"{verb}: {describe(tag, result)}{_at(tag, result, witness)}"
            undoes = [
                f"it undoes '{name}', so on any host both change in every run"
                for name in _undone(tag, result, changed)
            ]
            changed[tag] = result
            lines.append("\n  ".join([line, *undoes, *(() if result.get("result") else _diff(result))]))
            how = _diff(result) or comment(result).splitlines()
            changes.append(Change(_names(tag, result), "\n  ".join([line, *undoes, *_cut(how)])))
    failed = len(failures) + len(skipped)
    if skipped:
        failures.append(f"skipped: {plural(len(skipped), 'state')} whose requisite failed: {some(skipped)}")
    return Run(not failed, len(changes), failed, "\n".join(failures + lines), tuple(changes))


def _names(tag: str, result: Result) -> tuple[str, ...]:
    module, written, name, *_ = tag.split("_|-")
    state = str(result.get("__id__", written))
    sls = [f"sls:{result['__sls__']}"] if result.get("__sls__") else []
    return tuple(dict.fromkeys((state, f"{module}:{state}", str(result.get("name") or name), *sls)))


def _at(tag: str, result: Result, witness: Witness) -> str:
    place = witness.place(tag, result)
    return f" at {place}" if place else ""


def _failure(tag: str, result: Result, witness: Witness, log: str) -> str:
    said = _cut(comment(result).splitlines())
    changes = result.get("changes")
    streams = changes if isinstance(changes, dict) else {}
    more = str(streams.get("stderr") or streams.get("stdout") or "") or "\n".join(_logged(log, result))
    if streams.get("Failed"):
        more += f"\nnot applied: {streams['Failed']}"
    said += _cut([line for line in more.splitlines() if line.strip() and line.strip() not in "\n".join(said)])
    first, *rest = [*said, *witness.reasons(tag, result)] or [""]
    head = f"failed: {describe(tag, result)}{_at(tag, result, witness)}: {first}"
    return "\n".join([head, *(indent(line, "  ") for line in rest)])


def _logged(log: str, result: Result) -> Iterator[str]:
    """What the state's commands printed. Salt logs that just before the state's own complaint."""
    records = [record.strip() for record in _RECORD.split(_WARNING.sub("", log))]
    own = str(result.get("comment")).strip()
    end = start = records.index(own) if own in records else 0
    while start and records[start - 1].startswith(("Command ", "stdout:", "stderr:", "output:", "retcode:")):
        start -= 1
    return (match[1] for record in records[start:end] if (match := _STREAM.match(record)))


def _diff(result: Result) -> list[str]:
    changes = result.get("changes")
    if not isinstance(changes, dict):
        return []
    if changes.get("newfile"):
        return [f"new file {changes['newfile']}"]
    # `file.recurse` has the changes of each file under its path.
    parts = {"": changes} | {path: part for path, part in changes.items() if isinstance(part, dict)}
    lines = []
    for path, part in parts.items():
        if isinstance(part.get("diff"), str):
            lines += [path] if path else []
            lines += [line for line in part["diff"].splitlines() if line.strip() not in ("---", "+++")]
    return lines


def _undone(tag: str, result: Result, earlier: Mapping[str, Result]) -> Iterator[str]:
    """The earlier states of this run whose change this one took back."""
    module, _, name, *_, function = tag.split("_|-")
    for other_tag, other in earlier.items() if result.get("result") else ():
        other_module, _, other_name, *_, other_function = other_tag.split("_|-")
        if (module, name) == (other_module, other_name):
            added, removed = _edits(result)
            opposed = {function, other_function} in _OPPOSITES and module in _BY_NAME
            if opposed or (added and removed and _edits(other) == (removed, added)):
                yield _names(other_tag, other)[0]


def _edits(result: Result) -> tuple[list[str], list[str]]:
    """The lines that were added, and those that were removed."""
    diff = _diff(result)
    return [line[1:] for line in diff if line[:1] == "+"], [line[1:] for line in diff if line[:1] == "-"]


def _cut(lines: list[str]) -> list[str]:
    """A program's reason is mostly at its start or its end."""
    if len(lines) <= _MOST_LINES:
        return lines
    half = _MOST_LINES // 2
    return [*lines[:half], f"[{plural(len(lines) - 2 * half, 'line')} left out]", *lines[-half:]]
