"""Writes plain data as YAML that every parser reads back the same.

PyYAML's dumper quotes by YAML 1.1, so Compose's 1.2 parser would misread `0o7` or `1e3`; it also takes
longer than the whole rest of a large build.
"""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any

_BARE = re.compile(r"(?:[A-Za-z/]|\./)(?:[\w./@=+-]|[:,](?=[\w/]))*", re.ASCII)
_RESERVED = {"true", "false", "yes", "no", "on", "off", "y", "n", "null"}
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_quoted = json.JSONEncoder(ensure_ascii=False).encode
# YAML allows a key on one line with its value only up to 1,024 characters.
_LONGEST_KEY = 250


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: str | int | float | None) -> str:
    if not isinstance(value, str):
        text = json.dumps(value).replace("Infinity", ".inf").replace("NaN", ".nan")
        return re.sub(r"^(-?\d+)e", r"\1.0e", text)
    if _BARE.fullmatch(value) and value.lower() not in _RESERVED:
        return value
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", _quoted(value))


def _is_block(text: str) -> bool:
    return (
        text[-1] == "\n" and text[0] not in " \n" and text[-2] not in " \n" and not _UNPRINTABLE.search(text)
    )


@lru_cache(maxsize=4096)
def _pair(key: str, text: str, dollar: str) -> str | None:
    """A key with its text, if they fit one line. Most of a Compose file's lines recur in every service."""
    name = _scalar(key)
    return (
        None if "\n" in text or len(name) > _LONGEST_KEY else f"{name}: {_scalar(text.replace('$', dollar))}"
    )


def _write(value: Any, lead: str, indent: str, lines: list[str], dollar: str) -> None:
    """Appends `value`, which follows `lead` on its first line; what is nested starts at `indent`."""
    if isinstance(value, str):
        if "$" in value:
            value = value.replace("$", dollar)
        if "\n" in value and _is_block(value):
            lines.append(f"{lead} |")
            lines.extend(indent + line if line else "" for line in value[:-1].split("\n"))
        else:
            lines.append(f"{lead} {_scalar(value)}")
    elif isinstance(value, dict):
        if not value:
            lines.append(f"{lead} {{}}")
            return
        start, deeper = indent, indent + "  "
        if lead.endswith("-"):
            start = lead + " "
        elif lead:
            lines.append(lead)
        for key, item in value.items():
            if type(item) is str and type(key) is str and (line := _pair(key, item, dollar)):
                lines.append(start + line)
            else:
                name = _scalar(key)
                name = f"? {name}\n{indent}" if len(name) > _LONGEST_KEY else name
                _write(item, f"{start}{name}:", deeper, lines, dollar)
            start = indent
    elif isinstance(value, list | tuple):
        if lead or not value:
            lines.append(lead if value else f"{lead} []")
        dash, deeper = indent + "-", indent + "  "
        for item in value:
            _write(item, dash, deeper, lines, dollar)
    else:
        lines.append(f"{lead} {_scalar(value)}")


def dump(data: Any, *, dollar: str = "$") -> str:
    """`dollar` is written for each `$` in a value: Compose needs `$$`."""
    lines: list[str] = []
    _write(data, "", "" if isinstance(data, dict | list | tuple) else "  ", lines, dollar)
    return "\n".join(lines).lstrip(" ") + "\n"


def flow(data: Any) -> str:
    """`data` on one line."""
    if isinstance(data, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in data.items()) + "}"
    if isinstance(data, list | tuple):
        return "[" + ", ".join(map(flow, data)) + "]"
    return _quoted(data) if isinstance(data, str) and "," in data else _scalar(data)
