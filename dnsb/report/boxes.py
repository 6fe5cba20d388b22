"""Sizes the boxes of a lab's map: a card for a service, one for all copies of a `count`, and frames.

A `shape` says how much wider than high a grid is meant to be.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, sqrt
from typing import NamedTuple
from unicodedata import east_asian_width

from dnsb.core.events import Card
from dnsb.images.topology import card_lines, shortened, some
from dnsb.report.layout import Point, Size

# The page's font is fixed-width, so text can be measured here. All sizes are in pixels.
LETTER, LINE, PAD = 7.25, 16, 10
_NAME_LETTER, _CELL_LETTER = 8.5, 6.1
# Room beside a name, for the mark of its state.
_MARK = 16
_CELL_HEIGHT, _CELL_GAP = 16, 3
_FRAME_TITLE = 20
# A frame with more cards than this shows only their names.
_MOST_DETAILED = 16


class Cell(NamedTuple):
    card: Card
    label: str
    corner: Point


class Tile(NamedTuple):
    """A service's card. With `cells`, it stands for the copies of a `count`, of which `card` is the first."""

    card: Card
    lines: list[str]
    size: Size
    cells: Sequence[Cell] = ()
    cell: Size = (0, 0)

    @property
    def cards(self) -> list[Card]:
        return [cell.card for cell in self.cells] or [self.card]

    @property
    def title(self) -> str:
        return (
            f"{shortened(self.card.copy_of)} ×{len(self.cells)}" if self.cells else shortened(self.card.name)
        )


class PlacedBox(NamedTuple):
    """One tile, or a frame with a `title` around several. A subnet's frame has its `name`."""

    title: str
    tiles: list[tuple[Tile, Point]]
    size: Size
    name: str = ""


def text_width(text: str, letter: float = LETTER) -> float:
    return letter * sum(2 if east_asian_width(c) in "WF" else 1 for c in text)


def _measured(tile: Tile) -> Tile:
    width = max([text_width(tile.title, _NAME_LETTER) + _MARK, *map(text_width, tile.lines)])
    return tile._replace(size=(width + 2 * PAD, (len(tile.lines) + 1) * LINE + 1.6 * PAD))


def _folded(cards: Sequence[Card], shape: float) -> Tile:
    first, last = cards[0], cards[-1]
    facts = {
        name: list(dict.fromkeys(v for c in cards for v in c.facts.get(name, ()))) for name in first.facts
    }
    together = first._replace(
        address=" … ".join(dict.fromkeys([first.address, last.address])),
        facts=facts,
        machine=some(list(dict.fromkeys(card.machine for card in cards)), 3),
    )
    labels = [card.name.removeprefix(f"{card.copy_of}-") for card in cards]
    across, down = max(map(len, labels)) * _CELL_LETTER + _MARK + _CELL_GAP, _CELL_HEIGHT + _CELL_GAP
    tile = _measured(Tile(first, card_lines(together, 1), (0, 0), [Cell(card, "", (0, 0)) for card in cards]))
    width, top = tile.size
    columns = max(int((width - 2 * PAD) // across), ceil(sqrt(shape * len(cards) * down / across)))
    # In fives, a number is easy to find.
    columns = min(len(cards), columns if columns < 5 else round(columns / 5) * 5)
    cells = [
        Cell(card, label, (PAD + index % columns * across, top + index // columns * down))
        for index, (card, label) in enumerate(zip(cards, labels, strict=True))
    ]
    size = max(width, columns * across - _CELL_GAP + 2 * PAD), cells[-1].corner[1] + _CELL_HEIGHT + PAD
    return tile._replace(size=size, cells=cells, cell=(across - _CELL_GAP, _CELL_HEIGHT))


def alone(cards: Sequence[Card], shape: float) -> PlacedBox:
    """For one service, or the copies of one."""
    tile = _folded(cards, shape) if cards[1:] else _measured(Tile(cards[0], card_lines(cards[0], 2), (0, 0)))
    return PlacedBox("", [(tile, (0, 0))], tile.size)


def framed(title: str, members: Sequence[Sequence[Card]], shape: float, name: str = "") -> PlacedBox:
    """Each member is one service, or the copies of one."""
    singles = [cards[0] for cards in members if not cards[1:]]
    is_brief = len(singles) > _MOST_DETAILED
    tiles = [_measured(Tile(card, [] if is_brief else card_lines(card, 1), (0, 0))) for card in singles]
    widest = max((tile.size[0] for tile in tiles), default=0)
    tiles = [tile._replace(size=(widest, tile.size[1])) for tile in tiles]
    tiles += (_folded(cards, shape) for cards in members if cards[1:])
    area = sum((tile.size[0] + PAD) * (tile.size[1] + PAD) for tile in tiles)
    limit = max([sqrt(shape * area), text_width(title), *(tile.size[0] for tile in tiles)]) + PAD
    placed: list[tuple[Tile, Point]] = []
    x, y, right, bottom = float(PAD), float(_FRAME_TITLE + PAD), text_width(title) + PAD, float(_FRAME_TITLE)
    for tile in tiles:
        if x + tile.size[0] > limit:
            x, y = PAD, bottom + PAD
        placed.append((tile, (x, y)))
        right, bottom = max(right, x + tile.size[0]), max(bottom, y + tile.size[1])
        x += tile.size[0] + PAD
    return PlacedBox(title, placed, (right + PAD, bottom + PAD), name)
