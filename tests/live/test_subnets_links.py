"""Links, cuts, `capture` and `doctor` in a lab with subnets. An upper bound on a time is always far off."""

import json
import re
import signal
import subprocess

import pytest

from dnsb import LabError
from dnsb.targets.compose.engine import kernel
from tests.live.helpers import compose, container_id, edit, eventually, run_dnsb, spawn_dnsb

# desk is behind NAT, two routers from each holder of the anycast address. gw reaches ns-e by r2, or by r3.
LAB = """
    inet: 10.145.0.0/24
    inet6: fd00:145::/64
    subnets: {office: 192.168.1.0/24, core: 100.100.0.0/24, east: 198.51.100.0/24, west: 203.0.113.0/24}
    builds:
      gw: {image: router, subnets: [office, core], nat: office}
      r2: {image: router, subnets: [core, east]}
      r3: {image: router, subnets: [core, west, east]}
      desk: {image: client, subnets: office}
      pc: {image: client, subnets: office}
      ns-e: {image: nsd, subnets: east, anycast: [192.0.2.53, "2001:db8::53"], behavior: a master w TXT e}
      ns-w: {image: nsd, subnets: west, anycast: 192.0.2.54, behavior: a master w TXT w}
    checks:
      - {link: office, cut: east}
      - {reboot: "r[23]"}
      - {run: "! ping -c1 -W1 ns-e", node: desk}
      - {run: "ping -c1 -w9 ns-w", node: desk}
"""
EAST, WEST = ["192.0.2.53", "2001:db8::53"], "192.0.2.54"
ECHOES = "cd /proc/net; awk '/^Icmp6InEchos/ {n += $2} /^Icmp: [0-9]/ {n += $10} END {print n}' snmp snmp6"


@pytest.fixture(scope="module")
def started(start_lab):
    return start_lab(LAB, name="subnet-links")


@pytest.fixture
def lab(started):
    yield started
    started.link("*", clear=True)


def addresses(lab, node):
    return lab.running.lab.services[node].addresses


def reached(lab, source, targets):
    """Those of the addresses that answer a ping."""
    pings = "".join(f"(ping -c1 -W1 {target} >/dev/null 2>&1 && echo {target}) & " for target in targets)
    return set(lab.run(source, pings + "wait").stdout.split())


def assert_open(lab, source, node):
    assert reached(lab, source, addresses(lab, node)) == set(addresses(lab, node))


def assert_cut(lab, source, node):
    """No request even arrives."""
    before = int(lab.run(node, ECHOES).stdout)
    assert not reached(lab, source, addresses(lab, node))
    assert int(lab.run(node, ECHOES).stdout) == before


def round_trips(lab, source, target, *options):
    said = lab.run(source, ["ping", "-U", "-c2", "-i0.2", "-W3", *options, target]).stdout
    return [float(ms) for ms in re.findall(r"time=([\d.]+)", said)]


def test_a_partition_holds_behind_nat_and_for_anycast_and_spares_other_pairs(lab):
    before = int(lab.run("ns-e", ECHOES).stdout)
    eventually(lambda: reached(lab, "desk", addresses(lab, "ns-e")), set(addresses(lab, "ns-e")))
    assert int(lab.run("ns-e", ECHOES).stdout) >= before + 4

    assert (
        run_dnsb("link", lab.path, "office", "--cut", "east", check=True).stdout == "office: cut from east\n"
    )
    assert_cut(lab, "desk", "ns-e")
    assert_open(lab, "desk", "ns-w")
    assert_open(lab, "ns-w", "ns-e")
    # It sends from the very address that hides desk.
    assert_open(lab, "gw", "ns-e")
    assert re.search(r"^office +subnet +cut from east$", run_dnsb("ps", lab.path).stdout, re.M)

    lab.link("office", clear=True)
    assert_open(lab, "desk", "ns-e")
    assert (lab.links(), lab.running.runtime.helpers("link")) == ({}, {})


def test_a_cut_tells_apart_those_behind_one_nat(lab):
    lab.link("ns-e", cut="desk")
    assert lab.links() == {"ns-e": {"cut": ["desk"]}}
    assert_cut(lab, "desk", "ns-e")
    assert_open(lab, "pc", "ns-e")


