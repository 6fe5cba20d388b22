"""Addresses and routes in a lab with subnets. tests/errors/subnets.cases has the mistakes."""

from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnsb.core.routing import Routing
from dnsb.images.subnets.routes import routes
from tests.unit.projects import build, compose_in, kept, save, seeded

SUBNETS = {"office": "192.168.1.0/24", "dc": ["198.51.100.0/24", "2001:db8:dc::/64"]}


def client(subnets, **keys):
    return {"image": "client", "subnets": subnets, **keys}


def router(*subnets, **keys):
    return {"image": "router", "subnets": list(subnets), **keys}


@pytest.fixture
def built(tmp_path):
    def make(builds, subnets=SUBNETS, variant=None, **doc):
        path = save(tmp_path / "lab.yml", builds=builds, **({"subnets": subnets} if subnets else {}), **doc)
        return build(path, force=True, variant=variant).compiled

    return make


def addresses(compiled):
    return {name: service.addresses for name, service in compiled.lab.services.items()}


def test_routers_get_the_lowest_addresses_and_the_first_subnet_gives_ip(built):
    fixed = ["2001:db8:dc::53", "198.51.100.53", "198.51.100.54"]
    compiled = built(
        {
            "pc": client(["dc", "office"], environment={"AT": "${ip} ${rip} ${ip6} ${services.ns.ip}"}),
            "gw": router("office", "dc", "inet"),
            "ns": client("dc", address=fixed),
            "flat": {"image": "client"},
        }
    )
    assert addresses(compiled) == {
        "pc": ["198.51.100.3", "2001:db8:dc:0:198:51:100:3", "192.168.1.3"],
        "gw": ["192.168.1.1", "198.51.100.1", "2001:db8:dc:0:198:51:100:1", "10.85.0.3"],
        "ns": ["198.51.100.53", "2001:db8:dc::53", "198.51.100.54"],
        "flat": ["10.85.0.4"],
    }
    said = compose_in(compiled)["services"]["pc"]["environment"]["AT"]
    assert said == "198.51.100.3 198.51.100.3 2001:db8:dc:0:198:51:100:3 198.51.100.53"


def test_inet6_gives_each_subnet_a_network_of_its_own(built):
    compiled = built({"pc": client("office")}, inet6="fd00:85::/64")
    assert compiled.lab.services["pc"].ip6 == "fd00:85:c0a8:100:192:168:1:3"


def test_addresses_survive_adding_removing_and_reordering(built):
    def plan(*names):
        services = built(dict.fromkeys(names, client("office"))).lab.services
        return {name: (service.rip, service.carrier) for name, service in services.items()}

    first = plan("a", "b", "c")
    second = plan("new", "c", "a")
    assert second == {"new": ("192.168.1.6", "10.85.0.6"), "c": first["c"], "a": first["a"]}
    assert plan("b", "new") == {"b": first["b"], "new": second["new"]}


def test_a_fixed_address_displaces_a_planned_one_with_a_warning(built):
    built({"a": client("office")})
    compiled = built({"a": client("office"), "b": client("office", address="192.168.1.3")})
    assert addresses(compiled) == {"a": ["192.168.1.4"], "b": ["192.168.1.3"]}
    assert ["'a' gets a new address" in warning.message for warning in compiled.warnings] == [True]


def test_services_keep_their_addresses_when_a_lab_gets_subnets_and_loses_them(built):
    flat = {"a": {"image": "client"}, "b": {"image": "client"}}
    before = addresses(built(flat, None))
    assert addresses(built({"gw": router("inet", "dc"), **flat})).items() >= before.items()
    assert addresses(built(flat, None)) == before


def test_a_script_that_modifies_the_lab_changes_no_address(built):
    builds = {"pc": client(["office", "dc"]), "ns": client("dc", address=["198.51.100.53"])}
    before = addresses(built(builds))
    script = "config['builds']['copy'] = dict(config['builds']['pc'])\n"
    after = addresses(built(builds, auto={"modify": script}))
    assert after.items() >= before.items() and after["copy"][0] == "192.168.1.4"


def test_the_smallest_subnets_are_used_whole(built):
    compiled = built({"a": router("wire", "dc"), "b": client("wire")}, {**SUBNETS, "wire": "192.0.2.0/31"})
    assert [compiled.lab.services[name].rip for name in "ab"] == ["192.0.2.0", "192.0.2.1"]


