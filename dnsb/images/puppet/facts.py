"""Facts as a user gives them: a file, checked against the API's schema, and K=V overlays."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from typing import Any

from dnsb.core.problems import Pos, Problems, Source, error, suggest
from dnsb.core.values import Text, to_plain

_FIELDS = {"name": str, "values": dict, "timestamp": str, "expiration": str}
_FACT_NAME = re.compile(r"[a-z][a-z0-9_]*")
_RESERVED = {
    "trusted": "extensions of the certificate go under the key 'trusted'",
    "facts": "write the facts themselves here",
    "server_facts": "the server sets them",
}
# An agent's facts last until its next run.
_RUN_INTERVAL = timedelta(minutes=30)


def document(node: str, values: dict[str, Any]) -> dict[str, Any]:
    """The facts in the form that the API takes, as collected now."""
    now = datetime.now(UTC)
    expiration = now + _RUN_INTERVAL
    return {
        "name": node,
        "values": values,
        "timestamp": now.isoformat(),
        "expiration": expiration.isoformat(),
    }


def parse(source: Source, node: str, problems: Problems) -> dict[str, Any]:
    """A facts document, or a plain mapping of facts, as a document. Warnings go to `problems`."""
    data = load_json(source)
    if not isinstance(data, dict):
        raise error("facts must be a mapping", Pos(source, 1), "'facter --json' prints one")
    if "values" in data or {"timestamp", "expiration"} <= data.keys():
        _check_document(data, source, node, problems)
    else:
        data = document(node, data)
    for name in data["values"] if isinstance(data.get("values"), dict) else ():
        if not _FACT_NAME.fullmatch(name):
            hint = "the schema wants a lower-case letter, then those, digits and '_'"
            problems.warn(f"the fact name '{name}' is outside Puppet's schema", _key(source, name), hint)
    problems.check()
    return dict(data)


def load_json(source: Source) -> Any:
    def refuse(word: str) -> None:
        raise error(f"{word} is not a number that JSON allows", _find(source, re.escape(word)))

    try:
        return json.loads(source.text, parse_constant=refuse)
    except json.JSONDecodeError as failure:
        raise error(f"this is not JSON: {failure.msg}", Pos(source, failure.lineno, failure.colno)) from None
    except (RecursionError, ValueError):
        raise error(f"'{source.name}' is nested too deeply, or has too long a number") from None


def _check_document(data: dict[str, Any], source: Source, node: str, problems: Problems) -> None:
    for key in data:
        if key not in _FIELDS:
            problems.error(f"a facts document has no field '{key}'", _key(source, key), suggest(key, _FIELDS))
    for key, kind in _FIELDS.items():
        if key not in data:
            hint = "or give the facts alone, as a plain mapping"
            problems.error(f"a facts document needs the field '{key}'", Pos(source, 1), hint)
        elif not isinstance(data[key], kind):
            problems.error(f"'{key}' must be {'a string' if kind is str else 'a mapping'}", _key(source, key))
    if isinstance(data.get("name"), str) and data["name"] != node:
        message = f"these are the facts of '{data['name']}', but the node is '{node}'"
        problems.error(message, _key(source, "name"), "change the name, or give the facts alone")


def _key(source: Source, name: str) -> Pos:
    return _find(source, rf"{re.escape(json.dumps(name, ensure_ascii=False))}(?=\s*:)")


def _find(source: Source, pattern: str) -> Pos:
    for number, line in enumerate(source.lines, 1):
        if match := re.search(pattern, line):
            return Pos(source, number, match.start() + 1, number, match.end() + 1)
    return Pos(source, 1)


def refuse_reserved(name: str, at: object = None) -> None:
    """Puppet fills these variables itself, and drops or refuses a fact of such a name."""
    if name in _RESERVED:
        raise error(f"'{name}' cannot be a fact", at, _RESERVED[name])


def overlay(facts: dict[str, Any], pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A copy of the document with each (name, text) set. A dotted name reaches into a structured fact."""
    result = deepcopy(facts)
    for name, text in pairs:
        holder = result["values"]
        *parents, last = [name] if name in holder else name.split(".")
        for parent in parents:
            holder = holder.setdefault(parent, {})
            if not isinstance(holder, dict):
                raise error(f"cannot set the fact '{name}': '{parent}' is not a mapping")
        holder[last] = text if isinstance(holder.get(last), str) else _typed(text)
    return result


def _typed(text: str) -> Any:
    if text.startswith(("[", "{", '"')):
        try:
            return json.loads(text)
        except ValueError:
            return text
    return to_plain(Text.at(text, None, bare=True))
