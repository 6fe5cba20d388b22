"""`link` steps and the graph of a lab with subnets, and `doctor` with no image. The rest is tested live."""

import re

import pytest

from dnsb.core import cuts
from dnsb.core.link import Link
from dnsb.core.paths import TEMPLATES
from dnsb.core.routing import BGP_PORT, VXLAN_PORT
from dnsb.targets.compose.engine import kernel
from dnsb.targets.compose.engine.client import Engine
from tests.unit.test_graph import Page

LAB = """\
subnets: {office: 192.168.1.0/24, east: 198.51.100.0/24}
builds:
  gw: {image: router, subnets: [office, east], nat: office}
  desk: {image: client, subnets: office, count: 3, resolver: 192.0.2.53}
  ns: {image: unbound, subnets: east, anycast: 192.0.2.53, behavior: a.test master www A 192.0.2.1}
"""


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("{link: office, delay: 1s}", "'office' is a subnet, which takes no delay"),
        ("{link: office, loss: 0}", "give it to its router, 'gw'"),
        ("{link: office, cut: office}", "'office' cannot be cut from itself"),
        ("{link: office, cut: eats}", "did you mean 'east'?"),
        ("{link: 'off*', cut: east}", "no service or subnet matches 'off*'"),
        ("{link: office}", "changes nothing"),
    ],
)
def test_mistakes_in_a_step_are_found_by_the_build(write_lab, cli, step, said):
    status, _, err = cli("validate", write_lab(f"{LAB}checks: [{step}]"))
    assert (status, "lab.yml:6:" in err, said in err) == (1, True, True), err


def test_a_partition_needs_a_router(write_lab, cli):
    builds = "builds: {a: {image: client, subnets: [office, east]}}\nchecks: [{link: office, cut: east}]"
    status, _, err = cli("validate", write_lab(f"{LAB.splitlines()[0]}\n{builds}"))
    assert (status, "no router joins 'office'" in err) == (1, True), err


@pytest.mark.parametrize(
    ("owner", "link", "moves"),
    [
        ("office", Link(cut={"east": ()}), False),
        ("gw", Link(cut={"east": ()}), True),
        ("east", Link(cut={"gw": ()}), True),
        ("ns", Link(cut={"office": ()}), False),
        ("ns", Link(loss=100), True),
        ("ns", Link(loss=99), False),
    ],
)
def test_only_a_change_that_can_move_routes_is_waited_for(compile_text, owner, link, moves):
    assert bool(cuts.broken_links(compile_text(LAB).lab, {owner: link})) == moves


def test_the_link_program_knows_the_ports_of_the_subnets():
    ports = re.findall(r"(?m)^(\w+)_PORT = (\d+)$", (TEMPLATES / "link/image/link.py").read_text())
    assert ports == [("VXLAN", str(VXLAN_PORT)), ("BGP", str(BGP_PORT))]


def test_the_graph_has_subnets_addresses_nat_and_anycast(write_lab, cli):
    path = write_lab(LAB)
    dot = cli("graph", path)[1]
    assert '"subnet east" [label="subnet east\\n198.51.100.0/24"' in dot
    assert '"gw" -> "subnet office" [label="192.168.1.1\\nNAT", dir=none' in dot
    assert '"subnet east" -> "ns" [label="198.51.100.3", dir=none' in dot
    assert "anycast: 192.0.2.53" in dot and "subnet inet" not in dot
    assert '===|"198.51.100.1"|' in cli("graph", path, "--format", "mermaid")[1]
    html = cli("graph", path, "--format", "html")[1]
    assert "5 services on 2 subnets" in html
    assert sorted(Page(html).arrow) == [
        ["192.168.1.3", "192.168.1.4 +1"],
        ["198.51.100.1"],
        ["198.51.100.3"],
        ["NAT", "192.168.1.1"],
        ["resolver", "192.0.2.53"],
    ]


def test_doctor_says_so_if_it_cannot_try_the_kernel(compile_text, monkeypatch):
    monkeypatch.setattr(Engine, "api", None)
    monkeypatch.setattr(kernel, "has_image", lambda *_: False)
    (finding,) = kernel.examine_kernel(Engine(), compile_text(LAB).blueprint)
    assert (finding.status, "was not tried" in finding.detail) == ("warning", True)
    assert kernel.examine_kernel(Engine(), compile_text("builds: {a: {image: client}}").blueprint) == []
