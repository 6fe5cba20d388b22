"""The steps among the checks, on the example `rollout`: an orchestration, reboots, links and `converge`."""

import json
import shutil
from pathlib import Path
from textwrap import dedent

import pytest

from tests.live.helpers import run_dnsb

EXAMPLE = Path(__file__).parents[2] / "examples/rollout"
BROKEN = """
prepare:
  salt.state: [tgt: "*", sls: half]
after:
  salt.function: [name: test.ping, tgt: db, require: [prepare]]
typo:
  salt.state: [tgt: dbb, sls: database]
command:
  salt.function: [name: cmd.run, tgt: db, arg: ["echo disk full; exit 3"]]
allowed:
  salt.state: [tgt: "*", sls: half, allow_fail: 1]
"""
HALF = """
only-on-db:
  cmd.run: [name: "test $(hostname) = db"]
"""
FRAGILE = """
/run/fragile: file.directory
/etc/systemd/system/fragile.service:
  file.managed:
    - contents: |
        [Service]
        WorkingDirectory=/run/fragile
        ExecStart=sleep 1d
        [Install]
        WantedBy=multi-user.target
fragile:
  service.running: [enable: true]
"""
IN_THE_MIDDLE = """
kernel:
  cmd.run:
    - name: touch /etc/new-kernel /run/old-kernel; systemctl reboot; sleep 60
    - creates: /etc/new-kernel
driver:
  cmd.run: [name: "test ! -e /run/old-kernel && touch /etc/driver", creates: /etc/driver]
"""
STATES = {
    "orch/broken.sls": BROKEN,
    "orch/pretend.sls": "pretend: {salt.state: [tgt: db, sls: pretend]}",
    "orch/empty.sls": "",
    "pretend.sls": "/etc/pretend: {file.managed: [contents: a]}",
    "half.sls": HALF,
    "fragile.sls": FRAGILE,
    "middle.sls": IN_THE_MIDDLE,
    "count.sls": "count: {cmd.run: [name: 'echo {{ pillar.word is sameas true }} >> /root/count']}",
    "later.sls": "later: {cmd.run: [name: 'touch /run/old; systemd-run --on-active=12 --timer-property="
    "AccuracySec=1 systemctl reboot; touch /etc/later', creates: /etc/later]}",
    "always.sls": "always: {cmd.run: [name: 'systemctl reboot; sleep 60']}",
    "off.sls": "halt: {cmd.run: [name: 'systemctl poweroff; sleep 60']}",
}


@pytest.fixture(scope="module")
def rollout(tmp_path_factory):
    """`rollout(*checks)` runs these in place of the example's, on one lab, and returns what `--json` has."""
    folder = tmp_path_factory.mktemp("rollout") / "lab"
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("output"))
    for name, text in STATES.items():
        (folder / "states" / name).write_text(dedent(text).lstrip())
    path = folder / "lab.yml"
    whole = path.read_text().replace("name: rollout", "name: steps").replace("10.83.3.", "10.129.1.")

    def test(*checks):
        path.write_text(f"{whole.partition('checks:')[0]}checks: [{', '.join(checks)}]" if checks else whole)
        done = run_dnsb("test", "lab.yml", "--reuse", "--keep", "--json", cwd=folder)
        report = json.loads(done.stdout)
        assert done.returncode == (not report["ok"]), done.stderr
        return report["checks"]

    test.dnsb = lambda command, *words: run_dnsb(command, "lab.yml", *words, cwd=folder)
    yield test
    test.dnsb("down", "-v")


def verdicts(checks):
    return [check["ok"] for check in checks if "check" not in check]


def test_the_example_passes(rollout):
    checks = rollout()
    assert verdicts(checks) == [True] * 9, checks
    steps = [(case["nodes"], case["file"], case["line"]) for case in checks if "check" in case]
    assert steps == [(["db"], "states/orch/rollout.sls", 1), (["web"], "states/orch/rollout.sls", 6)]


