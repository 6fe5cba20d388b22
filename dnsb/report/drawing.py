"""The map of a lab, which `templates/graph/drawing.svg.j2` prints: its boxes and arrows, each in its place.

The copies of a `count` share a box, and services with the same relations a frame and one arrow. That is what
keeps a large lab readable.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from dnsb.core.events import Card, Relation, Topology
from dnsb.images.topology import NAT, ON, drawn_ends, some
from dnsb.report.boxes import LINE, PAD, PlacedBox, alone, framed, text_width
from dnsb.report.layout import Point, Route, Size, lay_out

T = TypeVar("T")
_SMALLEST_GROUP = 3
# The width of a window by its height.
_WINDOW = 1.6
# The same of a grid of cards. The others are tried only for many services.
_SHAPES, _MANY = (1.4, 4, 0.4), 60


class _PlacedArrow(NamedTuple):
    kind: str
    ends: tuple[int, int]
    subjects: list[str]
    # The two parts of its label.
    title: str
    note: str

    @property
    def size(self) -> Size:
        return text_width(f"{self.title} {self.note}".strip()) + PAD, LINE + 2

    @property
    def stacked_size(self) -> Size:
        return max(text_width(self.title), text_width(self.note)) + PAD, (2 if self.note else 1) * LINE + 2

    @property
    def has_head(self) -> bool:
        return self.kind not in (ON, NAT)


class Drawing(NamedTuple):
    """The boxes with their centres, and the arrows with their paths and the places of their labels."""

    size: Size
    boxes: list[tuple[PlacedBox, Point]]
    arrows: list[tuple[_PlacedArrow, str, Point]]
    # Whether it runs from left to right. Labels then take two lines, to be narrow.
    across: bool


def views(lab: Topology) -> list[str]:
    """The ways to group this lab's services, the most telling first."""
    has_subnets, machines = any(card.family == "subnet" for card in lab.cards), {c.machine for c in lab.cards}
    return [*["subnet"] * has_subnets, *["machine"] * (len(machines - {""}) > 1), "relation"]


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _copies(cards: Iterable[Card]) -> list[list[Card]]:
    return _grouped(cards, lambda card: (card.copy_of,) if card.copy_of else card.name)


def _by_relation(cards: Sequence[Card], relations: Sequence[Relation], shape: float) -> list[PlacedBox]:
    ties: dict[str, set[tuple[str, str, str]]] = {card.name: set() for card in cards}
    for kind, source, target, _ in relations:
        ties[source].add((kind, "to", target))
        ties[target].add((kind, "from", source))

    def likeness(copies: list[Card]) -> Hashable:
        # A subnet or a router is no part of a crowd: each of its lines has an address of its own.
        card = copies[0]
        wires = sum(tie[0] in (ON, NAT) for tie in ties[card.name])
        return card.name if copies[1:] or card.family == "subnet" or wires > 1 else frozenset(ties[card.name])

    boxes: list[PlacedBox] = []
    for alike in _grouped(_copies(cards), likeness):
        is_crowd = len(alike) >= _SMALLEST_GROUP
        boxes += (
            [framed(f"{len(alike)} services", alike, shape)]
            if is_crowd
            else (alone(one, shape) for one in alike)
        )
    return boxes


def _by_subnet(cards: Sequence[Card], wires: Sequence[Relation], shape: float) -> list[PlacedBox]:
    """A service on several subnets, such as a router, stands between their frames."""
    homes = {own[0].source: own[0].target for own in _grouped(wires, lambda wire: wire.source) if not own[1:]}
    boxes = []
    for subnet in (card for card in cards if card.family == "subnet"):
        members = _copies(card for card in cards if homes.get(card.name) == subnet.name)
        boxes.append(framed(f"{subnet.name}  {subnet.address}", members, shape, subnet.name))
    rest = (card for card in cards if card.name not in homes and card.family not in ("subnet", "outside"))
    return [*boxes, *(alone(copies, shape) for copies in _copies(rest))]


def _by_machine(cards: Sequence[Card], shape: float) -> list[PlacedBox]:
    machines = _grouped((card for card in cards if card.machine), lambda card: card.machine)
    return [
        framed(f"machine {own[0].machine}", _copies(card._replace(machine="") for card in own), shape)
        for own in machines
    ]


def _arrows(relations: Sequence[Relation], boxes: Sequence[PlacedBox]) -> list[_PlacedArrow]:
    box_of = {
        name: index
        for index, box in enumerate(boxes)
        for name in (box.name, *(card.name for tile, _ in box.tiles for card in tile.cards))
    }
    merged: dict[tuple[str, int, int], dict[str, None]] = {}
    for kind, source, target, subjects in relations:
        if source in box_of and box_of[source] != box_of.get(target, box_of[source]):
            merged.setdefault((kind, box_of[source], box_of[target]), {}).update(dict.fromkeys(subjects))
    arrows = []
    for (kind, start, end), relations_between in merged.items():
        names = list(relations_between)
        title, note = (names[0], some(names[1:], 1)) if kind == ON else (kind, some(names, 1))
        arrows.append(_PlacedArrow(kind, (start, end), names, title, note))
    return arrows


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


def _with_own_relations(lab: Topology) -> list[Card]:
    """A relation within one box has no arrow, so it is written on the card."""
    cards = {card.name: card for card in lab.cards}
    for kind, source, target, subjects in lab.relations:
        card = cards[source]
        if source == target or (card.copy_of and card.copy_of == cards[target].copy_of):
            fact = f"{kind} to {'itself' if source == target else target}"
            cards[source] = card._replace(facts={**card.facts, fact: subjects or ["yes"]})
    return list(cards.values())


def _laid_out(boxes: list[PlacedBox], arrows: list[_PlacedArrow], across: bool) -> Drawing:
    labels = [arrow.stacked_size if across else arrow.size for arrow in arrows]
    layout = lay_out([box.size for box in boxes], [arrow.ends for arrow in arrows], labels, across)
    routes = zip(arrows, layout.routes, strict=True)
    return Drawing(
        layout.size,
        list(zip(boxes, layout.centres, strict=True)),
        [(arrow, _path(route, across), route.label) for arrow, route in routes],
        across,
    )


def draw(lab: Topology, view: str = "relation", window: float = _WINDOW) -> Drawing:
    """`view` is one of `views`. Of several ways to draw it, this is the one that fits the window best."""
    cards = _with_own_relations(lab)
    relations = (
        [one for one in lab.relations if one.kind in (ON, NAT)] if view == "subnet" else drawn_ends(lab)
    )
    group = {"relation": _by_relation, "subnet": _by_subnet}.get(view)
    drawings: list[Drawing] = []
    for shape in _SHAPES if len(cards) > _MANY else _SHAPES[:1]:
        if boxes := group(cards, relations, shape) if group else _by_machine(cards, shape):
            arrows = _arrows(relations, boxes)
            drawings += (_laid_out(boxes, arrows, across) for across in (True, False))
    empty = Drawing((0, 0), [], [], True)
    return min(drawings, key=lambda one: max(one.size[0], one.size[1] * window), default=empty)
