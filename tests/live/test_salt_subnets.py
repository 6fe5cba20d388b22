"""One lab of routed subnets: split horizon, NAT, a partition, anycast, and a minion two routers away.

    office -- gw (NAT) -- transit -- core, spare -- dc
                                  \\- edge -- east, west, inet

The tests run in order, and each leaves the links as it found them.
"""

import json
import socket
import subprocess
import time
from contextlib import contextmanager
from ipaddress import ip_network

import dns.message
import dns.query
import pytest

from tests.live.helpers import compose, container_id, edit, eventually, run_dnsb

LAB = """
    name: routed
    inet: 10.142.0.0/24
    inet6: fd00:142::/64
    package_cache: true
    subnets:
      office: 192.168.1.0/24
      transit: 100.100.0.0/29
      dc: [198.18.0.0/24, "2001:db8:dc::/64"]
      east: 198.51.100.0/24
      west: 203.0.113.0/24
    builds:
      gw: {image: router, subnets: [office, transit], nat: office}
      core: {image: router, subnets: [dc, transit]}
      spare: {image: router, subnets: [dc, transit]}
      edge:
        image: router
        subnets: [transit, east, west, inet]
        bird: "protocol static own { ipv4; route 198.19.0.0/24 prohibit; }"
        nftables: ./edge.nft
      desk: {image: client, subnets: office, address: 192.168.1.20, resolver: 192.0.2.53}
      visitor: {image: "debian:12", command: sleep infinity, init: true, subnets: west}
      flat: {image: client}
      box: {image: client, systemd: true, subnets: east}
      ns:
        image: bind
        subnets: dc
        address: [198.18.0.53, "2001:db8:dc::53"]
        volumes: [./bind:/etc/bind]
        ports: [PORT:53/udp]
      ns-e: {image: nsd, subnets: east, anycast: 192.0.2.53, behavior: site.test master at A 198.51.100.0}
      ns-w: {image: knot, subnets: west, anycast: 192.0.2.53, behavior: site.test master at A 203.0.113.0}
      salt: {image: salt, ref: std:master, subnets: dc, salt: {states: ./states}}
      web: {image: salt, ref: std:minion, subnets: office}
      #more
    checks:
      - {converge: web}
      - {run: cat /etc/motd, node: web, contains: "at ['127.0.0.1', '${services.web.ip}']"}
"""
ZONE = "$TTL 60\n@ SOA ns hostmaster 1 60 60 60 60\n@ NS ns\nns A 198.18.0.53\nwww A {}\n"
FILES = {
    "bind/named.conf": """
        options { directory "/etc/bind"; recursion no; listen-on-v6 { any; }; };
        view "staff" {
            match-clients { 100.100.0.1; };
            zone "shop.test" { type primary; file "staff.zone"; };
        };
        view "east" {
            match-clients { 198.51.100.0/24; };
            zone "shop.test" { type primary; file "east.zone"; };
        };
        view "world" {
            match-clients { any; };
            zone "shop.test" { type primary; file "world.zone"; };
        };
    """,
    "bind/staff.zone": ZONE.format("10.0.0.1"),
    "bind/east.zone": ZONE.format("10.0.0.2"),
    "bind/world.zone": ZONE.format("10.0.0.3"),
    # As people keep it in /etc/nftables.conf. Its input chain would drop the subnets themselves, and BGP.
    "edge.nft": """
        #!/usr/sbin/nft -f
        flush ruleset
        table inet filter {
            chain input { type filter hook input priority 0; policy drop; ip6 hoplimit 255 accept; }
            chain forward { type filter hook forward priority 0; iifname "west" tcp dport 4506 reject; }
        }
    """,
    "states/top.sls": "base: {'*': [motd]}\n",
    "states/motd.sls": '/etc/motd: {file.managed: [{contents: "at {{ grains.ipv4 }}"}]}\n',
}
EAST, WEST = "198.51.100.0", "203.0.113.0"
FIREWALL = """table inet filter { chain input {
    type filter hook input priority 0; policy drop; ct state established accept; icmp type echo-request accept
    tcp dport 81 accept
}; }"""


