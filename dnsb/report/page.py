"""A lab as one HTML page, which needs no network, and scripts only to search and highlight.

Services with the same relations, such as fifty minions, share a frame and one arrow. That is what keeps a
large lab readable.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import ceil, sqrt
from typing import NamedTuple
from unicodedata import east_asian_width

from dnsb.core.events import Card, Relation, Topology
from dnsb.core.paths import TEMPLATES
from dnsb.images.templating import environment
from dnsb.images.topology import NAT, ON, card_lines, drawn_ends, shortened, some
from dnsb.report.layout import GraphLayout, Point, Route, Size, lay_out

# The page's font is fixed-width, so text can be measured here. All sizes are in pixels.
_LETTER = 7.25
_NAME_LETTER = 8.5
_LINE = 16
_PAD = 10
_FRAME_TITLE = 20
_SCREEN = 1280
_SMALLEST_GROUP = 3
# Room beside a name, for the mark of a node that passed or failed.
_MARK = 12
# Control characters, halves of surrogate pairs, and what would turn the text around it.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


class _Tile(NamedTuple):
    card: Card
    lines: list[str]
    corner: Point


class _PlacedBox(NamedTuple):
    """One card, or a frame with a `title` around several."""

    title: str
    tiles: list[_Tile]
    tile: Size
    size: Size


class _PlacedArrow(NamedTuple):
    kind: str
    ends: tuple[int, int]
    subjects: list[str]
    # The two lines of its label.
    title: str
    note: str
    size: Size

    @property
    def has_head(self) -> bool:
        return self.kind not in (ON, NAT)


class Drawing(NamedTuple):
    """The boxes with their centres, and the arrows with their paths and the places of their labels."""

    size: Size
    boxes: list[tuple[_PlacedBox, Point]]
    arrows: list[tuple[_PlacedArrow, str, Point]]


def _letters(text: str) -> int:
    return sum(2 if east_asian_width(c) in "WF" else 1 for c in text)


def _groups(cards: Sequence[Card], relations: Sequence[Relation]) -> list[list[Card]]:
    ties: dict[str, set[tuple[str, str, str]]] = {card.name: set() for card in cards}
    for kind, source, target, _ in relations:
        ties[source].add((kind, "to", target))
        ties[target].add((kind, "from", source))
    alike: dict[frozenset[tuple[str, str, str]], list[Card]] = {}
    for card in cards:
        # A subnet or a router is no part of a crowd: each of its lines has an address of its own.
        wires = [tie for tie in ties[card.name] if tie[0] in (ON, NAT)]
        apart = [("", "", card.name)] * (card.family == "subnet" or len(wires) > 1)
        alike.setdefault(frozenset([*ties[card.name], *apart]), []).append(card)
    groups = []
    for members in alike.values():
        groups += [members] if len(members) >= _SMALLEST_GROUP else [[card] for card in members]
    return groups


def _box(cards: list[Card]) -> _PlacedBox:
    texts = [card_lines(card, 1 if len(cards) > 1 else 2) for card in cards]
    widths = [_letters(shortened(card.name)) * _NAME_LETTER + _MARK for card in cards]
    widths += [_letters(line) * _LETTER for lines in texts for line in lines]
    width, height = max(widths) + 2 * _PAD, (max(map(len, texts)) + 1) * _LINE + 1.6 * _PAD
    if len(cards) == 1:
        return _PlacedBox("", [_Tile(cards[0], texts[0], (0, 0))], (width, height), (width, height))
    columns = max(1, min(ceil(sqrt(1.5 * len(cards) * height / width)), int(_SCREEN // (width + _PAD))))
    tiles = []
    for index, (card, lines) in enumerate(zip(cards, texts, strict=True)):
        row, column = divmod(index, columns)
        tiles.append(
            _Tile(card, lines, (_PAD + column * (width + _PAD), _FRAME_TITLE + _PAD + row * (height + _PAD)))
        )
    left, top = tiles[columns - 1].corner[0], tiles[-1].corner[1]
    return _PlacedBox(
        f"{len(cards)} services", tiles, (width, height), (left + width + _PAD, top + height + _PAD)
    )


def _arrows(relations: Sequence[Relation], box_of: dict[str, int]) -> list[_PlacedArrow]:
    merged: dict[tuple[str, int, int], dict[str, None]] = {}
    for kind, source, target, subjects in relations:
        merged.setdefault((kind, box_of[source], box_of[target]), {}).update(dict.fromkeys(subjects))
    arrows = []
    for (kind, start, end), relations_between in merged.items():
        names = list(relations_between)
        title, note = (names[0], some(names[1:], 1)) if kind == ON else (kind, some(names, 1))
        size = max(len(title), _letters(note)) * _LETTER + _PAD, (2 if note else 1) * _LINE + 2
        arrows.append(_PlacedArrow(kind, (start, end), names, title, note, size))
    return arrows


def _best_layout(boxes: list[_PlacedBox], arrows: list[_PlacedArrow]) -> GraphLayout:
    """Left to right, unless top-down needs less shrinking to fit a screen's width."""
    plan = [box.size for box in boxes], [arrow.ends for arrow in arrows], [arrow.size for arrow in arrows]
    both = lay_out(*plan, across=True), lay_out(*plan, across=False)
    return min(both, key=lambda layout: max(layout.size[0], _SCREEN))


