"""Pieces of messages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 6) -> str:
    """A list of names that fits on a line."""
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 1])} and {len(names) - most + 1} more"


def grouped(texts: Mapping[str, str]) -> list[tuple[str, str]]:
    """From a text for each node: who has each text, and the text. Empty ones are left out."""
    nodes: dict[str, list[str]] = {}
    for node, text in texts.items():
        nodes.setdefault(text, []).append(node)
    return [
        (f"all {len(names)} nodes" if len(names) == len(texts) > 6 else ", ".join(names), text)
        for text, names in nodes.items()
        if text
    ]


def quoted(lines: Sequence[str]) -> str:
    """Another program's output, set off below a message."""
    return "".join(f"\n      | {line}".rstrip() for line in lines)


def is_named(names: Iterable[str], patterns: Iterable[str]) -> bool:
    # Only `*` is special: Puppet's names have brackets.
    rules = [".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns]
    return any(re.fullmatch(rule, name, re.DOTALL) for name in names for rule in rules)
