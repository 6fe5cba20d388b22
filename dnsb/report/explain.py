"""Traces a value of the resolved lab back through files, scripts, refs and variables.

It also lists what dnsb changes in the user's DNS configs.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dnsb.core.container import ConfigChange
from dnsb.core.problems import Pos, error, position, suggest
from dnsb.core.values import Map, Seq, to_plain
from dnsb.pipeline.results import Resolved

_ABSENT = object()
_LATE_STAGES = {
    "addresses": "the address plan",
    "variables": "variables filled in",
    "modify": "a modify script",
}


class Assignment(NamedTuple):
    """Something that set the value, or a part of it. Later steps win over earlier ones."""

    by: str
    pos: Pos | None
    value: Any


def explain(resolved: Resolved, path: str) -> tuple[Any, list[Assignment]]:
    """The value at a dotted path, as plain data, and the steps that made it."""
    keys = _keys(resolved.lab.doc, path)
    steps = list(_origins(resolved, keys))
    last = to_plain(_at(resolved.job.history["refs" if keys[0] == "builds" else "setup"], keys))
    for stage, by in _LATE_STAGES.items():
        value = _at(resolved.job.history[stage], keys)
        if value is not _ABSENT and to_plain(value) != last and (stage != "addresses" or keys[0] == "builds"):
            steps.append(Assignment(by, _newest(value, steps), to_plain(value)))
            last = to_plain(value)
    return to_plain(_at(resolved.lab.doc, keys)), steps


def change_lines(changes: Mapping[str, Sequence[ConfigChange]]) -> Iterator[str]:
    """`changes` has, by service, what dnsb did to its copy of the user's config."""
    if not changes:
        yield "dnsb changes no DNS config of yours"
    for name, of_service in changes.items():
        yield f"{name}:"
        for pos, old, new, why in _in_order(of_service):
            what = (
                f"changes `{old}` to `{new}`"
                if old and new
                else f"adds `{new}`"
                if new
                else f"removes `{old}`"
            )
            yield f"  {f'{pos.source.name}:{pos.line}: ' if pos else ''}{what}"
            if why:
                yield f"      {why}"


def changes_as_data(changes: Mapping[str, Sequence[ConfigChange]]) -> list[dict[str, object]]:
    return [
        {"service": name, "file": pos and pos.source.name, "line": pos and pos.line}
        | {"old": old, "new": new, "why": why}
        for name, of_service in changes.items()
        for pos, old, new, why in _in_order(of_service)
    ]


def _in_order(changes: Sequence[ConfigChange]) -> list[ConfigChange]:
    placed = [(change.pos.source.name, change.pos.line, n) for n, change in enumerate(changes) if change.pos]
    return [*(changes[n] for *_, n in sorted(placed)), *(change for change in changes if not change.pos)]


def _origins(resolved: Resolved, keys: list[str]) -> Iterator[Assignment]:
    if keys[0] != "builds" or len(keys) < 2:
        yield from _written(resolved, keys, "")
        return
    name, rest = keys[1], keys[2:]
    layers = resolved.unresolved.ancestry.get(name, [])
    for ref, layer in layers:
        via = "" if layer is layers[-1][1] else f"ref '{ref}'"
        if _at(layer, rest) is _ABSENT:
            continue
        if ref in resolved.job.history["setup"].get("builds", ()):
            yield from _written(resolved, ["builds", ref, *rest], via)
        elif via:
            yield _step(f"role '{ref}'", layer, rest)
    if layers and layers[-1][0] != name and rest == ["index"]:
        yield _step(f"the count of '{layers[-1][0]}'", resolved.job.history["refs"], keys)


def _written(resolved: Resolved, keys: list[str], via: str) -> Iterator[Assignment]:
    """What the files and the setup scripts gave at `keys`."""
    for doc in resolved.files:
        if _at(doc, keys) is not _ABSENT:
            by = "the lab file" if doc is resolved.files[-1] else "an included file"
            yield _step(f"{via}, in {by}" if via else by, doc, keys)
    value = _at(resolved.job.history["setup"], keys)
    if value is not _ABSENT and to_plain(value) != to_plain(_at(resolved.job.history["include"], keys)):
        known = set(_positions(_at(resolved.job.history["include"], keys)))
        pos = next((pos for pos in _positions(value) if pos not in known), position(value))
        yield Assignment(f"{via}, from a setup script" if via else "a setup script", pos, to_plain(value))


def _step(by: str, doc: Map, keys: list[str]) -> Assignment:
    value = _at(doc, keys)
    return Assignment(by, position(value), to_plain(value))


def _newest(value: Any, steps: list[Assignment]) -> Pos | None:
    """Where a late change was made: at a script if one had a hand in it, else at the value."""
    in_scripts = (pos for pos in _positions(value) if pos.end_line == 0)
    return next((pos for pos in in_scripts if all(pos != step.pos for step in steps)), position(value))


def _positions(value: Any) -> Iterator[Pos]:
    if pos := position(value):
        yield pos
    for item in value.values() if isinstance(value, Map) else value if isinstance(value, Seq) else ():
        yield from _positions(item)


def _children(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _at(value: Any, keys: list[str]) -> Any:
    for key in keys:
        children = _children(value)
        if isinstance(value, list) and key not in children:
            # A `K=V` list that a later merge turned into a mapping.
            return next(
                (item for item in value if isinstance(item, str) and item.startswith(f"{key}=")), _ABSENT
            )
        value = children.get(key, _ABSENT)
    return value


def _keys(doc: Map, path: str) -> list[str]:
    """The path's keys. A key may hold dots itself, as a file's name does."""
    words = re.sub(r"\[(\d+)\]", r".\1", path).split(".")
    keys: list[str] = []
    while words:
        children = _children(_at(doc, keys))
        length = next((n for n in range(len(words), 0, -1) if ".".join(words[:n]) in children), 0)
        if length == 0:
            raise error(
                f"'{'.'.join(keys) or 'the lab'}' has no '{words[0]}'", hint=suggest(words[0], children)
            )
        keys.append(".".join(words[:length]))
        words = words[length:]
    return keys
