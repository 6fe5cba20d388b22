"""Every DNS server over IPv6 alone, and on a shifted clock. One lab serves both."""

import json
import time
from pathlib import Path

import pytest

from tests.live.dns_matrix import AUTHORITIES, CHECKERS, RECURSORS, assert_checker_accepts, service_name
from tests.live.helpers import edit, eventually, run_dnsb

DAY = 86400
FORWARDERS = (*RECURSORS, "dnsmasq")
# By secondary, its primary. Unbound sends no transfers.
COPIES = {"bind": "pdns", "nsd": "bind", "knot": "nsd", "pdns": "knot", "unbound": "bind"}
FORWARDING = Path("/proc/sys/net/ipv6/conf/all/forwarding")


def six(service):
    return f"${{services.{service}.ip6}}"


def six_lab(name, inet, versions=None):
    """Rules name IPv6 addresses, so that no answer can come by IPv4. The forwarders are three years ahead."""
    top = [f". master {software}.test NS {six(software)}" for software in AUTHORITIES]
    builds = {"root": {"image": "bind", "dnssec": True, "behavior": "\n".join([*top, "lab.test hosts"])}}
    for software in AUTHORITIES:
        rules = [
            f"{software}.test master @ NS ${{ip6}}",
            f"{software}.test master www A 192.0.2.1",
            f"{COPIES[software]}.test secondary {six(COPIES[software])}",
        ]
        builds[software] = {"image": software, "dnssec": True, "clock": "+40d", "behavior": "\n".join(rules)}
    for software in RECURSORS:
        builds[service_name(software, "rec")] = {"image": software, "ref": "std:recursor", "clock": "+40d"}
        stub = f"bind.test stub {six('nsd')}"
        builds[service_name(software, "stub")] = {"image": software, "behavior": stub, "dnssec": False}
    for software in FORWARDERS:
        behavior = f". forward {six('unbound-rec')}"
        builds[service_name(software, "late")] = {"image": software, "behavior": behavior, "clock": "+3y"}
    script = "def answer(query):\n    query.delay(0.2)\n    return query.reply('192.0.2.9')\n"
    builds["script"] = {"image": "scripted", "script": script, "clock": "-2d"}
    builds["pc"] = {"image": "client", "resolver": "bind-rec"}
    builds["guest"] = {"image": "client", "user": "nobody", "cap_add": []}
    images = {software: {"ref": f"{software}:{version}"} for software, version in (versions or {}).items()}
    networks = {"inet": inet, "inet6": "fd00:82:14::/64", "isolated": True}
    return json.dumps({"name": name, **networks, "images": images, "builds": builds}, indent=1)


DEBIAN_13 = {"bind": "9.20", "unbound": "1.26", "nsd": "4.12", "knot": "3.4", "pdns": "4.9"}
DEBIAN_13 |= {"pdns_recursor": "5.2", "knot_resolver": "5.7", "dnsmasq": "2.91"}


@pytest.fixture(scope="module", params=[12, pytest.param(13, marks=pytest.mark.full)])
def lab(request, start_lab):
    before, release = FORWARDING.read_text(), request.param
    lab = start_lab(six_lab(f"six-{release}", f"10.92.{release}.0/24", DEBIAN_13 if release == 13 else None))
    assert FORWARDING.read_text() == before
    return lab


def dig(lab, node, *words):
    return lab.run(node, ["dig", "+short", "+tries=2", *words]).stdout.split()


@pytest.mark.parametrize("recursor", RECURSORS)
def test_a_recursor_listens_and_asks_on_ipv6(lab, recursor):
    via = service_name(recursor, "rec")
    lab.flush(via)
    for software in AUTHORITIES:
        reply = lab.dig(f"www.{software}.test", via=via, ipv6=True, upstream=True, timeout=10)
        assert (reply.values, reply.secure) == (["192.0.2.1"], True)
        assert {one.address for one in reply.upstream if one.to == software} == {
            lab.address(software, ipv6=True)
        }
    for how in ("+notcp", "+tcp"):
        assert dig(lab, "pc", how, f"@{lab.address(via, ipv6=True)}", "www.nsd.test") == ["192.0.2.1"]


@pytest.mark.parametrize("recursor", RECURSORS)
def test_a_stub_rule_leads_to_an_ipv6_address(lab, recursor):
    """The rule names the zone's secondary, while the root's delegation names its primary."""
    reply = lab.dig("www.bind.test", via=service_name(recursor, "stub"), upstream=True, timeout=10)
    assert reply.values == ["192.0.2.1"]
    assert {one.address for one in reply.upstream if one.to != "root"} == {lab.address("nsd", ipv6=True)}


@pytest.mark.parametrize("forwarder", FORWARDERS)
def test_signatures_have_expired_for_a_forwarder_that_is_ahead(lab, forwarder):
    via = service_name(forwarder, "late")
    assert lab.dig("www.bind.test", via=via, timeout=10).rcode == "SERVFAIL"
    assert dig(lab, "pc", "+cd", f"@{lab.address(via, ipv6=True)}", "www.knot.test") == ["192.0.2.1"]


