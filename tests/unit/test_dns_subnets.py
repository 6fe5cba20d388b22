"""Rules, generated records, transfer lists, checks and hints in a lab with subnets."""

from types import SimpleNamespace

import pytest

from dnsb.core.problems import LabError
from dnsb.core.values import Map
from dnsb.images.agents.outside import outside_hint
from dnsb.images.dns.query.expected import judge
from dnsb.images.dns.query.reply import NO_REPLY, Reply
from tests.unit.dns_labs import content, lab_text, records

SUBNETS = {
    "office": "192.168.1.0/24",
    "east": ["198.51.100.0/24", "2001:db8:e::/64"],
    "west": "203.0.113.0/24",
    "back": "100.100.0.0/24",
}
GW = {"image": "router", "subnets": ["office", "east", "west"], "nat": "office", "address": "198.51.100.254"}
WWW = "shop.test master www A 192.0.2.80"


def on(subnets, behavior=None, **keys):
    return {"subnets": subnets, **({"behavior": behavior} if behavior else {}), **keys}


def members(behavior=WWW, **keys):
    return {name: on(name[3:], behavior, anycast="192.0.2.53", **keys) for name in ("ns-east", "ns-west")}


@pytest.fixture
def build(compile_text):
    def build_(checks=(), **builds):
        top = {"isolated": True, "subnets": SUBNETS, **({"checks": list(checks)} if checks else {})}
        return compile_text(lab_text(top, gw=GW, **builds))

    return build_


def warnings(compiled):
    return [warning.message for warning in compiled.warnings]


def test_members_agree_with_their_parent_and_share_one_ds(build):
    root = on("east", ". master shop.test NS 192.0.2.53", dnssec=True)
    compiled = build(root=root, **members(dnssec=True))
    for service, zone in (("root", "root"), ("ns-east", "shop.test"), ("ns-west", "shop.test")):
        assert "shop.test. 3600 IN NS ns-192-0-2-53.shop.test." in content(
            compiled, service, f"zones/db.{zone}"
        )
        assert "ns-192-0-2-53.shop.test. 3600 A 192.0.2.53" in records(compiled, service, zone, "A")
    assert len(records(compiled, "ns-west", "shop.test", "NS")) == 1
    assert len(records(compiled, "root", "root", "DS")) == 1
    east, west = (records(compiled, name, "shop.test", "DNSKEY") for name in ("ns-east", "ns-west"))
    assert east == west != [] and warnings(compiled) == []


def test_a_primary_stays_hidden_behind_anycast_secondaries(build):
    root = on("east", ". master shop.test NS 192.0.2.53")
    compiled = build(root=root, main=on("east", WWW), **members("shop.test secondary main"))
    assert records(compiled, "main", "shop.test", "NS") == ["shop.test. 3600 NS ns-192-0-2-53.shop.test."]


def test_a_root_on_anycast_is_the_default_hint(build):
    compiled = build(rec=on("office", ref="std:recursor"), **members(". master www A 192.0.2.80"))
    assert content(compiled, "rec", "root.hints").count(" 192.0.2.53") == 1


def test_a_second_address_is_the_same_in_parent_and_child(build):
    ns = on("west", WWW, address=["203.0.113.10", "203.0.113.11"])
    compiled = build(root=on("east", ". master shop.test NS 203.0.113.11"), ns=ns)
    assert records(compiled, "ns", "shop.test", "A")[1:] == ["ns-ns.shop.test. 3600 A 203.0.113.11"]


def test_a_rule_leads_to_each_member_and_names_a_lame_one(build):
    lame = on("west", "other.test master www A 192.0.2.1", anycast="192.0.2.53")
    root = on("east", ". master shop.test NS 192.0.2.53")
    compiled = build(root=root, rec=on("office", "shop.test stub 192.0.2.53"), lame=lame, **members())
    for kind in ("stub", "delegation"):
        targets = {edge.target for edge in compiled.resolved.edges if edge.kind == kind}
        assert targets == {"lame", "ns-east", "ns-west"}
    said = "'lame', which has 192.0.2.53, does not serve shop.test"
    assert sorted(warnings(compiled)) == [said, f"lame delegation: {said}"]
    assert content(compiled, "rec", "named.conf").count("192.0.2.53") == 1


def test_a_name_stands_for_an_address_that_has_a_route(build):
    main = on(["back", "west"], WWW, address=["100.100.0.10", "203.0.113.10"])
    compiled = build(main=main, copy=on("east", "shop.test secondary main"))
    assert "masters { 203.0.113.10; }" in content(compiled, "copy", "named.conf")
    with pytest.raises(LabError, match=r"'copy' has no route to 100\.100\.0\.10"):
        build(main=main, copy=on("east", "shop.test secondary 100.100.0.10"))


