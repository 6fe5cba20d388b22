"""Masks lines of text, and the other side of a change: what a secret replaced was one too."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from dnsb.core.secrets.shapes import Span

HIDDEN = "(sensitive)"
_SIGNED = re.compile(r"[\s|]*([-+])")
# As Puppet tells of a change.
_CHANGE = re.compile(r"""changed ['"]?(.+?)['"]? to (['"].*)""")


class Line(NamedTuple):
    text: str
    spans: list[Span]
    # Where its own text begins, after the sign of a diff.
    start: int = 0

    def shown(self, mark: str = HIDDEN) -> str:
        return masked(self.text, self.spans, mark)


def masked(text: str, spans: Sequence[Span], mark: str = HIDDEN) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return mark.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def hide_alike(old: Sequence[Line], new: Sequence[Line]) -> None:
    """Where a changed line has a secret, the other side's changed lines that begin like it have one too."""
    common = {line.text[line.start :] for line in old} & {line.text[line.start :] for line in new}
    old, new = ([line for line in side if line.text[line.start :] not in common] for side in (old, new))
    around = [
        {
            line.text[line.start : line.spans[0][0]]: line.text[line.spans[-1][1] :]
            for line in side
            if line.spans
        }
        for side in (new, old)
    ]
    for side, models in zip((old, new), around, strict=True):
        lengths = sorted(set(map(len, models)))
        for line in side:
            for start in (line.start + length for length in lengths):
                if (tail := models.get(line.text[line.start : start])) is None:
                    continue
                end = len(line.text) - len(tail) * line.text.endswith(tail)
                if start < end and not (line.spans and line.spans[0][0] <= start):
                    line.spans[:] = [(start, max([end, *(last for _, last in line.spans)]))]


def split(text: str, spans: Sequence[Span]) -> list[Line]:
    rest, lines, offset = list(reversed(spans)), [], 0
    for line in text.split("\n"):
        lines.append(Line(line, []))
        while rest and rest[-1][0] < offset + len(line):
            start, end = rest.pop()
            lines[-1].spans.append((start - offset, end - offset))
        offset += len(line) + 1
    return lines


def hide_replaced(lines: Sequence[Line]) -> None:
    """In the diffs and the notices of changes that the lines hold."""
    for _, run in groupby(lines, lambda line: bool(_SIGNED.match(line.text))):
        signed = [(match, line) for line in run if (match := _SIGNED.match(line.text))]
        hide_alike(*([line._replace(start=m.end()) for m, line in signed if m[1] == sign] for sign in "-+"))
    for line in lines:
        if line.spans and (match := _CHANGE.search(line.text)) and line.spans[0][0] >= match.start(2):
            line.spans.insert(0, match.span(1))
