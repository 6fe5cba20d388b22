"""Listed nodes under `watch` and `test`."""

import json
import signal

import pytest

from tests.live.helpers import edit, eventually, run_dnsb, spawn_dnsb

LAB = """
inet: 10.133.2.0/24
isolated: true
builds:
  node:
    image: salt
    ref: std:masterless
    salt: {states: ./states, platforms: [debian-12, rocky-9], nodes: {web1: {}}}
checks:
  - {compile: "*"}
"""
STATES = {
    "states/top.sls": "base: {'web*': [web], 'os_family:RedHat': [match: grain, rpm]}",
    "states/web.sls": "web: test.nop",
    "states/rpm.sls": "rpm: {test.nop: [require: [test: web]]}",
    "states/by_hand.sls": "by-hand: test.nop",
    "states/old.sls": "old: test.nop",
}


@pytest.fixture
def lab(place_lab):
    return place_lab(LAB, STATES, "compile-checks")


def test_a_save_gives_a_new_table_and_nothing_is_started(lab, tmp_path):
    log = tmp_path / "watch.log"
    with log.open("w") as stream:
        watch = spawn_dnsb("watch", lab, stdout=stream, stderr=stream)
    try:
        eventually(lambda: "watching for changes" in log.read_text())
        edit(lab.parent / "states/rpm.sls", "test: web", "test: gone")
        eventually(lambda: log.read_text().count("watching for changes"), 2)
        watch.send_signal(signal.SIGINT)
        assert watch.wait(20) == 0
    finally:
        watch.kill()
        watch.wait()
    rows = [line.split()[1:] for line in log.read_text().splitlines() if line.startswith("      web1 ")]
    assert rows == [["ok", "(1)", "ok", "(2)"], ["ok", "(1)", "FAIL"]]
    assert "states/rpm.sls:1" in log.read_text()
    assert json.loads(run_dnsb("ps", lab, "--json", check=True).stdout) == []


def test_coverage_counts_listed_nodes_and_what_a_converge_applies(lab):
    more = '  - {converge: node, sls: by_hand}\n  - {classes: [web, rpm], node: "web1@rocky-9"}\n'
    lab.write_text(lab.read_text() + more)
    report = json.loads(run_dnsb("test", lab, "--coverage", "--json", check=True).stdout)
    assert [item["name"] for item in report["unreached"]] == ["old"]
