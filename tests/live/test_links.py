"""Links, from the lab file and from `dnsb link`. An upper bound on a time is always far off."""

import json
import re
import subprocess

import pytest

from dnsb import LabError
from tests.live.helpers import compose, container_id, edit, eventually, run_dnsb

LAB = """
    inet: 10.91.1.0/24
    inet6: fd00:84:1::/64
    isolated: true
    builds:
      pc: {image: client}
      peer: {image: client}
      server: {image: nsd, behavior: a.test master www A 192.0.2.1}
      resolver: {image: unbound, behavior: a.test stub server}
      # Someone else's image, with no tools. It times a connection as its very first act.
      far:
        image: debian:12
        init: true
        stop_grace_period: 1s
        link: {delay: 300ms}
        depends_on: {server: {condition: service_healthy}}
        command: [bash, -c, "TIMEFORMAT=%R; time : >/dev/tcp/${services.server.ip}/53; exec sleep infinity"]
      guest: {image: client, network_mode: "service:peer"}
"""
RULES = "iptables-save; ip6tables-save; ip route show table all; ip neighbour"


@pytest.fixture(scope="module")
def started(start_lab):
    return start_lab(LAB, name="links")


@pytest.fixture
def lab(started):
    yield started
    for node in started.links().keys() - {"far"}:
        started.link(node, clear=True)


def ping(lab, source, target, *options, ipv6=False):
    """The round trips in milliseconds, and all that ping said."""
    said = lab.run(
        source, ["ping", "-U", "-c3", "-i0.2", "-W2", *options, lab.address(target, ipv6=ipv6)]
    ).output
    return [float(ms) for ms in re.findall(r"time=([\d.]+)", said)], said


def helpers():
    listing = ["docker", "ps", "-aq", "--filter", "label=dnsb.helper=links"]
    return subprocess.run(listing, capture_output=True, text=True, check=True).stdout.split()


def leftovers(lab, node):
    beside = ["--pull=never", "--cap-add=NET_ADMIN", f"--network=container:{container_id(lab, node)}"]
    argv = ["docker", "run", "--rm", *beside, lab.running.specs["_net-far"].image, "sh", "-ec", RULES]
    said = subprocess.run(argv, capture_output=True, text=True, check=True)
    return re.findall(r".*(?:dnsb|NFQUEUE|proto 213|PERMANENT).*", said.stdout)


def test_a_declared_link_holds_from_the_first_packet_and_changes_nothing_else(lab):
    assert float(lab.logs("far").split()[0]) >= 0.3
    assert lab.run("far", "hostname").stdout == "far\n"
    assert lab.run("pc", "getent ahostsv4 far").stdout.split()[0] == lab.address("far")
    listed = {one["service"]: one for one in json.loads(run_dnsb("ps", lab.path, "--json").stdout)}
    assert list(listed) == ["far", "guest", "pc", "peer", "resolver", "server"]
    assert (listed["far"]["address"], listed["far"]["link"]) == ("10.91.1.7", {"delay": "300ms"})
    assert listed["pc"]["link"] == {}


@pytest.mark.parametrize("ipv6", [False, True])
def test_a_delay_is_added_once_to_a_round_trip_from_either_end(lab, ipv6):
    assert run_dnsb("link", lab.path, "peer", "--delay", "400ms", check=True).stdout == "peer: delay 400ms\n"
    for ends in (("pc", "peer"), ("peer", "pc")):
        times, said = ping(lab, *ends, ipv6=ipv6)
        assert len(times) == 3 and 400 <= min(times) < 790, said
    assert re.search(r"^peer .* delay 400ms$", run_dnsb("ps", lab.path).stdout, re.M)


def test_loss_and_jitter_add_to_what_is_in_force(lab):
    lab.link("peer", delay="60ms", jitter="50ms")
    lab.link("peer", loss="30%")
    assert lab.links()["peer"] == {"delay": "60ms", "jitter": "50ms", "loss": "30%"}
    times, said = ping(lab, "pc", "peer", "-c400", "-i0.005", "-l10", "-W1")
    assert 220 < len(times) < 340, said
    assert 10 <= min(times) < 50 and max(times) > 80


def test_a_rate_limits_each_direction(lab):
    lab.link("peer", rate="400kbit")
    # 5,000 bytes take 100 ms each way.
    assert min(ping(lab, "pc", "peer", "-s5000", "-i0.3")[0]) >= 200


