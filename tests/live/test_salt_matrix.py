"""A lab's variants, several at once, and an upgrade from a commit."""

import json
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from tests.live.helpers import edit, eventually, run_dnsb, spawn_dnsb
from tests.repositories import Origin

MATRIX = """
inet: 10.129.2.0/24
isolated: true
matrix:
  - {name: plain, port: 80, pillar: {port: 80}}
  - {name: typo, port: 81, pillar: {prot: 81}}
  - {name: dead, port: 82, pillar: {}, command: "false"}
vars: {command: null, pause: 3}
builds:
  web:
    image: salt
    ref: std:masterless
    salt: {states: ./states, top: [app], pillar_data: "${vars.pillar}"}
  pc: {image: client, command: "${vars.command}"}
checks:
  - {converge: web}
  - {run: "cat /etc/app.conf; sleep ${vars.pause}", node: web, contains: "port ${vars.port}"}
"""
APP = "/etc/app.conf: {file.managed: [contents: 'port {{ pillar.get('port', 80) }}']}\n"
UPGRADE = """
name: upgrading
inet: 10.129.3.0/24
isolated: true
builds:
  web: {image: salt, ref: std:masterless, salt: {states: ./states, top: [app], pillar_data: {port: 80}}}
checks:
  - {converge: web}
  - {run: "test ! -e /etc/app.conf", node: web}
"""
MOVED = APP.replace("/etc/app.conf", "/etc/app.cfg")


def containers(name):
    listed = subprocess.run(
        ["docker", "ps", "-aq", f"--filter=name=^{name}"], capture_output=True, check=True
    )
    return listed.stdout.split()


@pytest.fixture(scope="module")
def matrix(place_lab):
    return place_lab(MATRIX, {"states/app.sls": APP}, "variants")


def test_variants_run_side_by_side_and_each_gets_its_verdict(matrix):
    folder = matrix.parent
    done = run_dnsb("test", "lab.yml", "--jobs=2", "--junit=r.xml", "--events=events", cwd=folder)
    assert done.returncode == 1
    table = [line.split("  ") for line in done.stdout.rpartition("VARIANT")[2].splitlines()[1:4]]
    assert [[cell.strip() for cell in row if cell][:2] for row in table] == [
        ["plain", "passed"],
        ["typo", "failed"],
        ["dead", "not run"],
    ], done.stdout + done.stderr
    suites = ElementTree.parse(folder / "r.xml").getroot()
    assert [(s.get("name"), s.get("failures")) for s in suites] == [
        ("plain", "0"),
        ("typo", "1"),
        ("dead", "1"),
    ]
    events = [json.loads(line) for line in (folder / "events").read_text().splitlines()]
    order = [(event["type"], event.get("variant")) for event in events]
    assert order.index(("ready", "typo")) < order.index(("summary", "plain"))
    assert containers("variants") == []


def test_ctrl_c_clears_every_variant_away(matrix):
    test = spawn_dnsb("test", matrix, "--jobs=2", "--variant=[pt]*", stdout=subprocess.PIPE)
    eventually(lambda: len(containers("variants")), 4)
    test.send_signal(signal.SIGINT)
    test.communicate(timeout=90)
    assert (test.returncode, containers("variants")) == (130, [])


@pytest.mark.full
def test_variants_can_stay_up_together_and_each_command_chooses_one(matrix):
    run_dnsb("test", matrix, "--keep", "--variant=[pt]*")
    assert run_dnsb("exec", matrix, "--variant=typo", "pc", "--", "true").returncode == 0
    assert "other variants are still up: typo" in run_dnsb("down", matrix, check=True).stderr
    assert len(containers("variants")) == 2
    run_dnsb("down", matrix, "--variant=*", check=True)
    assert containers("variants") == []


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """At `old` the code writes app.conf, and at `broken` it fails. In the working tree it writes app.cfg."""
    origin = Origin(tmp_path_factory.mktemp("upgrade") / "code")
    origin.commit({"lab.yml": UPGRADE, "states/app.sls": "'false': cmd.run\n"})
    origin.git("tag", "broken")
    origin.commit({"states/app.sls": APP})
    origin.git("tag", "old")
    yield origin.folder
    run_dnsb("down", origin.folder / "lab.yml", "-v")


def upgrade(folder, ref, *more, code=MOVED):
    (folder / "states/app.sls").write_text(code)
    done = run_dnsb("test", "lab.yml", f"--upgrade-from={ref}", "--json", *more, cwd=folder)
    return [(check["name"], check["ok"], check["detail"]) for check in json.loads(done.stdout)["checks"]]


def test_an_upgrade_finds_what_the_old_code_left_behind(repository):
    assert [check[:2] for check in upgrade(repository, "old")] == [
        ("at old: converge web", True),
        ("in the working tree: converge web", True),
        ("in the working tree: run test ! -e /etc/app.conf on web", False),
    ]
    assert containers("upgrading") == []


def test_a_sound_upgrade_passes_and_leaves_a_lab_that_is_up_alone(repository):
    run_dnsb("up", "lab.yml", cwd=repository, check=True)
    before = containers("upgrading")
    edit(repository / "lab.yml", "port: 80", "port: 81")
    checks = upgrade(repository, "old", code=f"{MOVED}/etc/app.conf: file.absent\n")
    assert [ok for _, ok, _ in checks] == [True] * 3, checks
    assert containers("upgrading") == before
    assert run_dnsb("exec", "lab.yml", "web", "--", "ls", "/etc/app.cfg", cwd=repository).returncode


def test_a_failure_of_the_old_code_is_named_as_that(repository):
    [(name, ok, detail)] = upgrade(repository, "broken")
    assert (name, ok) == ("at broken: converge web", False)
    assert "at broken:states/app.sls:1" in detail
    assert detail.endswith("so the working tree was not tested")


@pytest.mark.full
def test_the_upgraded_nodes_can_be_kept(repository):
    upgrade(repository, "old", "--keep")
    run_dnsb(
        "exec", "lab.yml", "web", "--", "ls", "/etc/app.conf", "/etc/app.cfg", cwd=repository, check=True
    )


@pytest.mark.full
def test_a_node_that_loses_its_disk_on_the_way_is_no_pass(repository):
    edit(repository / "lab.yml", "std:masterless,", "std:masterless, environment: {A: b},")
    *_, (name, ok, detail) = upgrade(repository, "old")
    assert (name, ok) == ("the lab runs", False)
    assert "'web' cannot be upgraded from old" in detail
