"""Pieces of messages."""

from __future__ import annotations

from collections.abc import Sequence


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 6) -> str:
    """A list of names that fits on a line."""
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 1])} and {len(names) - most + 1} more"


def quoted(lines: Sequence[str]) -> str:
    """Another program's output, set off below a message."""
    return "".join(f"\n      | {line}".rstrip() for line in lines)