def test_a_delay_acts_once_for_each_crossing(lab):
    lab.link("ns-w", delay="300ms")
    assert 300 <= min(round_trips(lab, "desk", WEST)) < 590
    lab.link("ns-w", clear=True)
    lab.link("gw", delay="300ms")
    assert 600 <= min(round_trips(lab, "desk", WEST)) < 890


def test_a_second_path_takes_over_from_an_unplugged_router(lab):
    hop = lab.run("desk", ["ping", "-c1", "-t2", lab.address("ns-e")]).stdout
    used = next(
        name for name in ("r2", "r3") if f"({lab.address(name)})" in hop or f" {lab.address(name)} " in hop
    )
    lab.link(used, cut="east")
    assert_open(lab, "desk", "ns-e")
    assert not reached(lab, used, [lab.address("ns-e"), lab.address("ns-e", ipv6=True)])


def captured(lab, tmp_path, node, *options):
    """What a ping from desk to ns-e, and a second of silence, show as."""
    file = tmp_path / "packets.pcap"
    with spawn_dnsb("capture", lab.path, node, "-o", file, *options, stderr=subprocess.PIPE) as process:
        try:
            assert any("capturing on" in line for line in process.stderr)
            lab.run("desk", f"ping -c1 {EAST[0]}; sleep 1.2")
        finally:
            process.send_signal(signal.SIGINT)
    lines = lab.run("gw", ["tcpdump", "-nr", "-"], stdin=file.read_bytes()).stdout.splitlines()
    # The kernel looks for its neighbours when it likes.
    return [
        line
        for line in lines
        if not re.search("ICMP6, (neighbor|router|multicast)|ARP.* 192.168.1.[34]", line)
    ]


def test_a_capture_has_only_the_subnets_own_packets(lab, tmp_path):
    assert len(lines := captured(lab, tmp_path, "ns-e", "--interface", "any", "--filter", "not arp")) == 2, (
        lines
    )
    assert len(lines := captured(lab, tmp_path, "gw")) == 4, lines


def test_doctor_tries_the_kernel(lab, cli, monkeypatch):
    def findings():
        found = json.loads(cli("doctor", lab.path, "--json")[1])["findings"]
        return [(one["status"], one["detail"]) for one in found if one["name"] == "kernel"]

    ((status, detail),) = findings()
    assert status == "ok" and "VXLAN, policy routing, IPv6, IPv6 policy routing, nftables, NAT" in detail

    # The kernel is asked for a kind of interface, and a NAT, that it does not have.
    def execute(engine, key, argv, *rest, real=kernel.execute):
        script = argv[2].replace('"vxlan"', '"absent"').replace('"masq"', '"absent"')
        return real(engine, key, [*argv[:2], script, *argv[3:]], *rest)

    monkeypatch.setattr(kernel, "execute", execute)
    assert findings() == [
        ("error", "the kernel refuses VXLAN: Operation not supported"),
        ("error", "the kernel refuses NAT in nftables: No such file or directory"),
    ]


@pytest.mark.full
def test_a_capture_shows_more_on_request(lab, tmp_path):
    assert len(lines := captured(lab, tmp_path, "ns-e")) == 2, lines
    assert len(lines := captured(lab, tmp_path, "gw", "--interface", "office")) == 2, lines
    everything = "\n".join(captured(lab, tmp_path, "ns-e", "--interface", "any", "--all"))
    assert all(word in everything for word in (".14789", ".1179", "127.0.0.179", "ARP"))
    assert ".14789" in "\n".join(captured(lab, tmp_path, "desk", "--interface", "eth0"))
    refused = run_dnsb("capture", lab.path, "desk", "-o", tmp_path / "none", "--interface", "east")
    assert (refused.returncode, "'desk' is not on the subnet 'east'" in refused.stderr) == (1, True)


@pytest.mark.full
def test_loss_and_rate_act_once_and_leave_routing_alone(lab):
    def sessions():
        return re.findall(r"(\S+) +BGP .* up +(\S+)", lab.run("gw", "birdc show protocols").stdout)

    before = sessions()
    lab.link("gw", loss="30%")
    # Each crosses gw twice: 0.7 * 0.7.
    assert 230 < len(round_trips(lab, "desk", WEST, "-c600", "-i0.005", "-l10", "-W1")) < 360
    lab.link("gw", delay="4s", loss="90%")
    lab.run("gw", "sleep 5")
    assert sessions() == before and len(before) == 2
    lab.link("gw", rate="80kbit", clear=True)
    # 1,000 bytes take 100 ms each way.
    assert 200 <= min(round_trips(lab, "desk", WEST, "-s972", "-i0.5")) < 390


