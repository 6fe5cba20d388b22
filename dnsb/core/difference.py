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
_JSON = json.JSONEncoder(ensure_ascii=False, default=str)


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


def same(old: Any, new: Any) -> bool:
    """Unlike `==`, it tells 0 from false and 1 from 1.0."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(same(value, new[key]) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(same, old, new))
    if isinstance(old, Hidden) and isinstance(new, Hidden):
        return same(old.value, new.value)
    return repr(old) == repr(new) if isinstance(old, int | float) else bool(old == new)


def _changed_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [key for key in {**old, **new} if not (key in old and key in new and same(old[key], new[key]))]


def difference(old: Contents, new: Contents) -> dict[str, Any]:
    """Names that are `added` and `removed`, and under `changed` each parameter's `from` and `to`."""
    changed = {
        name: {
            key: {"from": before.get(key), "to": new[name].get(key)}
            for key in _changed_keys(before, new[name])
        }
        for name, before in old.items()
        if name in new
    }
    return {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": {name: changes for name, changes in changed.items() if changes},
    }


def describe(old: Contents, new: Contents, differences: Mapping[str, Any] | None = None) -> Iterator[str]:
    """`differences` is their `difference`, if the caller has it already."""
    differences = differences or difference(old, new)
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
        for key in changes:
            yield from _change(key, key, old[name], new[name])


def show(value: Any) -> str:
    if isinstance(value, Hidden | Opaque):
        return repr(value)
    return "undef" if value is None else _JSON.encode(value)


def text_diff(old: Any, new: Any) -> list[str]:
    """A unified diff, for a file's contents and for text of several lines. Else nothing."""
    if any(isinstance(value, FileText) for value in (old, new)):
        is_text = all(isinstance(value, str | None) for value in (old, new))
        return _unified(old or "", new or "", 3) if is_text else []
    if isinstance(old, str) and isinstance(new, str) and "\n" in old.strip() + new.strip():
        return _unified(old, new, 1)
    return []


def _change(key: str, name: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """Of the value at `name`, which is shown as `key`."""
    old, new = before.get(name), after.get(name)
    was, now = show(old), show(new)
    plain = f"    {key}: {was} -> {now}"
    if lines := text_diff(old, new):
        yield from _block(key, lines)
    elif isinstance(old, Mapping) and isinstance(new, Mapping) and old and new:
        for inner in _changed_keys(old, new):
            yield from _change(f"{key}.{inner}", inner, old, new)
    elif old is None and new is None:
        yield f"    {key}: {'null -> absent' if name in before else 'absent -> null'}"
    elif isinstance(old, Opaque) and isinstance(new, Opaque):
        yield f"    {key}: the files differ: {old} -> {new}"
    elif was == now:
        yield f"    {key}: changed {HIDDEN}"
    elif isinstance(old, list) and isinstance(new, list) and len(plain) > _WIDEST:
        first, second = ("".join(f"{show(item)}\n" for item in items) for items in (old, new))
        yield from _block(key, _unified(first, second, 1))
    else:
        yield plain


def _block(key: str, lines: list[str]) -> list[str]:
    return [f"    {key}:", *(f"      {line}" for line in lines)]


def _lines(text: str) -> list[str]:
    # `splitlines` would also break at a form feed or a lone carriage return.
    return re.findall(r".*\n|.+", text)


def _unified(old: str, new: str, context: int) -> list[str]:
    # difflib's time grows with the square of a file's length.
    from patiencediff import PatienceSequenceMatcher

    before, after, lines = _lines(old), _lines(new), []
    ends_differ = bool(old and new) and old.endswith("\n") != new.endswith("\n")
    for hunk in PatienceSequenceMatcher(None, before, after).get_grouped_opcodes(context):
        lines.append(f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@")
        for verb, old_start, old_end, new_start, new_end in hunk:
            signed = [(" " if verb == "equal" else "-") + line for line in before[old_start:old_end]]
            signed += [f"+{line}" for line in after[new_start:new_end] if verb != "equal"]
            for line in signed:
                lines.append(line.removesuffix("\n"))
                if ends_differ and not line.endswith("\n"):
                    lines.append("\\ No newline at end of file")
    return lines


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
