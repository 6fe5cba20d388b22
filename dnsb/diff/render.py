"""A comparison as text, as Markdown and as JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dnsb.core.difference import Contents, describe, difference, same, text_diff
from dnsb.core.problems import Paint, unpainted
from dnsb.core.words import plural, some
from dnsb.diff.changes import LabDiff, for_each_node

# GitHub takes 65,536 characters in a comment.
_MOST_MARKDOWN = 60_000
_MOST_NAMES = 20
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_SIGNED = re.compile(r"( {6})?([-+~])")
_COLOURS = {"-": "red", "+": "green", "~": "yellow"}


class Group(NamedTuple):
    """Nodes with the same diff."""

    names: list[str]
    counts: str
    lines: Sequence[str]


def groups(comparison: LabDiff) -> list[Group]:
    """Those that differ come first."""
    by_lines: dict[tuple[str, ...], Group] = {}
    for name, (counts, lines) in for_each_node(_described, comparison.nodes).items():
        by_lines.setdefault(lines, Group([], counts, lines)).names.append(name)
    return sorted(by_lines.values(), key=lambda group: not group.lines)


def _described(old: Contents, new: Contents) -> tuple[str, tuple[str, ...]]:
    differences = difference(old, new)
    counts = ", ".join(f"{len(names)} {verb}" for verb, names in differences.items() if names)
    return counts or "no difference", tuple(map(_printable, describe(old, new, differences)))


def remarks(comparison: LabDiff) -> Iterator[str]:
    """The lines of its notes and failures."""
    notes = [f"note: {note}" for note in comparison.notes]
    failures = [f"error: {some(names)}: {text}" for text, names in comparison.failures]
    return (_printable(line) for remark in (*notes, *failures) for line in remark.split("\n"))


def as_text(comparison: LabDiff, paint: Paint = unpainted) -> str:
    def coloured(line: str) -> str:
        signed = _SIGNED.match(line)
        return paint(line, _COLOURS[signed[2]]) if signed else line

    parts = [
        "\n".join([f"{', '.join(group.names)}: {group.counts}", *map(coloured, group.lines)])
        for group in groups(comparison)
    ]
    return "\n\n".join([*parts, _summary(comparison, comparison.ref)])


def as_markdown(comparison: LabDiff) -> str:
    parts = [f"### {_summary(comparison, _code(comparison.ref))}"]
    if lines := list(remarks(comparison)):
        parts.append(_fenced(lines, "text", _MOST_MARKDOWN // 4))
    all_groups = groups(comparison)
    for number, group in enumerate(all_groups):
        room = _MOST_MARKDOWN - sum(len(part) + 2 for part in parts)
        if room < 2000:
            parts.append(
                f"{plural(sum(len(group.names) for group in all_groups[number:]), 'more node')} did not fit."
            )
            break
        parts.append(f"**{some([_code(name) for name in group.names], _MOST_NAMES)}**: {group.counts}")
        if group.lines:
            # Only a sign in the first column gets a colour.
            lines = [re.sub(r"^( {6})([-+])", r"\2\1", line) for line in group.lines]
            share = room // sum(bool(group.lines) for group in all_groups[number:])
            parts.append(_fenced(lines, "diff", max(share, 1000)))
    return "\n\n".join(parts)


def as_json(comparison: LabDiff) -> str:
    nodes = {name: difference(*pair) for name, pair in comparison.nodes.items()}
    for node_diff in nodes.values():
        for change in (change for changes in node_diff["changed"].values() for change in changes.values()):
            if lines := text_diff(change["from"], change["to"]):
                change["diff"] = "".join(f"{line}\n" for line in lines)
    for name, faults in comparison.faults.items():
        nodes.setdefault(name, difference({}, {}))["faults"] = faults
    return json.dumps(nodes, indent=2, default=str)


def differing(comparison: LabDiff) -> int:
    return sum(not same(*pair) for pair in comparison.nodes.values())


def _summary(comparison: LabDiff, ref: str) -> str:
    failed = {name for _, names in comparison.failures for name in names}
    count, nodes = differing(comparison), plural(len(failed | set(comparison.nodes)), "node")
    which = f"{'merge base ' * comparison.is_merge_base}{comparison.commit[:7]}"
    commit = "" if comparison.commit.startswith(comparison.ref) else f" ({which})"
    text = f"{count} of {nodes} {'differs' if count == 1 else 'differ'} from {ref}{commit}"
    return f"{text}; {len(failed)} failed" if failed else text


def _printable(line: str) -> str:
    """A file's escape codes and carriage returns are shown, not obeyed."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), line)


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def _code(text: str) -> str:
    ticks, space = _ticks(text, 1), " " if "`" in text else ""
    return f"{ticks}{space}{_printable(text)}{space}{ticks}"


def _fenced(lines: Sequence[str], language: str, room: int) -> str:
    text = "\n".join(lines)
    rest = ""
    if len(text) > room:
        text = text[:room].rpartition("\n")[0]
        left = len(lines) - len(text.splitlines())
        rest = f"\n\n{plural(left, 'more line')} did not fit; `dnsb diff` without `--markdown` shows all."
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}{rest}"