@pytest.mark.full
@pytest.mark.parametrize("router", ["r2", "r3"])
@pytest.mark.parametrize("change", [{"loss": "100%"}, {"cut": ["gw", "ns-e"]}], ids=["dead", "cut"])
def test_routes_have_moved_when_the_change_returns(lab, router, change):
    lab.link(router, **change)
    assert_open(lab, "desk", "ns-e")
    assert not reached(lab, "gw", addresses(lab, router))
    lab.link(router, clear=True)
    assert_open(lab, "desk", "ns-w")


@pytest.mark.full
def test_nothing_passes_a_partition_while_its_router_restarts(lab):
    """gw needs no BGP for this path. It is by IPv6, since a router that starts pings others by IPv4."""
    lab.link("office", cut="core")
    echoes, target = "grep Icmp6InEchos /proc/net/snmp6", lab.address("r2", ipv6=True)
    before = lab.run("r2", echoes).stdout
    lab.run("desk", f"ping -i0.01 -w90 {target} >/dev/null 2>&1 & echo $! >/tmp/ping")
    run_dnsb("restart", lab.path, "gw", check=True)
    eventually(lambda: reached(lab, "desk", [WEST]), {WEST})
    lab.run("desk", "kill $(cat /tmp/ping)")
    assert (lab.run("r2", echoes).stdout, lab.links()) == (before, {"office": {"cut": ["core"]}})


@pytest.mark.full
def test_steps_are_lifted_and_a_test_gives_the_users_links_back(lab):
    lab.check()
    assert lab.links() == {}
    lab.link("pc", cut="west")
    lab.link("r2", cut="east", delay="1ms")
    lab.link("west", cut="east")
    before = lab.links()
    run_dnsb("test", lab.path, check=True)
    assert lab.links() == before and "may leak" not in run_dnsb("ps", lab.path).stderr
    eventually(lambda: reached(lab, "desk", EAST), set(EAST))
    assert_open(lab, "desk", "ns-w")
    assert_cut(lab, "pc", "ns-w")
    assert_cut(lab, "ns-w", "ns-e")
    assert "inet" not in lab.run("r2", "ip address show east scope global").stdout


@pytest.mark.full
def test_up_extends_a_partition_and_mends_it(lab):
    lab.link("office", cut="east")
    lab.link("pc", cut="ns-w")
    before = container_id(lab, "gw")
    edit(lab.path, "  pc:", "  new: {image: client, subnets: office}\n  pc:")
    lab.update()
    assert container_id(lab, "gw") == before
    assert_open(lab, "new", "ns-w")
    assert_cut(lab, "new", "ns-e")

    compose(lab.running.project, "restart", "gw")
    eventually(lambda: "cuts may leak at gw" in run_dnsb("ps", lab.path).stderr, True)
    lab.update()
    eventually(lambda: reached(lab, "desk", [WEST]), {WEST})
    assert_cut(lab, "desk", "ns-e")
    assert_cut(lab, "pc", "ns-w")

    lab.reset("gw", "r2", "r3", "pc")
    assert lab.links() == {"office": {"cut": ["east"]}}
    eventually(lambda: reached(lab, "pc", [WEST]), {WEST})
    assert_cut(lab, "desk", "ns-e")


@pytest.mark.full
def test_a_cut_is_refused_where_a_routers_own_marks_would_spoil_it(lab):
    rules = "add table ip own; add chain ip own c { type filter hook forward priority 0; }"
    assert not lab.run("r2", ["nft", f"{rules}; add rule ip own c meta mark set 7"]).code
    with pytest.raises(LabError, match="(?s)'r2'.*own rules set packet marks"):
        lab.link("office", cut="east")
    assert (lab.links(), lab.running.runtime.helpers("link")) == ({}, {})
    lab.run("r2", "nft delete table ip own")


@pytest.mark.full
def test_a_paused_router_still_enforces_a_cut(lab):
    subprocess.run(["docker", "pause", paused := container_id(lab, "gw")], check=True)
    try:
        lab.link("office", cut="core")
        assert not reached(lab, "desk", [lab.address("r2")])
        lab.link("office", clear=True)
        assert reached(lab, "desk", [lab.address("r2")])
    finally:
        subprocess.run(["docker", "unpause", paused], check=True)
