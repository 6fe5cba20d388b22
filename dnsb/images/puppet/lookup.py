"""What lookup.rb found for a key of Hiera's, with the user's files and without secrets."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from dnsb.core.difference import show
from dnsb.core.problems import LabError, error
from dnsb.core.secrets import HIDDEN, SECRETS
from dnsb.images.puppet.client import Json
from dnsb.images.puppet.errors import explain, users_paths
from dnsb.images.puppet.node import Node

_OUTCOMES = {"found": "found", "not_found": "no such key", "location_not_found": "no such file"}


def read(key: str, found: Json, node: Node) -> Json:
    code = node.server.code
    if found["stopped"]:
        problem = explain(found["stopped"], code)
        message = f"the compile stopped, so Hiera sees only the variables set until then: {problem.message}"
        node.server.running.warn(node.certname, message, str(problem.pos or ""))
    searched = []
    for place in found["places"]:
        file = place["path"] and users_paths(place["path"], code)
        line = _line(key, Path(file)) if place["event"] == "found" and file != place["path"] else None
        outcome = _OUTCOMES.get(place["event"], "no such key")
        searched.append({"level": place["level"], "file": file, "line": line, "outcome": outcome})
    return {
        "node": node.certname,
        "environment": found["environment"],
        "key": key,
        "found": found["found"],
        "value": SECRETS.hide(_unmarked(found["value"]), re.split(r"::|\.", key)[-1]),
        "sources": [place for place in searched if place["outcome"] == "found" and found["found"]],
        "searched": searched,
    }


def _unmarked(value: Any) -> Any:
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "dnsb:hidden" in value:
        return _unmarked(value["dnsb:hidden"]) if SECRETS.shown else HIDDEN
    return {key: _unmarked(item) for key, item in value.items()}


def _line(key: str, path: Path) -> int | None:
    """Where a file of YAML or JSON sets the key. Of two places, Hiera takes the last."""
    import yaml

    name = match[2] if (match := re.match(r"""(['"])(.*?)\1""", key)) else key.partition(".")[0]
    with suppress(OSError, yaml.YAMLError):
        top = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        pairs = top.value if isinstance(top, yaml.MappingNode) else []
        return max(
            (written.start_mark.line + 1 for written, _ in pairs if written.value == name), default=None
        )
    return None


def lines(answer: Json) -> Iterator[str]:
    yield f"{answer['key']} = {show(answer['value'])}"
    yield from _searched(answer)


def _searched(answer: Json) -> Iterator[str]:
    for place in answer["searched"]:
        where = ":".join(str(part) for part in (place["file"], place["line"]) if part) or "its backend"
        yield f"  {place['outcome']:<12}  {where}" + (f" ({place['level']})" if place["level"] else "")


def not_found(answer: Json) -> LabError:
    message = f"Hiera has no '{answer['key']}' for {answer['node']} in {answer['environment']}"
    hint = "a class's parameter of that name gets its default" if "::" in answer["key"] else None
    return error("\n".join([message, *_searched(answer)]), hint=hint)
