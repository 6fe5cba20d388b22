"""`dnsb test` on a lab that is up: it judges new containers, and gives the lab's own back as they were."""

import json
import signal
import subprocess

import pytest

from tests.live.helpers import edit, eventually, run_dnsb, spawn_dnsb

LAB = """
inet: 10.85.1.0/24
inet6: fd00:85:1::/64
isolated: true
builds:
  salt: {image: salt, ref: std:master, salt: {states: ./states, top: [late]}}
  web: {image: salt, ref: std:minion, systemd: true, extra_hosts: ["pc:192.0.2.7"], volumes: ["data:/data"]}
  pc: {image: client}
checks:
  - {converge: web}
  - {run: "ls /data /root/mine; test ! -e /data/mine && touch /data/tested", node: web}
  - {run: "test ! -e /tmp/seen && touch /tmp/seen && sleep ${vars.pause}", node: pc}
vars: {pause: 0}
"""
LATE = """
/etc/first: {file.managed: [contents: one]}
{% if salt['file.file_exists']('/etc/first') %}
/etc/second: {file.managed: [contents: two]}
{% endif %}
"""
SHOP = """
/etc/systemd/system/shop.service:
  file.managed:
    - contents: |
        [Unit]
        StartLimitIntervalSec=0
        [Service]
        ExecStart=/bin/sh -c 'sleep 2; echo no database; exit 1'
        Restart=always
        RestartSec=0
shop: service.running
"""
FORKS = """
/etc/systemd/system/forks.service:
  file.managed: [contents: "[Service]\\nExecStart=/bin/sh -c 'sleep 900 &'"]
systemctl start forks: cmd.run
"""
SLOW = """
/etc/systemd/system/slow.service:
  file.managed: [contents: "[Service]\\nExecStart=/bin/sh -c 'sleep 9; exit 1'\\nRestart=always"]
systemctl start slow && sleep 10: cmd.run
"""
USER = """
jo: {user.present: [uid: 1500]}
/etc/systemd/user/feed.service:
  file.managed: [contents: "[Service]\\nExecStart=/bin/sh -c 'sleep 2; echo no token; exit 1'"]
loginctl enable-linger jo && systemctl start user@1500 && su - jo -c 'systemctl --user start feed': cmd.run
# As on a busy machine, the journal reads the last line only once its writer has ended.
pkill -STOP systemd-journal; (sleep 4; pkill -CONT systemd-journal) >/dev/null 2>&1 &: cmd.run
"""
SETTINGS = """
/etc/salt/minion.d/site.conf:
  file.managed: [contents: "grains: {role: web"]
"""
LOOK = """
ip -o address show scope global | cut -d ' ' -f 2-8; ip route; ip -6 route; cat /etc/hosts
ls /data /tmp/mine /root/mine; pgrep -f 'sleep 9999$'
"""


@pytest.fixture(scope="module")
def lab(start_lab):
    states = {"late": LATE, "shop": SHOP, "forks": FORKS, "slow": SLOW, "user": USER, "settings": SETTINGS}
    lab = start_lab(LAB, {f"states/{name}.sls": text for name, text in states.items()}, "fresh-nodes")
    made = lab.run(
        "web",
        "touch /data/mine /tmp/mine /root/mine && ip address add 192.0.2.9/24 dev eth0"
        " && ip route add 198.51.100.0/24 via 192.0.2.1 && systemd-run sleep 9999",
    )
    assert made.code == 0, made.output
    lab.link("pc", cut="salt")
    return lab


def verdicts(lab, *flags):
    done = run_dnsb("test", lab.path, "--json", *flags)
    return [check["ok"] for check in json.loads(done.stdout)["checks"]]


def state(lab):
    containers = {name: (each.id, each.name, each.address) for name, each in lab.running.instances().items()}
    return containers, lab.run("web", LOOK).stdout, lab.links()


def assert_as_before(lab, before):
    assert state(lab) == before
    assert json.loads(run_dnsb("up", lab.path, "--json", check=True).stdout)["reasons"] == {}
    assert lab.run("salt", "salt --timeout 20 web test.ping").stdout.split() == ["web:", "True"]
    left = ["docker", "volume", "ls", "--quiet", "--filter=name=fresh-nodes-dnsb-test"]
    assert subprocess.run(left, capture_output=True, text=True, check=True).stdout == ""


def test_the_verdict_is_that_of_fresh_nodes_and_the_used_ones_lose_nothing(lab):
    assert verdicts(lab, "--reuse") == [False, False, True]
    assert verdicts(lab, "--reuse") == [True, False, False]
    before = state(lab)
    assert "192.0.2.9/24" in before[1]
    assert verdicts(lab) == [False, True, True]
    assert_as_before(lab, before)


@pytest.mark.parametrize("ending", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.full)])
def test_they_come_back_after_a_test_that_was_cut_short(lab, tmp_path, ending):
    before, events = state(lab), tmp_path / "events"
    edit(lab.path, "pause: 0", "pause: 25")
    test = spawn_dnsb("test", lab.path, "--events", events)
    eventually(lambda: events.exists() and '"ready"' in events.read_text(), seconds=180)
    test.send_signal(ending)
    test.wait(60)
    edit(lab.path, "pause: 25", "pause: 0")
    if ending == signal.SIGKILL:
        run_dnsb("up", lab.path, check=True)
        lab.link("pc", cut="salt")
    assert_as_before(lab, before)


@pytest.mark.parametrize(
    ("sls", "said"),
    [
        ("forks", ["the unit forks.service did not keep running"]),
        ("user", ["the unit feed.service of the user jo did not keep running", "no token"]),
        pytest.param("slow", ["the unit slow.service keeps restarting"], marks=pytest.mark.full),
        ("shop", ["the unit shop.service keeps restarting", "no database"]),
        ("settings", ["/etc/salt/minion.d/site.conf on 'web': Salt cannot read these settings"]),
    ],
)
def test_what_a_run_leaves_broken_fails_it(lab, sls, said):
    # What the journal ends with must not matter.
    lab.run("web", "logger before the run")
    done = run_dnsb("converge", lab.path, "--sls", sls)
    assert (done.returncode, [part for part in said if part not in done.stdout]) == (1, []), done.stdout


def test_with_keep_the_tested_nodes_take_their_place(lab):
    result = json.loads(run_dnsb("test", lab.path, "--json", "--keep").stdout)
    # A volume that the lab names is the user's. It stays, so its node does not count as fresh.
    assert ([check["ok"] for check in result["checks"]], result["used"]) == ([False, False, True], ["web"])
    eventually(lambda: lab.running.runtime.helpers("link"), {})
    assert lab.run("web", "ls /etc/second /root/mine").stdout == "/etc/second\n"
