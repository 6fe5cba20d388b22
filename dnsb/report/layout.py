"""Places boxes in layers, and routes labelled arrows between them (Sugiyama's method).

Every other layer holds no box, only labels. An arrow has a slot of its own in each layer that it crosses,
so nothing is drawn over anything else. The work is done top-down; `across` swaps the axes.
"""

from __future__ import annotations

from bisect import bisect, insort
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

Size = tuple[float, float]
Point = tuple[float, float]
Slots = list[list[int]]
_SIDE_GAP = 20
_LAYER_GAP = 17
_SWEEPS = 12


class Route(NamedTuple):
    """From source to target. Points 0-1, 2-3 and so on are joined straight, and the gaps by curves."""

    points: list[Point]
    label: Point


class GraphLayout(NamedTuple):
    size: Size
    centres: list[Point]
    routes: list[Route]
    across: bool


def _order(count: int, arrows: Sequence[tuple[int, int]]) -> list[int]:
    """The boxes with sources before targets, as far as cycles allow."""
    targets: list[list[int]] = [[] for _ in range(count)]
    for source, target in arrows:
        targets[source].append(target)
    entered = {target for _, target in arrows}
    finished: list[int] = []
    seen: set[int] = set()
    stack = [(-1, iter(sorted(range(count), key=entered.__contains__)))]
    while stack:
        box = next((box for box in stack[-1][1] if box not in seen), None)
        if box is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(box)
            stack.append((box, iter(targets[box])))
    return finished[-2::-1]


def _ranks(count: int, arrows: Sequence[tuple[int, int]]) -> list[int]:
    order = _order(count, arrows)
    place = {box: index for index, box in enumerate(order)}
    below: list[list[int]] = [[] for _ in range(count)]
    entering = [0] * count
    for ends in arrows:
        upper, lower = sorted(ends, key=place.__getitem__)
        below[upper].append(lower)
        entering[lower] += 1
    ranks = [0] * count
    for box in order:
        for lower in below[box]:
            ranks[lower] = max(ranks[lower], ranks[box] + 2)
    # A box moves down to its targets if that shortens more arrows than it lengthens.
    for box in reversed(order):
        if len(below[box]) > entering[box]:
            ranks[box] = min(ranks[lower] for lower in below[box]) - 2
    return ranks


def _spread(wishes: list[float], widths: list[float]) -> list[float]:
    """The centres nearest to `wishes` that keep their order and do not overlap."""
    offsets = [0.0]
    for left, right in pairwise(widths):
        offsets.append(offsets[-1] + (left + right) / 2 + _SIDE_GAP)
    # Neighbours that would collide move as one block, to the mean of their wishes.
    blocks: list[tuple[float, int]] = []
    for wish, offset in zip(wishes, offsets, strict=True):
        total, members = wish - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / members:
            before = blocks.pop()
            total, members = total + before[0], members + before[1]
        blocks.append((total, members))
    starts = [total / members for total, members in blocks for _ in range(members)]
    return [start + offset for start, offset in zip(starts, offsets, strict=True)]


def _mean(slots: list[int], places: list[float], alone: float) -> float:
    return sum(places[slot] for slot in slots) / len(slots) if slots else alone


def _crossings(layers: Slots, below: Slots, places: list[float]) -> int:
    count = 0
    for layer in layers:
        passed: list[float] = []
        for slot in layer:
            for place in sorted(places[lower] for lower in below[slot]):
                count += len(passed) - bisect(passed, place)
                insort(passed, place)
    return count


def _untangle(layers: Slots, above: Slots, below: Slots) -> Slots:
    """The layers, each sorted by where its slots' neighbours are: the best of several sweeps."""
    places = [0.0] * len(above)
    tried = []
    for sweep in range(_SWEEPS):
        joined = below if sweep % 2 else above
        for layer in layers[::-1] if sweep % 2 else layers:
            # Ties are turned round now and then, which is the way out of many a dead end.
            if sweep % 4 > 1:
                layer.reverse()
            layer.sort(key=lambda slot: _mean(joined[slot], places, places[slot]))
            for index, slot in enumerate(layer):
                places[slot] = (index + 0.5) / len(layer)
        tried.append((_crossings(layers, below, places), sweep, [list(layer) for layer in layers]))
    return min(tried)[2]


