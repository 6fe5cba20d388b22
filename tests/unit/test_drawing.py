"""The map of a lab, in each of its views."""

from itertools import combinations

import pytest

from dnsb.core.paths import EXAMPLES
from dnsb.images.topology import topology_of
from dnsb.pipeline import Options, resolve_lab
from dnsb.report.drawing import draw, views

SITES = """
inet: 10.88.0.0/22
machines: {one: {engine: "ssh://one.test"}, two: {engine: "ssh://two.test"}}
subnets: {office: 192.168.0.0/22, east: 198.51.100.0/24}
builds:
  gw: {image: router, subnets: [office, east], machine: one}
  ns: {image: unbound, ref: std:recursor, subnets: east, machine: two}
  web: {image: client, subnets: office, count: 500, resolver: ns}
"""


def topology(path):
    resolved = resolve_lab(path, Options())
    return topology_of(resolved.context, resolved.edges)


def contents(drawing):
    return {box.title: [tile.title for tile, _ in box.tiles] for box, _ in drawing.boxes if box.title}


def test_services_are_framed_by_subnet_and_by_machine_and_a_count_is_one_box(write_lab):
    lab = topology(write_lab(SITES))
    assert views(lab) == ["subnet", "machine", "relation"]
    assert contents(draw(lab, "subnet")) == {
        "subnet office  192.168.0.0/22": ["web ×500"],
        "subnet east  198.51.100.0/24": ["ns"],
    }
    machines = contents(draw(lab, "machine"))
    assert [tiles[0] for tiles in machines.values()] == ["gw", "ns"]
    assert sum(int(tiles[1].partition("×")[2]) for tiles in machines.values()) == 500
    assert all(max(draw(lab, view).size) < 1400 for view in views(lab))


def test_a_relation_between_copies_is_written_on_its_card(write_lab):
    lab = topology(write_lab("builds: {dns: {image: unbound, ref: std:recursor, count: 2, resolver: dns-1}}"))
    [(box, _)] = draw(lab).boxes
    assert [list(card.facts) for card in box.tiles[0][0].cards] == [
        ["resolver to itself"],
        ["resolver to dns-1"],
    ]


def apart(one, other):
    return any(
        a[0] + a[1] <= b[0] + 0.01 for pair in zip(one, other, strict=True) for a, b in (pair, pair[::-1])
    )


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*/lab.yml")), ids=lambda path: path.parent.name)
def test_each_view_has_every_service_once_and_none_covers_another(path):
    lab = topology(path)
    for view in views(lab):
        places = [
            (tile, [(middle[k] - box.size[k] / 2 + corner[k], tile.size[k]) for k in (0, 1)])
            for box, middle in draw(lab, view).boxes
            for tile, corner in box.tiles
        ]
        drawn = [card.name for tile, _ in places for card in tile.cards if card.family != "subnet"]
        assert sorted(drawn) == sorted(card.name for card in lab.cards if card.family != "subnet")
        assert all(apart(one, other) for (_, one), (_, other) in combinations(places, 2))