def test_a_variant_has_the_same_subnets_and_a_carrier_beside_them(built):
    subnets = {
        "low": "10.85.1.0/24",
        "mid": "10.85.2.0/23",
        "high": "10.85.128.0/17",
        "most": "10.85.64.0/18",
    }
    compiled = built({"pc": client("low")}, subnets, "2", matrix={"n": ["1", "2"]})
    assert compiled.lab.services["pc"].rip == "10.85.1.3"
    assert not any(
        compiled.lab.inet.overlaps(ip_network(text)) for text in ("10.85.0.0/24", *subnets.values())
    )


def test_the_engine_is_told_of_no_subnet(built):
    compiled = built({"gw": router("office", "dc"), "pc": client("office"), "ns": client("dc")})
    project = compose_in(compiled)
    assert list(project["networks"]) == ["app_net"] and project["networks"]["app_net"]["internal"]
    for name in ("gw", "pc", "ns"):
        (place,) = project["services"][name]["networks"].values()
        assert place["ipv4_address"].startswith("10.85.0.")
        assert project["services"][name]["sysctls"]["net.ipv4.ip_forward"] == str(int(name == "gw"))
    assert "gw" in project["services"]["pc"]["depends_on"]
    assert kept(compiled.project)["subnets"]["office"] == {"gw": "192.168.1.1", "pc": "192.168.1.3"}


def test_only_those_that_need_one_have_a_network_helper(built):
    builds = {
        "gw": router("office", "dc"),
        "own": client("dc"),
        "other": {"image": "nginx", "subnets": "dc"},
        "shared": client("dc", anycast="192.0.2.53"),
        "slow": client("dc", link={"delay": "1ms"}),
    }
    helpers = [name for name in built(builds).containers if name.startswith("_net-")]
    assert helpers == ["_net-other", "_net-shared", "_net-slow"]


def test_another_service_changes_only_what_can_be_reloaded(built):
    builds = {"gw": router("office", "dc"), "pc": client("office"), "ns": {"image": "bind", "subnets": "dc"}}
    before, after = built(builds).containers, built({**builds, "r2": router("office", "dc")}).containers
    for name in builds:
        assert before[name].config_hash == after[name].config_hash
        assert before[name].data_hash != after[name].data_hash and after[name].reload


def test_a_service_with_a_way_out_never_sends_there_what_is_for_a_subnet(built):
    builds = {"gw": router("inet", "office"), "proxy": {"image": "client", "isolated": False}}
    lab = built(builds).lab
    table = [(route.target, route.via) for route in routes(lab.services["proxy"], lab, Routing(lab))]
    assert table == [("192.168.1.0/24", "10.85.0.3"), ("192.168.1.0/24", None), ("198.51.100.0/24", None)]


def test_flush_ruleset_is_left_out_and_explained(built):
    rules = "flush ruleset\ntable inet filter {}\n"
    spec = built({"gw": router("office", "dc", nftables=rules)}).containers["gw"]
    assert spec.files["/etc/bird/own.nft"].data.startswith(b"\ntable inet filter {}")
    assert [change.old for change in spec.changes] == ["flush ruleset"]


NAMES = [f"n{number}" for number in range(6)]


@seeded(30)
@given(st.lists(st.lists(st.sampled_from(NAMES), min_size=2, max_size=3, unique=True), max_size=6))
def test_a_host_sends_to_a_router_on_a_shortest_path(tmp_path_factory, joined):
    builds = {"pc": client("n0"), **{f"r{number}": router(*names) for number, names in enumerate(joined)}}
    subnets = {name: f"198.18.{number}.0/24" for number, name in enumerate(NAMES)}
    lab = build(save(tmp_path_factory.mktemp("lab") / "lab.yml", subnets=subnets, builds=builds)).compiled.lab
    # Floyd and Warshall, as a second opinion.
    hops = {
        (a, b): 0 if a == b else 1 if any({a, b} <= {*r} for r in joined) else 99
        for a in NAMES
        for b in NAMES
    }
    for via in NAMES:
        hops = {(a, b): min(count, hops[a, via] + hops[via, b]) for (a, b), count in hops.items()}
    routing = Routing(lab)
    table = routes(lab.services["pc"], lab, routing)
    for name in NAMES[1:]:
        assert routing.reaches(lab.services["pc"], subnets[name].replace("0/24", "9")) == (
            hops["n0", name] < 99
        )
        if hops["n0", name] < 99:
            fitting = [route for route in table if route.target in (subnets[name], "0.0.0.0/0")]
            best = min(fitting, key=lambda route: (route.target != subnets[name], route.metric))
            onward = [hops[place.network, name] for place in best.gateway.router.subnets]
            assert 1 + min(onward) == hops["n0", name]
