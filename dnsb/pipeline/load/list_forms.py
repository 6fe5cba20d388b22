"""DNSB's list forms of `images` and `builds`, turned into mappings."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from dnsb.core import limits
from dnsb.core.problems import Problems, error, position
from dnsb.core.values import Map, Seq, Text

_PLACEHOLDER = re.compile(r"\{\{\s*((?:value|i)\b.*?)\s*\}\}")
_EXPRESSION = re.compile(r"(value|i)((?:\.\w+)*)(?:\s*([+-])\s*([0-9]{1,9}))?")
_INTEGER = re.compile(r"-?[0-9]{1,9}")


def as_mappings(doc: Map, problems: Problems) -> Map:
    for section in ("images", "builds"):
        if isinstance(items := doc.get(section), Seq):
            doc = doc.copy()
            entries = doc[section] = Map(pos=items.pos)
            for item in items:
                with problems.collect():
                    for name, entry in _entries(item, section, items):
                        if name in entries:
                            first = position(entries.key(name))
                            raise error(
                                f"duplicate name '{name}': it is also on line {first and first.line}", name
                            )
                        entries[name] = entry
                if len(entries) > limits.SERVICES:
                    raise error(f"'{section}' has more than the limit of {limits.SERVICES:,} entries", item)
    return doc


def _entries(item: Any, section: str, items: Seq) -> Iterator[tuple[str, Any]]:
    if isinstance(item, Map) and "for_each" in item:
        if not isinstance(item.get("name"), str) or not isinstance(item.get("template"), Map):
            raise error("'for_each' needs a 'name' and a 'template' mapping beside it", item.key("for_each"))
        for index, value in enumerate(_values(item)):
            scope = {"value": value, "i": str(index)}
            yield _expand(item["name"], scope), _expand(item["template"], scope)
    elif isinstance(item, Map) and isinstance(item.get("name"), str):
        entry = item.copy()
        yield entry.pop("name"), entry
    elif isinstance(item, Map) and all(value is None or isinstance(value, Map) for value in item.values()):
        yield from item.items()
    else:
        hint = "write '- name: NAME' with its keys below, or '- NAME: {...}'"
        raise error(f"this entry of '{section}' has no name", item or items, hint)


def _values(item: Map) -> Sequence[Any]:
    source = item["for_each"]
    values: Sequence[Any] = source
    if not isinstance(source, Seq):
        bounds = source.get("range") if isinstance(source, Map) else None
        bounds = bounds if isinstance(bounds, Seq) else [bounds]
        numbers = [int(bound) for bound in bounds if isinstance(bound, str) and _INTEGER.fullmatch(bound)]
        if len(numbers) != len(bounds) or not 1 <= len(numbers) <= 3 or numbers[2:] == [0]:
            hint = "write a list, {range: STOP} or {range: [START, STOP, STEP]}"
            raise error("'for_each' needs values to go through", item.key("for_each"), hint)
        values = range(*numbers)
    if len(values) > limits.COUNT:
        raise error(f"'for_each' has more than the limit of {limits.COUNT:,} values", item.key("for_each"))
    return values


def _expand(value: Any, scope: dict[str, Any]) -> Any:
    if isinstance(value, Map):
        items = ((_expand(key, scope), _expand(item, scope)) for key, item in value.items())
        return Map(items, value.pos, value.tags)
    if isinstance(value, Seq):
        return Seq((_expand(item, scope) for item in value), value.pos)
    if isinstance(value, Text) and "{{" in value:
        filled = _PLACEHOLDER.sub(lambda match: _evaluate(match, value, scope), value)
        return Text.at(filled, value.pos, value.bare)
    return value


def _evaluate(match: re.Match[str], text: Text, scope: dict[str, Any]) -> str:
    if parts := _EXPRESSION.fullmatch(match[1]):
        value = scope[parts[1]]
        for key in parts[2].split(".")[1:]:
            value = value.get(key) if isinstance(value, Map) else None
        if isinstance(value, str | int) and not parts[3]:
            return str(value)
        if parts[3] and _INTEGER.fullmatch(str(value)):
            return str(int(value) + int(parts[3] + parts[4]))
    hint = "use {{ value }}, {{ value.KEY }} or {{ i }}, with '+ N' or '- N'; for more, write a setup script"
    raise error(
        f"'{match[0]}' is not supported in 'for_each', or gives no text", text.part(*match.span()), hint
    )