def docker(*args):
    return subprocess.run(["docker", *args], check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def port():
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def lab(start_lab, port):
    return start_lab(LAB.replace("PORT", str(port)), FILES)


def output(lab, node, command):
    done = lab.run(node, command, timeout=120)
    assert done.code == 0, done.output
    return done.stdout.strip()


def ask(lab, node, question):
    done = lab.run(node, f"dig +short +time=1 +tries=1 {question}")
    return None if done.code else done.stdout.strip()


def site(lab, node):
    return ask(lab, node, "@192.0.2.53 at.site.test")


def pings(lab, node, target):
    return lab.run(node, ["ping", "-c1", "-W1", target]).code == 0


def connects(lab, node, host, port):
    return lab.run(node, ["timeout", "2", "bash", "-c", f": </dev/tcp/{host}/{port}"]).code == 0


@contextmanager
def outage(lab, service, begin, end):
    container = container_id(lab, service)
    docker(begin, container)
    try:
        yield
    finally:
        docker(end, container)


def test_each_view_answers_its_own_clients(lab):
    answers = {node: ask(lab, node, "@ns www.shop.test") for node in ("desk", "box", "flat")}
    assert answers == {"desk": "10.0.0.1", "box": "10.0.0.2", "flat": "10.0.0.3"}
    assert ask(lab, "flat", "@2001:db8:dc::53 www.shop.test") == "10.0.0.3"


def test_nat_hides_the_office(lab):
    assert pings(lab, "desk", "box") and pings(lab, "desk", lab.address("box", ipv6=True))
    assert not pings(lab, "box", "desk") and not pings(lab, "box", lab.address("desk", ipv6=True))
    assert "192.168.1" not in output(lab, "core", "ip route")
    # Nor does a neighbour get in with a route of its own.
    output(lab, "core", "ip route add 192.168.1.0/24 via 100.100.0.1")
    assert not pings(lab, "core", "desk")
    output(lab, "core", "ip route del 192.168.1.0/24")


def test_a_name_gives_the_address_on_the_first_subnet(lab):
    names = output(lab, "visitor", "getent ahostsv4 ns gw routed-desk visitor | grep STREAM")
    assert names.split()[::3] == ["198.18.0.53", "192.168.1.1", "192.168.1.20", lab.address("visitor")]
    assert output(lab, "desk", "hostname -I").split() == ["192.168.1.20", lab.address("desk", ipv6=True)]
    assert output(lab, "desk", "getent hosts at.site.test").split()[0] == EAST
    rows = json.loads(run_dnsb("ps", lab.path, "--json", check=True).stdout)
    assert {row["service"]: row["address"] for row in rows}["ns"] == "198.18.0.53"


def test_a_minion_converges_through_two_routers(lab):
    assert "ttl=62" in output(lab, "web", "ping -c1 salt")
    assert [result.ok for result in lab.check()] == [True, True]


def test_a_published_port_leads_to_the_subnet(lab, port):
    reply = dns.query.udp(dns.message.make_query("www.shop.test", "A"), "127.0.0.1", 5, port)
    assert str(reply.answer[0][0]) == "10.0.0.3"


def test_the_host_reaches_a_service_on_inet(lab):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((lab.address("flat"), 81), 5)


def test_a_routers_own_config_and_rules_take_effect(lab):
    assert connects(lab, "visitor", "salt", 4505) and connects(lab, "flat", "salt", 4506)
    assert not connects(lab, "visitor", "salt", 4506)
    assert "198.19.0.0/24 via 100.100.0.4" in output(lab, "core", "ip route")


def test_no_route_leads_out(lab):
    """Only the kernel's tables are read. Each default route ends at a router, and no router has one."""
    inside = [*lab.running.lab.networks, *map(ip_network, ("192.0.2.53", "198.19.0.0/24"))]
    routers = {address for name in ("gw", "core", "spare", "edge") for address in addresses_of(lab, name)}
    for name, service in lab.running.lab.services.items():
        if not service.subnets:
            continue
        routes = json.loads(
            lab.running.run_tool(name, ["ip", "-j", "route", "show", "table", "all"], timeout=9).stdout
        )
        assert routes
        for route in (
            route for route in routes if "type" not in route and not route["dst"].startswith("fe80")
        ):
            if route["dev"] == "eth0":
                assert (route["dst"], route["table"]) == ("10.142.0.0/24", "14789"), name
            elif route["dst"] == "default":
                assert route["gateway"] in routers and not service.is_router, name
            else:
                assert any(ip_network(route["dst"]).overlaps(network) for network in inside), (name, route)
    for address in ("198.18.1.1", "2001:db8:1::1"):
        assert "unreachable" in lab.run("edge", ["ip", "route", "get", address]).output
    assert json.loads(docker("network", "inspect", "routed_app_net"))[0]["Internal"]


def addresses_of(lab, name):
    return lab.running.lab.services[name].addresses


def test_the_host_sees_no_address_of_a_subnet(lab):
    (network,) = json.loads(docker("network", "inspect", "routed_app_net"))
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(3)) as bridge:
        bridge.bind((f"br-{network['Id'][:12]}", 3))
        # SOL_PACKET, PACKET_ADD_MEMBERSHIP, PACKET_MR_PROMISC
        index = socket.if_nametoindex(bridge.getsockname()[0])
        bridge.setsockopt(263, 1, index.to_bytes(4, "little") + b"\1\0" + bytes(10))
        assert pings(lab, "desk", "ns") and pings(lab, "flat", "2001:db8:dc::53")
        # The host has this address, and a program may send to it from an address of a subnet.
        lab.run("desk", "ping -c1 -W1 -I 192.168.1.20 10.142.0.1")
        seen = set()
        for _ in range(300):
            packet, (_, kind, *_) = bridge.recvfrom(2000)
            places = {0x0800: (12, 16), 0x0806: (14, 24)}.get(kind, ())
            seen.update(socket.inet_ntoa(packet[at : at + 4]) for at in places)
    assert len(seen) > 5 and all(address.startswith("10.142.0.") for address in seen)
    for tables in (["ip", "route", "show", "table", "all"], ["ip", "neighbour"]):
        listing = subprocess.run(tables, check=True, capture_output=True, text=True).stdout
        assert not any(start in listing for start in ("192.168.1.", "198.18.0.", "198.51.100.", "203.0.113."))


