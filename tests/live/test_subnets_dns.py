"""DNS across subnets: anycast, NAT, servers with several addresses, and `dnsb diff` on such a lab."""

import json

import pytest

from tests.live.browser import Ui
from tests.live.diff_lab import Checkout, pairs
from tests.live.helpers import edit, eventually, run_dnsb

LAB = """
    name: subnets-dns
    inet: 10.144.0.0/24
    isolated: true
    subnets: {office: 192.168.1.0/24, east: 198.51.100.0/24, west: 203.0.113.0/24}
    builds:
      gw: {image: router, subnets: [office, east, west], nat: office}
      root:
        image: bind
        subnets: [east, west]
        dnssec: true
        behavior: |
          . master shop.test NS 192.0.2.53
          lab.test hosts
      ns-e: &ns
        image: nsd
        subnets: east
        anycast: 192.0.2.53
        dnssec: true
        behavior: shop.test master www A 192.0.2.80
      ns-w: {<<: *ns, image: knot, subnets: west}
      copy: {image: nsd, subnets: office, behavior: shop.test secondary 192.0.2.53}
      rec: {image: unbound, subnets: west, anycast: 192.0.2.1, tls: true, behavior: . hint root}
      desk: {image: client, subnets: east, resolver: 192.0.2.1}
    checks:
      - {dns: www.shop.test, from: desk, expect: 192.0.2.80, secure: true, member: rec}
      - {dns: www.shop.test, from: desk, over: tls, expect: 192.0.2.80}
      - {dns: www.shop.test, via: 192.0.2.53, from: desk, member: ns-e}
      - {dns: www.shop.test, via: 192.0.2.53, from: rec, member: ns-w}
      - {dns: www.shop.test, via: copy, flags: aa}
      - {dns: www.shop.test, via: copy, from: desk, rcode: NO REPLY}
      - {dns: desk.lab.test, from: desk, expect: desk}
"""


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAB)


def test_checks(lab):
    assert "from ns-w" in lab.check()[3].detail


def test_each_address_has_its_name(lab):
    root = lab.running.lab.services["root"]
    for address in root.addresses:
        assert "PTR root.lab.test." in run_dnsb("dig", lab.path, address, "--from", "desk", check=True).stdout


def test_dig_names_the_member(lab):
    def dig(*words):
        return run_dnsb("dig", lab.path, "www.shop.test", *words)

    assert "NOERROR from ns-e (192.0.2.53)" in dig("--via", "192.0.2.53", "--from", "desk").stdout
    assert "depends on who asks" in dig("--via", "192.0.2.53").stderr
    assert "ns-w (192.0.2.53) for shop.test: answer" in dig("--via", "rec", "--trace").stdout
    lab.flush()
    said = json.loads(dig("--via", "rec", "--upstream", "--json").stdout)
    assert {sent["to"] for sent in said["upstream"]} == {"root", "ns-w"} and not said["unreachable"]


def test_the_ui_names_both_ends_of_a_query_through_nat_and_anycast(lab):
    with Ui(lab.path) as ui:
        assert ui.settled()["views"] == ["subnet", "relation"]
        ui.await_taps("gw")
        ui.run("dig", "hidden.shop.test", "--via", "192.0.2.53", "--from", "copy")
        eventually(
            lambda: ui.exchanges("hidden.shop.test") and ui.exchanges("hidden.shop.test")[0][3], "NXDOMAIN"
        )
        [(source, server, _, _)] = ui.exchanges("hidden.shop.test")
        assert source == "copy" and server in ("ns-e", "ns-w")


@pytest.mark.full
def test_a_resolver_validates_across_a_failover(lab):
    assert lab.dig("www.shop.test", via="rec").secure
    lab.link("ns-w", cut="gw")
    try:
        reply = lab.dig("other.shop.test", via="rec", upstream=True)
        assert (reply.rcode, reply.secure) == ("NXDOMAIN", True)
        assert {sent.to for sent in reply.upstream} == {"ns-e"}
    finally:
        lab.link("ns-w", clear=True)


def test_no_answer_crosses_a_partition(lab):
    lab.link("east", cut="west")
    try:
        assert lab.dig("www.shop.test", via="rec", client="desk", timeout=1).rcode == "NO REPLY"
        assert lab.dig("www.shop.test", via="rec").values == ["192.0.2.80"]
    finally:
        lab.link("east", clear=True)


SERVERS = {
    **dict.fromkeys(("bind", "nsd", "knot", "pdns"), "behavior: shop.test master www A 192.0.2.80"),
    **dict.fromkeys(("unbound", "knot_resolver", "pdns_recursor"), "behavior: shop.test stub 192.0.2.2"),
    "dnsmasq": "behavior: shop.test forward 192.0.2.3",
    "scripted": """script: 'answer = lambda query: query.reply("192.0.2.80")'""",
}
HEAD = """
name: subnets-dns-{}
inet: 10.144.{}.0/24
inet6: fd00:144::/64
isolated: true
subnets: {{office: 192.168.1.0/24, near: 198.51.100.0/24, far: 203.0.113.0/24, back: 100.100.0.0/24}}
builds:
  gw: {{image: router, subnets: [office, near, far], nat: office}}
"""