@pytest.mark.parametrize("recursor", RECURSORS)
def test_hosts_have_both_addresses_and_both_reverse_names(lab, recursor):
    server = f"@{lab.address(service_name(recursor, 'rec'))}"
    assert dig(lab, "pc", server, "pc.lab.test", "AAAA") == [lab.address("pc", ipv6=True)]
    for address in (lab.address("pc"), lab.address("pc", ipv6=True)):
        assert dig(lab, "pc", server, "-x", address) == ["pc.lab.test."]


@pytest.mark.parametrize("software", CHECKERS)
def test_each_servers_checker_accepts_its_config(lab, software):
    assert_checker_accepts(lab, software)


def test_an_edit_is_reloaded_and_transferred_over_ipv6(lab):
    edit(lab.path, "www A 192.0.2.1", "www A 192.0.2.1, 192.0.2.2")
    try:
        changes = lab.update()
        assert (sorted(changes.reloaded), changes.recreated) == (sorted(AUTHORITIES), [])
        for secondary, primary in COPIES.items():
            name, both = f"www.{primary}.test", ["192.0.2.1", "192.0.2.2"]
            eventually(lambda: lab.dig(name, via=secondary).values, both)  # noqa: B023
    finally:
        edit(lab.path, ", 192.0.2.2", "")
        lab.update()


def test_only_the_services_time_is_shifted(lab):
    for node, days in {"pc": 0, "root": 0, "knot": 40, "bind-late": 3 * 365}.items():
        assert int(lab.run(node, "date +%s").stdout) == pytest.approx(time.time() + days * DAY, abs=30)


def test_a_program_of_another_user_is_shifted_too(lab):
    said = lab.run("knot", "sh -c 'setpriv --reuid nobody date +%s; ls /dev/shm'").output
    assert int(said) == pytest.approx(time.time() + 40 * DAY, abs=30)


WAITS = """
import ctypes, os, time
libc, deadline = ctypes.CDLL(None), (ctypes.c_long * 4)()
attributes, condition, mutex = (ctypes.create_string_buffer(64) for _ in range(3))

def on_a_timer():
    timer = libc.timerfd_create(clock, 0)
    assert libc.timerfd_settime(timer, 1, deadline, None) == 0
    os.read(timer, 8)

def on_a_condition():
    libc.pthread_condattr_setclock(attributes, clock)
    libc.pthread_cond_init(condition, attributes)
    libc.pthread_cond_timedwait(condition, mutex, ctypes.byref(deadline, 16))

def asleep():
    libc.clock_nanosleep(clock, 1, ctypes.byref(deadline, 16), None)

libc.pthread_mutex_lock(mutex)
for clock in (time.CLOCK_REALTIME, time.CLOCK_MONOTONIC):
    for wait in (on_a_timer, on_a_condition, asleep):
        began = time.monotonic()
        deadline[2:] = divmod(time.clock_gettime_ns(clock) + 200_000_000, 10**9)
        wait()
        print(time.monotonic() - began)
"""


def test_waits_last_as_long_as_ever(lab):
    result = lab.run("script", ["python3", "-c", WAITS], timeout=30)
    assert [float(seconds) > 0.19 for seconds in result.stdout.split()] == [True] * 6, result.output
    assert lab.dig("any.test", via="script", ipv6=True).values == ["192.0.2.9"]


FILE_TIMES = """
echo > /tmp/written; touch /tmp/touched; touch -d @1700000000 /tmp/dated; cp -p /tmp/written /tmp/copied
cd /tmp; files='written touched copied dated'
stat -c %Y $files; find $files -printf '%Ts\\n'; perl -le 'print +(stat)[9] for @ARGV' $files
"""


def test_files_have_the_services_time(lab):
    found = [int(seconds) for seconds in lab.run("knot", FILE_TIMES).output.split()]
    assert found == pytest.approx([*[time.time() + 40 * DAY] * 3, 1700000000] * 3, abs=30)


def test_a_service_that_may_not_add_an_address_gets_one(lab):
    address = lab.address("guest", ipv6=True)
    assert address == f"fd00:82:14:0:{lab.address('guest').replace('.', ':')}"
    assert lab.run("pc", ["ping", "-c1", "-W5", address]).code == 0
    assert lab.run("guest", "hostname; id -un").stdout.split() == ["guest", "nobody"]


def test_there_is_no_ipv6_route_out_and_addresses_outlast_a_restart(lab):
    run_dnsb("restart", lab.path, "pc", "guest", check=True)
    for node in ("pc", "guest"):
        routes = [line.split()[0] for line in lab.run(node, "ip -6 route").stdout.splitlines()]
        assert lab.run(node, "cat /proc/sys/net/ipv6/conf/eth0/accept_ra").stdout == "0\n"
        assert routes == ["fd00:82:14::/64", "fe80::/64"]
        assert lab.run("root", ["ping", "-c1", "-W5", lab.address(node, ipv6=True)]).code == 0
