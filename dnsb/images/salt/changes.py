"""What a state changed, and why it would do so in every run."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Iterator, Mapping
from typing import Any

Result = Mapping[str, Any]
_OPPOSITES = ({"present", "absent"}, {"managed", "absent"}, {"installed", "removed"}, {"installed", "purged"})
# Here a state's name alone says what it is about.
_BY_NAME = ("alias", "file", "group", "pkg", "user")


def names(tag: str, result: Result) -> tuple[str, ...]:
    module, written, name, *_ = tag.split("_|-")
    state = str(result.get("__id__", written))
    sls = [f"sls:{result['__sls__']}"] if result.get("__sls__") else []
    return tuple(dict.fromkeys((state, f"{module}:{state}", str(result.get("name") or name), *sls)))


def diff(result: Result) -> list[str]:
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


def why_never_settled(tag: str, result: Result, earlier: Mapping[str, Result]) -> Iterator[str]:
    """Faults of the code itself, by which a state changes again and again. `earlier` changed before it."""
    for name in _undone(tag, result, earlier):
        yield f"it undoes '{name}', so on any host both change in every run"
    for key in _unreadable_keys(tag, result):
        yield f"the key '{key}' is not base64, so Salt never finds it: on any host this changes in every run"


def _unreadable_keys(tag: str, result: Result) -> Iterator[str]:
    entries = (result.get("changes") or {}).get("new") if tag.startswith("ssh_known_hosts_|-") else None
    for entry in entries if isinstance(entries, list) else ():
        try:
            b64decode(entry["key"], validate=True)
        except ValueError:
            yield entry["key"]


def _undone(tag: str, result: Result, earlier: Mapping[str, Result]) -> Iterator[str]:
    """The earlier states of this run whose change this one took back."""
    module, _, name, *_, function = tag.split("_|-")
    for other_tag, other in earlier.items() if result.get("result") else ():
        other_module, _, other_name, *_, other_function = other_tag.split("_|-")
        if (module, name) == (other_module, other_name):
            added, removed = _edits(result)
            opposed = {function, other_function} in _OPPOSITES and module in _BY_NAME
            if opposed or (added and removed and _edits(other) == (removed, added)):
                yield names(other_tag, other)[0]


def _edits(result: Result) -> tuple[list[str], list[str]]:
    """The lines that were added, and those that were removed."""
    lines = diff(result)
    return [line[1:] for line in lines if line[:1] == "+"], [line[1:] for line in lines if line[:1] == "-"]