def _arrange(layers: Slots, chains: Slots, widths: list[float]) -> list[float]:
    """Each slot's place in its layer: near the slots that it is joined to."""
    above: Slots = [[] for _ in widths]
    below: Slots = [[] for _ in widths]
    for chain in chains:
        for upper, lower in pairwise(chain):
            above[lower].append(upper)
            below[upper].append(lower)
    layers = _untangle(layers, above, below)
    both = [up + down for up, down in zip(above, below, strict=True)]
    places = [0.0] * len(widths)
    # The last sweep straightens what the others have left in steps.
    for joined, order in [(both, layers + layers[::-1])] * _SWEEPS + [(above, layers)]:
        for layer in order:
            wishes = [_mean(joined[slot], places, places[slot]) for slot in layer]
            for slot, place in zip(layer, _spread(wishes, [widths[slot] for slot in layer]), strict=True):
                places[slot] = place
    left = min(place - width / 2 for place, width in zip(places, widths, strict=True))
    return [place - left for place in places]


def _ports(chains: Slots, end: int, xs: list[float], sizes: list[Size]) -> list[float]:
    """Where each chain meets the box at its `end`, 0 or -1: straight ahead if there is room."""
    arrivals: dict[int, list[tuple[float, int]]] = {}
    for index, chain in enumerate(chains):
        arrivals.setdefault(chain[end], []).append((xs[chain[-2 if end else 1]], index))
    ports = [0.0] * len(chains)
    for box, arriving in arrivals.items():
        side = sizes[box][0] * 0.7
        step = min(14, side / len(arriving))
        lowest = xs[box] - side / 2
        for number, (x, index) in enumerate(sorted(arriving), 1):
            ports[index] = min(max(x, lowest), xs[box] + side / 2 - (len(arriving) - number) * step)
            lowest = ports[index] + step
    return ports


def lay_out(
    boxes: Sequence[Size], arrows: Sequence[tuple[int, int]], labels: Sequence[Size], across: bool
) -> GraphLayout:
    """`arrows` join two different boxes, by index, and each has a label. There is at least one box."""

    def turned(pair: Point) -> Point:
        return (pair[1], pair[0]) if across else pair

    sizes = [turned(box) for box in boxes]
    ranks = _ranks(len(boxes), arrows)
    chains = []
    for ends, label in zip(arrows, labels, strict=True):
        upper, lower = sorted(ends, key=ranks.__getitem__)
        crossed = range(ranks[upper] + 1, ranks[lower])
        chains.append([upper, *range(len(sizes), len(sizes) + len(crossed)), lower])
        sizes += [turned(label), *[(0, 0)] * (len(crossed) - 1)]
        ranks += crossed
    by_rank: dict[int, list[int]] = {rank: [] for rank in sorted(set(ranks))}
    for slot, rank in enumerate(ranks):
        by_rank[rank].append(slot)
    xs = _arrange(list(by_rank.values()), chains, [width for width, _ in sizes])

    # Arrows that run far to the side get a deeper gap to do it in.
    reach = dict.fromkeys(by_rank, 0.0)
    for chain in chains:
        for upper, lower in pairwise(chain):
            reach[ranks[lower]] = max(reach[ranks[lower]], abs(xs[upper] - xs[lower]))
    bands: dict[int, tuple[float, float]] = {}
    bottom: float = -_LAYER_GAP
    for rank, slots in by_rank.items():
        top = bottom + _LAYER_GAP + min(reach[rank] / 8, 90)
        bottom = top + max(sizes[slot][1] for slot in slots)
        bands[rank] = top, bottom
    ys = [sum(bands[rank]) / 2 for rank in ranks]

    routes = []
    ports = zip(_ports(chains, 0, xs, sizes), _ports(chains, -1, xs, sizes), strict=True)
    for (source, _), (upper, *between, lower), (start, end) in zip(arrows, chains, ports, strict=True):
        points = [(start, ys[upper] + sizes[upper][1] / 2), (start, bands[ranks[upper]][1] + 6)]
        points += [(xs[slot], y) for slot in between for y in bands[ranks[slot]]]
        points += [(end, bands[ranks[lower]][0] - 6), (end, ys[lower] - sizes[lower][1] / 2)]
        path = [turned(point) for point in (points if source == upper else points[::-1])]
        routes.append(Route(path, turned((xs[between[0]], ys[between[0]]))))
    width = max(x + size[0] / 2 for x, size in zip(xs, sizes, strict=True))
    centres = [turned((xs[box], ys[box])) for box in range(len(boxes))]
    return GraphLayout(turned((width, bottom)), centres, routes, across)