def test_a_partition_cuts_that_pair_alone(lab):
    lab.link("west", cut="dc")
    try:
        assert not connects(lab, "visitor", "salt", 4505) and not pings(lab, "salt", "visitor")
        assert not pings(lab, "salt", str(lab.running.lab.services["visitor"].carrier))
        assert pings(lab, "salt", "box") and connects(lab, "visitor", "ns-e", 53)
    finally:
        lab.link("west", clear=True)
    assert connects(lab, "visitor", "salt", 4505)


def test_the_nearest_anycast_server_answers(lab):
    assert (site(lab, "box"), site(lab, "ns-e"), site(lab, "ns-w")) == (EAST, EAST, WEST)
    west = lab.running.run_tool("visitor", ["dig", "+short", "@192.0.2.53", "at.site.test"], timeout=9)
    assert west.stdout.strip() == WEST


@pytest.mark.parametrize(("begin", "end"), [("pause", "unpause"), ("kill", "start")])
def test_another_takes_over_within_5_seconds(lab, begin, end):
    assert site(lab, "desk") == EAST
    with outage(lab, "ns-e", begin, end):
        # No query is sent meanwhile, since none may be needed to find the fault.
        time.sleep(5)
        assert (site(lab, "desk"), site(lab, "box")) == (WEST, WEST)
    eventually(lambda: site(lab, "desk"), EAST, 15)


def test_a_second_router_takes_over(lab):
    assert "via 100.100.0.2" in output(lab, "gw", "ip route get 198.18.0.53")
    assert "via 198.18.0.1" in output(lab, "ns", "ip route get 100.100.0.1")
    with outage(lab, "core", "kill", "start"):
        eventually(lambda: ask(lab, "desk", "@ns www.shop.test"), "10.0.0.1", 10)
        assert output(lab, "salt", "salt --timeout 30 web test.ping").endswith("True")
    eventually(lambda: "via 198.18.0.1" in output(lab, "ns", "ip route get 100.100.0.1"), seconds=15)