def test_a_secondary_behind_nat_is_admitted_by_the_routers_address(build):
    compiled = build(main=on("east", WWW), copy=on("office", "shop.test secondary main"))
    config = content(compiled, "main", "named.conf")
    assert "allow-transfer { 198.51.100.254; }" in config and "also-notify" not in config
    assert warnings(compiled) == []
    slow = f"{WWW}\nshop.test master @ SOA a. b. 1 900 60 600 60"
    compiled = build(main=on("east", slow), copy=on("office", "shop.test secondary main"))
    assert warnings(compiled) == ["no NOTIFY can reach 'copy', so an edit of shop.test takes up to 900 s"]


def test_members_that_cannot_be_one_primary(build):
    with pytest.raises(LabError, match="ask for different keys"):
        build(copy=on("east", "shop.test secondary 192.0.2.53"), **members(tsig=True))
    with pytest.raises(LabError, match="it has that anycast address too"):
        build(copy=on("east", "shop.test secondary 192.0.2.53", anycast="192.0.2.53"), **members())


def test_hosts_has_a_reverse_zone_for_each_network(build):
    addresses = ["198.51.100.10", "2001:db8:e::10", "203.0.113.10"]
    compiled = build(ns=on(["east", "west"], "lab.test hosts", address=addresses, anycast="192.0.2.53"))
    assert "ns.lab.test. 3600 A 198.51.100.10" in records(compiled, "ns", "lab.test", "A")
    for zone in ("100.51.198.in-addr", "113.0.203.in-addr", "0.0.0.0.e.0.0.0.8.b.d.0.1.0.0.2.ip6"):
        assert (
            sum(line.endswith(" ns.lab.test.") for line in records(compiled, "ns", f"{zone}.arpa", "PTR"))
            == 1
        )


def test_a_resolver_admits_public_subnets_and_its_own_anycast_address(build):
    compiled = build(
        rec=on("east", ". forward 192.0.2.53", image="unbound", anycast="192.0.2.1"), **members()
    )
    for network in ("203.0.113.0/24", "2001:db8:e::/64", "192.0.2.1/32"):
        assert f"access-control: {network} allow" in content(compiled, "rec", "unbound/unbound.conf")


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"via": "192.0.2.53"}, "depends on who asks"),
        ({"via": "192.0.2.54", "from": "desk"}, "no service has the address"),
        ({"via": "198.51.100.254"}, "'gw' runs no DNS server"),
        ({"from": "gw"}, "needs 'via'"),
        ({"from": "desk", "ipv6": True}, "is not an IPv6 address"),
        ({"from": "desk", "member": "gw"}, "'gw' does not have the address"),
        ({"via": "ns-east", "member": "ns-east"}, "needs an anycast address"),
        ({"from": "desk", "rcode": "NO REPLY", "expect": []}, "'expect' needs a reply"),
    ],
)
def test_a_check_that_cannot_work(build, check, message):
    desk = on("office", image="client", resolver="192.0.2.53")
    with pytest.raises(LabError, match=rf"lab.yml:\d+:\d+: error: .*{message}"):
        build([{"dns": "www.shop.test", **check}], desk=desk, **members())


@pytest.mark.parametrize(
    ("check", "reply", "ok"),
    [
        ({"rcode": "NO REPLY"}, Reply(NO_REPLY, "A", failure="port 53: timed out"), True),
        ({"rcode": "NO REPLY"}, Reply("REFUSED", "A"), False),
        ({"rcode": "NO REPLY"}, Reply(NO_REPLY, "A", failure="the reply is malformed"), False),
        ({"rcode": "NO REPLY"}, Reply(NO_REPLY, "A", failure="status 137"), False),
        ({"rcode": "NOERROR", "member": "a"}, Reply("NOERROR", "A", member="a"), True),
        ({"rcode": "NOERROR", "member": "a"}, Reply("NOERROR", "A", member="b"), False),
        ({"rcode": "NOERROR", "member": "a"}, Reply("NOERROR", "A"), False),
    ],
)
def test_silence_and_the_member_are_judged(build, check, reply, ok):
    assert judge(build().lab, Map(check), reply).ok == ok


@pytest.mark.parametrize(
    ("said", "part"),
    [
        ("ping 203.0.113.9; ping 192.0.2.53", None),
        ("ping 192.0.2.54", "'desk' is on a subnet"),
        ("getent hosts www.example.org", "'ns-east' asks 192.0.2.54"),
        ("dig @192.0.2.53 www.example.org", "'ns-east' asks 192.0.2.54"),
    ],
)
def test_subnets_and_anycast_are_inside_the_lab(build, said, part):
    desk = on("office", image="client", resolver="192.0.2.53")
    compiled = build(desk=desk, **members(". forward 192.0.2.54"))
    lab = compiled.lab
    running = SimpleNamespace(lab=lab, specs=compiled.containers, context=compiled.resolved.context)
    hint = outside_hint(said, lab, lab.services["desk"], running)
    assert part in hint and "isolated: false" not in hint if part else hint == ""