def _path(route: Route, across: bool) -> str:
    def at(x: float, y: float) -> str:
        return f"{x:.0f},{y:.0f}"

    steps = [f"M{at(*route.points[0])}"]
    for index in range(1, len(route.points)):
        (x0, y0), (x1, y1) = route.points[index - 1 : index + 1]
        x, y = (x0 + x1) / 2, (y0 + y1) / 2
        bend = f"{at(x, y0)} {at(x, y1)}" if across else f"{at(x0, y)} {at(x1, y)}"
        steps.append(f"L{at(x1, y1)}" if index % 2 else f"C{bend} {at(x1, y1)}")
    return "".join(steps)


def draw(lab: Topology) -> Drawing:
    # A service's relation to itself is written on its card.
    between = [relation for relation in drawn_ends(lab) if relation.source != relation.target]
    cards = {card.name: card for card in lab.cards}
    for relation in lab.relations:
        if relation.source == relation.target:
            card = cards[relation.source]
            facts = {**card.facts, f"{relation.kind} to itself": relation.subjects or ["yes"]}
            cards[card.name] = card._replace(facts=facts)
    boxes = [_box(group) for group in _groups(list(cards.values()), between)]
    arrows = _arrows(
        between, {tile.card.name: index for index, box in enumerate(boxes) for tile in box.tiles}
    )
    layout = _best_layout(boxes, arrows) if boxes else GraphLayout((0, 0), [], [], True)
    routes = zip(arrows, layout.routes, strict=True)
    return Drawing(
        layout.size,
        list(zip(boxes, layout.centres, strict=True)),
        [(arrow, _path(route, layout.across), route.label) for arrow, route in routes],
    )


def _visible(value: object) -> object:
    """A value as a page shows it. What a template made is markup, and has been through here already."""
    if hasattr(value, "__html__"):
        return value
    return _UNSEEN.sub(lambda match: ascii(match[0]).strip("'"), str(value).replace("\r\n", "\n"))


def render(template: str, **values: object) -> str:
    """All text is quoted here, so callers pass it as it is."""
    jinja = environment(TEMPLATES)
    jinja.autoescape = True
    jinja.finalize = _visible
    jinja.filters.update(px=lambda value: round(value, 1), shortened=shortened)
    return jinja.get_template(template).render(pad=_PAD, line=_LINE, **values)


def to_html(lab: Topology) -> str:
    relies: dict[str, list[Relation]] = {card.name: [] for card in lab.cards}
    for relation in lab.relations:
        relies[relation.source].append(relation)
    services = [card for card in lab.cards if card.family not in ("outside", "subnet")]
    return render(
        "graph/page.html.j2", lab=lab, services=services, relies=relies, drawing=draw(lab), marks={}
    )