@pytest.mark.full
def test_each_server_answers_from_the_address_that_was_asked(start_lab):
    text = HEAD.format("all", 1) + "  desk: {image: client, subnets: near}\n"
    for number, (image, keys) in enumerate(SERVERS.items(), 1):
        own = f"address: [203.0.113.1{number}, 203.0.113.2{number}]"
        shared = f"anycast: [192.0.2.{number}, '2001:db8::{number}']"
        text += f"  s{number}: {{image: {image}, subnets: far, {own}, {shared}, {keys}}}\n"
    lab = start_lab(text)
    for number in range(1, len(SERVERS) + 1):
        for address in lab.running.lab.services[f"s{number}"].addresses:
            reply = lab.dig("www.shop.test", via=address, client="desk")
            assert reply.values == ["192.0.2.80"], (number, address, reply)
        # Its anycast addresses have been probed several times a second.
        assert len(lab.logs(f"s{number}").splitlines()) < 80


ZONE = "$TTL 60\n@ SOA a.example. a.example. 1 3600 3600 86400 60\n@ NS a.example.\nwww A 192.0.2.80\n"


@pytest.mark.full
@pytest.mark.parametrize("primary", ["bind", "nsd", "knot", "pdns"])
def test_transfers_and_notify_come_from_other_addresses(start_lab, primary):
    """Each secondary fetches from an address that is not its first, and is notified from a third."""
    copies = ("bind", "nsd", "knot", "pdns", "unbound")
    text = HEAD.format(primary, 2)
    text += f"  main: {{image: {primary}, subnets: far, anycast: 192.0.2.53, behavior: shop.test file z}}\n"
    text += "  hidden: {image: nsd, subnets: office, behavior: shop.test secondary main}\n"
    for image in copies:
        rule = "shop.test secondary 192.0.2.53"
        text += f"  {image}: {{image: {image}, subnets: [back, near], behavior: {rule}}}\n"
    lab = start_lab(text, {"z": ZONE})

    def answers(*servers):
        return {server: lab.dig("www.shop.test", via=server).values for server in servers}

    try:
        assert answers("hidden", *copies) == {server: ["192.0.2.80"] for server in ("hidden", *copies)}
        edit(lab.path.with_name("z"), " 1 3600", " 2 3600")
        edit(lab.path.with_name("z"), "192.0.2.80", "192.0.2.81")
        done = run_dnsb("up", lab.path, check=True)
        assert "no NOTIFY can reach 'hidden'" in done.stderr and "recreated" not in done.stdout + done.stderr
        eventually(lambda: answers(*copies), {server: ["192.0.2.81"] for server in copies}, 20)
    finally:
        run_dnsb("down", lab.path, check=True)


VIEWS = """\
options { directory "/etc/bind"; recursion no; listen-on { 127.0.0.1; 203.0.113.10; 192.0.2.53; }; };
view "shared" { match-destinations { 192.0.2.53; }; zone "shop.test" { type primary; file "shared"; }; };
view "nat" {
    match-clients { 203.0.113.254; };
    zone "shop.test" { type primary; file "nat"; allow-transfer { 203.0.113.254; }; };
};
"""


@pytest.mark.full
def test_diff_has_the_labs_addresses_and_its_nat(place_lab):
    text = HEAD.format("diff", 3).replace("nat: office", "nat: office, address: 203.0.113.254")
    text += """\
  twin: {image: nsd, subnets: office, anycast: 192.0.2.53, behavior: twin.test master www A 192.0.2.7}
  ns: {image: bind, subnets: far, address: 203.0.113.10, anycast: 192.0.2.53, volumes: ["./bind:/etc/bind"]}
  copy: {image: knot, subnets: office, behavior: shop.test secondary ns}
  rec: {image: unbound, subnets: [back, near], behavior: shop.test stub 192.0.2.53}
  six: {image: nsd, subnets: far, anycast: "2001:db8::53", behavior: six.test master www A 192.0.2.6}
  copy6: {image: bind, subnets: office, behavior: "six.test secondary 2001:db8::53"}
"""
    repo = Checkout(place_lab(text, {"bind/named.conf": VIEWS, "bind/shared": ZONE, "bind/nat": ZONE}))
    for view, address in (("shared", "192.0.2.81"), ("nat", "192.0.2.82")):
        repo.write(f"bind/{view}", ZONE.replace(" 1 3600", " 2 3600").replace("192.0.2.80", address))
    repo.edit("lab.yml", "A 192.0.2.6", "A 192.0.2.66")
    nodes, _ = repo.json()
    now = {
        name: " ".join(pairs(changes)["data"][1])
        for name, node in nodes.items()
        for question, changes in node["changed"].items()
        if question.startswith("www.")
    }
    assert now == {
        **dict.fromkeys(("ns/shared", "rec"), "192.0.2.81"),
        **dict.fromkeys(("ns/nat", "copy"), "192.0.2.82"),
        **dict.fromkeys(("six", "copy6"), "192.0.2.66"),
    }

    repo.restore()
    repo.edit("lab.yml", "nat: office", "nftables: 'table inet own {}'")
    nodes, said = repo.json()
    assert list(nodes["subnets"]["changed"]) == ["Router[gw]"]
    assert nodes["subnets"]["added"] == ["File[gw:/etc/bird/own.nft]"]
    assert "no compile or answer shows the effect" in said
    # Without NAT, the secondary has an address that no view takes.
    assert "shop.test. SOA" in [*nodes["copy"]["removed"], *nodes["copy"]["changed"]]