def test_a_hardened_node_gets_packages_and_stays_on_its_subnet(lab):
    output(lab, "box", "DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends nftables")
    output(lab, "box", "sysctl net.ipv4.conf.all.rp_filter=1; ip neighbour flush all")
    assert lab.run("box", "nft -f -", stdin=FIREWALL.encode()).code == 0
    eventually(lambda: pings(lab, "desk", "box") and pings(lab, "ns-e", "box"), seconds=10)
    # Flows differ in their source port on the carrier, so one is not enough.
    tries = lab.run("desk", "for n in $(seq 12); do timeout 1 bash -c ': </dev/tcp/box/81'; done")
    assert tries.stderr.count("connect: Connection refused") == 12
    assert ask(lab, "box", "@ns www.shop.test") == "10.0.0.2"
    output(lab, "box", "nft flush ruleset")


def test_a_test_beside_the_lab_leaves_it_on_its_subnets(lab):
    before = container_id(lab, "web")
    assert run_dnsb("test", lab.path, check=True).stdout.endswith("2 checks passed\n")
    assert container_id(lab, "web") == before
    assert pings(lab, "web", "salt") and connects(lab, "visitor", "salt", 4505)


def test_a_new_service_and_subnet_restart_only_their_router(lab):
    lab.link("flat", delay="1ms")
    edit(lab.path, "#more", "late: {image: client, subnets: [dc, annex]}\n  #more")
    edit(lab.path, "subnets:\n", "subnets:\n  annex: 172.31.0.0/16\n")
    edit(
        lab.path,
        "spare: {image: router, subnets: [dc, transit",
        "spare: {image: router, subnets: [dc, transit, annex",
    )
    changes = lab.update()
    assert (changes.started, changes.recreated) == (["late"], ["spare"])
    assert pings(lab, "desk", "late") and pings(lab, "ns", "late") and pings(lab, "flat", "172.31.0.3")
    assert output(lab, "visitor", "getent hosts late").split()[0] == lab.address("late")
    assert (site(lab, "desk"), site(lab, "late")) == (EAST, EAST)
    assert lab.links() == {"flat": {"delay": "1ms"}}


def test_a_mistake_in_a_routers_config_is_located(lab):
    edit(lab.path, "198.19.0.0/24 prohibit", "198.19.0.0/24 prohibt")
    failed = run_dnsb("up", lab.path)
    assert (
        failed.returncode == 1 and "lab.yml:20:" in failed.stderr and "'edge' rejects this" in failed.stderr
    )
    edit(lab.path, "prohibt", "prohibit")
    edit(lab.path.with_name("edge.nft"), "tcp dport", "tcp dprot")
    failed = run_dnsb("up", lab.path)
    assert failed.returncode == 1 and "edge.nft:6:" in failed.stderr, failed.stderr
    edit(lab.path.with_name("edge.nft"), "tcp dprot", "tcp dport")


@pytest.mark.full
def test_plain_compose_starts_it_with_puppet_too(lab):
    puppet = "{image: puppet, ref: std:server, subnets: dc, puppet: {code: ./code}}"
    edit(lab.path, "#more", f"puppet: {puppet}\n  db: {{image: puppet, ref: std:agent, subnets: office}}")
    manifest = lab.path.parent / "code/manifests/site.pp"
    manifest.parent.mkdir(parents=True)
    manifest.write_text("file { '/etc/motd': content => $facts['networking']['ip'] }\n")
    run_dnsb("down", lab.path, check=True)
    run_dnsb(lab.path, check=True)
    compose(lab.running.project, "up", "--detach", "--wait")
    docker("exec", "routed-db", "sh", "-c", "puppet agent --test; test $? = 2")
    assert docker("exec", "routed-db", "cat", "/etc/motd") == lab.address("db")
    assert docker("exec", "routed-desk", "dig", "+short", "at.site.test") == f"{EAST}\n"