def test_an_orchestration_fails_by_step_and_minion(rollout):
    whole, *cases = rollout("{orchestrate: orch.broken, node: salt}")
    assert not whole["ok"]
    found = {(case["name"].split()[0], *case["nodes"]): case for case in cases}
    assert {key: case["status"] for key, case in found.items()} == {
        ("prepare", "db"): "passed",
        ("prepare", "web"): "failed",
        ("after", "salt"): "failed",
        ("typo", "salt"): "failed",
        ("command", "db"): "failed",
        ("allowed", "db"): "passed",
        ("allowed", "web"): "skipped",
    }
    assert "only-on-db (cmd.run in SLS half) at states/half.sls:1" in found["prepare", "web"]["detail"]
    assert "No minions returned" in found["typo", "salt"]["detail"]
    assert "disk full" in found["command", "db"]["detail"]


def test_an_orchestration_that_is_missing_or_empty_is_no_pass(rollout):
    missing, empty = rollout(
        "{orchestrate: orch.rolout, node: salt}", "{orchestrate: orch.empty, node: salt}"
    )
    assert "No matching sls found for 'orch.rolout'" in missing["detail"]
    assert (missing["ok"], empty["ok"], empty["detail"]) == (
        False,
        False,
        "expected a step that runs, got none",
    )


@pytest.mark.full
def test_an_orchestration_on_a_minion_in_test_mode_is_no_pass(rollout):
    grain = "{{run: salt db grains.setval test {}, node: salt}}".format
    checks = rollout(grain(True), "{orchestrate: orch.pretend, node: salt}", grain(False))
    assert verdicts(checks) == [True, False, True], checks
    assert "nothing was applied" in checks[1]["detail"]


def test_once_applies_its_states_and_pillar_one_time(rollout):
    once = "{converge: db, sls: count, pillar: {word: yes}, once: true}"
    checks = rollout(once, "{run: 'test $(cat /root/count) = True', node: db}", once.replace("true", "false"))
    assert verdicts(checks) == [True, True, False], checks
    assert "expected a second run with 0 changes, got 1" in checks[2]["detail"]


def test_a_unit_that_needs_what_a_reboot_clears_fails_the_reboot_and_a_cut_outlasts_it(rollout):
    checks = rollout(
        "{converge: web, sls: fragile, once: true}",
        "{link: web, cut: db}",
        "{reboot: web}",
        "{run: ping -c 1 -W 1 db, node: web, exit: 1}",
        "{run: systemctl disable fragile, node: web}",
    )
    assert verdicts(checks) == [True, True, False, True, True], checks
    assert "the unit fragile.service did not keep running" in checks[2]["detail"]
    assert rollout.dnsb("exec", "web", "--", "ping", "-c", "1", "-W", "1", "db").returncode == 0


def test_a_run_that_its_reboot_cuts_short_goes_on_after_the_boot(rollout):
    converge, driver = rollout("{converge: web, sls: middle}", "{run: ls /etc/driver, node: web}")
    assert (converge["ok"], converge["rebooted"], driver["ok"]) == (True, ["web"], True), converge


@pytest.mark.full
def test_a_reboot_that_the_code_has_scheduled_is_waited_for(rollout):
    checks = rollout("{converge: web, sls: later}", "{run: test ! -e /run/old, node: web}")
    assert (verdicts(checks), checks[0]["rebooted"]) == ([True, True], ["web"]), checks


@pytest.mark.full
def test_a_node_without_systemd_is_restarted(rollout):
    checks = rollout(
        "{run: touch /dev/shm/a, node: db}", "{reboot: db}", "{run: test ! -e /dev/shm/a, node: db}"
    )
    assert verdicts(checks) == [True] * 3, checks


@pytest.mark.full
@pytest.mark.parametrize(("sls", "said"), [("always", "in each of 3 runs"), ("off", "'web' has powered off")])
def test_code_that_always_reboots_or_powers_off_fails(rollout, sls, said):
    [check] = rollout(f"{{converge: web, sls: '{sls}'}}")
    assert not check["ok"]
    assert said in check["detail"]