def test_a_cut_is_silent_both_ways_and_clear_leaves_nothing(lab):
    run_dnsb("link", lab.path, "peer", "--cut", "pc", "--delay", "1ms", check=True)
    for ipv6 in (False, True):
        for ends in (("pc", "peer"), ("peer", "pc")):
            # Long enough for a failed search for the neighbour to be reported.
            said = ping(lab, *ends, "-c1", "-W4" if ipv6 and ends[0] == "pc" else "-W1", ipv6=ipv6)[1]
            assert "1 packets transmitted, 0 received, 100% packet loss" in said and "ping:" not in said
        assert len(ping(lab, "server", "peer", ipv6=ipv6)[0]) == 3
    assert leftovers(lab, "peer")

    assert run_dnsb("link", lab.path, "peer", "--clear", check=True).stdout == "peer: clear\n"

    assert [len(ping(lab, "pc", "peer", ipv6=ipv6)[0]) for ipv6 in (False, True)] == [3, 3]
    assert (helpers(), leftovers(lab, "peer")) == ([], [])


def test_a_trace_shows_the_resolvers_own_link_at_work(lab):
    lab.link("resolver", delay="100ms")
    lab.flush()
    sent = lab.dig("www.a.test", via="resolver", upstream=True).upstream
    assert sent and all(one.took_ms >= 95 for one in sent)

    lab.link("resolver", cut="server", clear=True)
    lab.flush()
    sent = lab.dig("www.a.test", via="resolver", upstream=True, timeout=1).upstream
    assert {(one.to, one.rcode) for one in sent} == {("server", "NO REPLY")}


def test_a_refused_change_changes_nothing(lab):
    for words, message in {
        ("pc", "nobody", "--delay", "1s"): "no service matches 'nobody'",
        ("pc", "--delay", "1s", "--cut", "nobody"): "no service matches 'nobody'",
        ("pc", "--delay", "1s", "--loss", "130%"): "'loss' must be a share of up to 100%",
        ("far", "pc", "--jitter", "100ms"): "the jitter, 100ms, is more than the delay, 0ms",
    }.items():
        done = run_dnsb("link", lab.path, *words)
        assert (done.returncode, message in done.stderr) == (1, True), done.stderr
    with pytest.raises(LabError, match="'guest' has no network of its own"):
        lab.link("guest", delay="1s")
    assert (helpers(), lab.links()) == ([], {"far": {"delay": "300ms"}})


def test_an_edit_of_a_link_restarts_nothing_and_a_restart_goes_back_to_the_lab_file(lab):
    before = container_id(lab, "far")
    edit(lab.path, "delay: 300ms", "delay: 350ms")
    assert lab.update() == ([], [], ["far"], [], [])
    assert container_id(lab, "far") == before and min(ping(lab, "pc", "far")[0]) >= 350

    lab.link("far", clear=True)
    lab.link("pc", loss="100%")
    assert not any(lab.update()) and lab.links() == {"pc": {"loss": "100%"}}
    run_dnsb("restart", lab.path, "far", "pc", check=True)
    assert (helpers(), lab.links()) == ([], {"far": {"delay": "350ms"}})


def test_plain_compose_keeps_a_link_and_leaves_no_helper(lab):
    project = lab.running.project
    compose(project, "restart", "far")
    eventually(lambda: len(lab.logs("far").split()), 3)
    assert float(lab.logs("far").split()[-1]) >= 0.35

    edit(lab.path, "delay: 350ms", "delay: 450ms")
    run_dnsb(lab.path, check=True)
    compose(project, "up", "-d")
    eventually(lambda: len(lab.logs("far").split()), 1)
    assert float(lab.logs("far")) >= 0.45

    lab.link("pc", delay="1ms")
    compose(project, "stop", "-t0", "pc")
    eventually(helpers, [])


def test_a_link_that_leaves_the_lab_file_takes_its_network_helper_along(lab):
    edit(lab.path, "    link: {delay: 450ms}\n", "")
    edit(lab.path, "inet6: fd00:84:1::/64\n", "")
    assert "far" in lab.update().recreated
    assert (lab.links(), lab.address("far")) == ({}, "10.91.1.7")
    assert "_net-far" not in lab.running.containers()


def test_down_takes_the_helpers_along(started):
    started.link("p*", delay="1ms")
    assert len(helpers()) == 2
    run_dnsb("down", started.path, check=True)
    assert helpers() == []
