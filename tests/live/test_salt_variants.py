"""Other versions of Salt, a fleet, and the rarer ways to wire a lab."""

import json
import re

import pytest

from tests.live.helpers import eventually, run_dnsb

STATES = {
    "states/top.sls": "base: {'*': [b]}",
    "states/a.sls": "/tmp/a: {file.managed: [contents: a]}",
    "states/b.sls": "b: {test.nop: [require: [file: /tmp/a]]}",
    "states/x.sls": "x: test.nop",
}


@pytest.mark.full
@pytest.mark.parametrize(("version", "subnet"), [("3006", 21), ("3007.16", 22)])
def test_other_versions_run(start_lab, version, subnet):
    lab = start_lab(
        f"""
        inet: 10.83.{subnet}.0/24
        isolated: true
        images:
          old: {{ref: "salt:{version}"}}
        builds:
          salt: {{image: old, ref: std:master, salt: {{states: ./states, classifier: {{"*": a}}}}}}
          minion: {{image: old, ref: std:minion}}
        checks:
          - {{classes: [b, a], node: minion}}
          - {{order: [/tmp/a, b], node: minion}}
          - {{converge: minion}}
        """,
        STATES,
        f"test-salt-{subnet}",
    )
    assert re.search(rf"\b{re.escape(version)}\b", lab.run("salt", "salt minion test.version").stdout)
    assert len(lab.check()) == 3
    lab.running.down()


@pytest.mark.full
def test_twenty_minions_answer_and_converge(start_lab):
    lab = start_lab(
        """
        inet: 10.83.20.0/24
        isolated: true
        builds:
          salt: {image: salt, ref: std:master, salt: {states: ./states, top: [a]}}
          minion: {image: salt, ref: std:minion, count: 20}
        """,
        {"states/a.sls": STATES["states/a.sls"]},
        "test-salt-fleet",
    )
    replies = json.loads(lab.run("salt", "salt --static --out=json '*' test.ping").stdout)
    assert list(replies.values()) == [True] * 20
    runs = json.loads(run_dnsb("converge", lab.path, "--json", check=True).stdout)
    assert list(runs.values()) == [{"ok": True, "changed": 1, "failed": 0}] * 20
    lab.running.down()


@pytest.fixture(scope="module")
def wired(start_lab):
    return start_lab(
        """
        inet: 10.83.23.0/24
        isolated: true
        domain: lab.test
        builds:
          dns: {image: bind, ref: std:auth, behavior: lab.test hosts}
          salt:
            image: salt
            ref: std:master
            mixins: [std:minion]
            volumes: ["./saltclass:/srv/saltclass:ro"]
            salt:
              states: ./states
              config:
                publish_port: 5505
                ret_port: 5506
                master_tops: {saltclass: {path: /srv/saltclass}, ext_nodes: /usr/local/bin/enc --site x}
            files:
              /usr/local/bin/enc: |
                #!/bin/sh
                echo "classes: [$2]"
          named: {image: salt, ref: std:minion, resolver: dns}
        """,
        STATES
        | {"saltclass/nodes/named.lab.test.yml": "environment: base\nstates: [a]", "saltclass/classes/x": ""},
        "test-salt-wired",
    )


def test_a_master_by_name_on_other_ports_that_is_also_a_minion(wired):
    assert "master: salt.lab.test" in wired.run("named", "cat /etc/salt/minion").stdout.replace('"', "")
    replies = json.loads(wired.run("salt", "salt --static --out=json '*' test.ping").stdout)
    assert replies == {"named.lab.test": True, "salt.lab.test": True}


def test_native_master_tops_modules(wired):
    rows = run_dnsb("salt", "top", wired.path, "named", check=True).stdout.splitlines()[1:]
    assert sorted(map(str.split, rows)) == [
        ["base", "a", "master_tops"],
        ["base", "b", "top.sls"],
        ["base", "x", "master_tops"],
    ]


def test_a_key_deleted_with_salt_key_stays_deleted(wired):
    assert wired.run("salt", "salt-key -y -d named.lab.test").code == 0
    assert wired.run("named", "salt-call test.ping", timeout=60).code != 0
    pending = "salt-key --out=json -l pre"
    eventually(lambda: json.loads(wired.run("salt", pending).stdout).get("minions_pre"), ["named.lab.test"])
