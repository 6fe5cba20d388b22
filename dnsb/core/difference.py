"""How two sets of resources differ, as data and as lines of text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dnsb.core.secrets import HIDDEN

# Each resource's parameters, by its name.
Contents = dict[str, dict[str, Any]]
_WIDEST = 100


@dataclass(frozen=True, repr=False)
class Hidden:
    """A sensitive value: it can be compared, but does not print."""

    value: Any

    def __repr__(self) -> str:
        return HIDDEN


@dataclass(frozen=True, repr=False)
class Opaque:
    """A file that is binary, or too large to show."""

    kind: str
    size: int
    digest: str

    def __repr__(self) -> str:
        return f"({self.kind}, {self.size:,} bytes)"


class FileText(str):
    """What a file holds. It is shown line by line, even if it has only one."""


def difference(old: Contents, new: Contents) -> dict[str, Any]:
    """Names that are `added` and `removed`, and under `changed` each parameter's `from` and `to`."""
    changed = {
        name: {
            key: {"from": before.get(key), "to": new[name].get(key)}
            for key in before | new[name]
            if before.get(key) != new[name].get(key)
        }
        for name, before in old.items()
        if name in new
    }
    return {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": {name: changes for name, changes in changed.items() if changes},
    }


def describe(old: Contents, new: Contents) -> Iterator[str]:
    differences = difference(old, new)
    for sign, names, side in (("-", differences["removed"], old), ("+", differences["added"], new)):
        for name in names:
            yield f"{sign} {name}"
            for key, value in side[name].items():
                if isinstance(value, FileText) and value:
                    yield from _block(key, [sign + line.removesuffix("\n") for line in _lines(value)])
                else:
                    yield f"    {key} => {show(value)}"
    for name, changes in differences["changed"].items():
        yield f"~ {name}"
        for key, change in changes.items():
            yield from _change(key, change["from"], change["to"])


def show(value: Any) -> str:
    if isinstance(value, Hidden | Opaque):
        return repr(value)
    return "undef" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def text_diff(old: Any, new: Any) -> list[str]:
    """A unified diff, for a file's contents and for text of several lines. Else nothing."""
    if any(isinstance(value, FileText) for value in (old, new)):
        is_text = all(isinstance(value, str | None) for value in (old, new))
        return _unified(old or "", new or "", 3) if is_text else []
    if isinstance(old, str) and isinstance(new, str) and "\n" in old.strip() + new.strip():
        return _unified(old, new, 1)
    return []


def _change(key: str, old: Any, new: Any) -> Iterator[str]:
    plain = f"    {key}: {show(old)} -> {show(new)}"
    if lines := text_diff(old, new):
        yield from _block(key, lines)
    elif isinstance(old, Mapping) and isinstance(new, Mapping) and old and new:
        inner = [name for name in {**old, **new} if old.get(name) != new.get(name)]
        for name in inner:
            yield from _change(f"{key}.{name}", old.get(name), new.get(name))
        if not inner:
            yield plain
    elif isinstance(old, Opaque) and isinstance(new, Opaque):
        yield f"    {key}: the files differ: {old} -> {new}"
    elif show(old) == show(new):
        yield f"    {key}: changed {HIDDEN}"
    elif isinstance(old, list) and isinstance(new, list) and len(plain) > _WIDEST:
        before, after = ("".join(f"{show(item)}\n" for item in items) for items in (old, new))
        yield from _block(key, _unified(before, after, 1))
    else:
        yield plain


def _block(key: str, lines: list[str]) -> list[str]:
    return [f"    {key}:", *(f"      {line}" for line in lines)]


def _lines(text: str) -> list[str]:
    # `splitlines` would also break at a form feed or a lone carriage return.
    return re.findall(r".*\n|.+", text)


def _unified(old: str, new: str, context: int) -> list[str]:
    import difflib

    lines = []
    ends_differ = bool(old and new) and old.endswith("\n") != new.endswith("\n")
    for line in list(difflib.unified_diff(_lines(old), _lines(new), n=context))[2:]:
        lines.append(line.removesuffix("\n"))
        if ends_differ and not line.endswith("\n"):
            lines.append("\\ No newline at end of file")
    return lines
