"""Real masters and minions: keys, the classifier, convergence and the checks."""

import json
import shutil
from pathlib import Path

import pytest

from dnsb.testing import LiveLab
from dnsb.workflow import Workflow
from tests.live.helpers import compose, container_id, edit, eventually, run_dnsb

NGINX = Path(__file__).parents[2] / "examples/salt/states/base/nginx"
LAB = """
name: test-salt
inet: 10.83.10.0/24
isolated: true
images:
  salt-nginx: {ref: salt, util: [nginx]}
builds:
  salt:
    image: salt
    ref: std:master
    salt:
      states: {base: ./base, dev: ./dev}
      pillar: ./pillar
      classifier: ./classify
  second:
    image: salt
    ref: std:master
    salt:
      states: ./base
      tops_first: true
      classifier: {"other-[0-9]": [c, a], "*": [never]}
  one: {image: salt, ref: std:minion, salt: {master: salt, grains: {role: plain}}}
  web: {image: salt-nginx, ref: std:minion, salt: {master: salt}}
  other: {image: salt, ref: std:minion, salt: {master: second, id: other-1}}
  solo: {image: salt, ref: std:masterless, salt: {states: ./base, classifier: ./classify}}
"""
GOOD = "#!/bin/sh\n[ $1 = web ] && echo 'classes: []' || echo 'classes: [c, a]'\n"
FILES = {
    "classify": GOOD,
    "base/top.sls": "base: {'not web': [{match: compound}, b, a], web: [nginx]}",
    **{f"base/{name}.sls": f"{name}: test.nop" for name in "abc"},
    "base/hello.sls": """
        /tmp/hello:
          file.managed:
            - contents: {{ pillar.site }} {{ grains.id }} {{ grains.get('role') }}
    """,
    "dev/d.sls": "d: test.nop",
    "pillar/top.sls": "base: {'*': [site]}",
    "pillar/site.sls": "site: the shop",
}


@pytest.fixture(scope="module")
def lab(place_lab):
    """Started by plain Compose."""
    path = place_lab(LAB, FILES)
    shutil.copytree(NGINX, path.parent / "base/nginx")
    workflow = Workflow(path)
    lab = LiveLab(path, workflow, workflow.open())
    compose(lab.running.project, "up", "-d", "--pull", "never")
    eventually(lambda: answering(lab), {"one", "web"}, 120)
    return lab


@pytest.fixture
def write(lab):
    """Changes a file of the lab for one test."""
    before = {}

    def write(name, text):
        path = lab.path.parent / name
        before.setdefault(path, path.read_text())
        path.write_text(text)

    yield write
    for path, text in before.items():
        path.write_text(text)


def salt(lab, *args, master="salt"):
    result = lab.run(master, ["salt", "--static", "--out=json", *args])
    return json.loads(result.stdout) if result.stdout.startswith("{") else {}


def answering(lab, master="salt"):
    return {
        name for name, answer in salt(lab, "-t2", "*", "test.ping", master=master).items() if answer is True
    }


def dnsb_json(*args):
    return json.loads(run_dnsb(*args, "--json", check=True).stdout)


def containers(lab):
    """Each container's id and start time, which a restart would change."""
    stamp = "cut -d' ' -f22 /proc/1/stat"
    return {name: (container_id(lab, name), lab.run(name, stamp).stdout) for name in lab.running.lab.services}


def test_minions_answer_and_apply_states_before_and_after_recreation(lab):
    def apply():
        results = salt(lab, "*", "state.apply", "hello")
        assert {name: [s["result"] for s in run.values()] for name, run in results.items()} == {
            "one": [True],
            "web": [True],
        }
        assert lab.run("one", "cat /tmp/hello").stdout == "the shop one plain\n"

    apply()
    compose(lab.running.project, "up", "-d", "--force-recreate", "--pull", "never")
    assert lab.run("one", "cat /tmp/hello").code == 1
    eventually(lambda: answering(lab), {"one", "web"}, 120)
    apply()
    eventually(lambda: answering(lab, "second"), {"other-1"})


def test_top_merges_the_classifier_after_top_sls_and_marks_each_source(lab):
    rows = [line.split(None, 2) for line in run_dnsb("salt", "top", lab.path, "one").stdout.splitlines()]
    assert rows[1:] == [
        ["base", "b", "top.sls"],
        ["base", "a", "top.sls, classifier"],
        ["base", "c", "classifier"],
    ]


def test_tops_first_on_a_master_reaches_its_minions(lab):
    assert dnsb_json("salt", "top", lab.path, "other-1") == {"base": ["c", "a", "b"]}


def test_masterless_classifier(lab):
    assert dnsb_json("salt", "top", lab.path, "solo") == {"base": ["b", "a", "c"]}


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("#!/bin/sh\necho 'classes: {c: {port: 1}, a: }'", {"base": ["b", "a", "c"]}),
        ("#!/bin/sh\necho 'parameters: {x: 1}'", {"base": ["b", "a"]}),
        (
            "#!/usr/bin/env python3\nimport yaml\nprint(yaml.dump({'classes': ['d'], 'environment': 'dev'}))",
            {"base": ["b", "a"], "dev": ["d"]},
        ),
    ],
    ids=["mapping", "no classes", "environment, in Python"],
)
def test_classifier_answers(lab, write, program, expected):
    write("classify", program)
    assert dnsb_json("salt", "top", lab.path, "one") == expected


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ("echo no database >&2; exit 3", ["exited with status 3", "no database"]),
        ("true", ["printed nothing"]),
        ("echo 'classes: [a'", ["printed bad YAML", "classes: [a"]),
    ],
    ids=["crash", "no output", "bad YAML"],
)
def test_a_broken_classifier_fails_visibly(lab, write, body, shown):
    write("classify", f"#!/bin/sh\n{body}\n")
    write("lab.yml", f"{LAB}checks: [{{classes: [b, a], node: one}}]")
    for command in (["salt", "top", lab.path, "one"], ["converge", lab.path, "solo"], ["test", lab.path]):
        done = run_dnsb(*command)
        assert done.returncode == 1
        assert all(text in done.stdout + done.stderr for text in shown), done


def test_nginx_converges_and_an_edited_template_is_live_with_no_restart(lab, write):
    def converge(*flags):
        return dnsb_json("converge", lab.path, "w*", *flags)["web"]

    assert converge("--dry-run") == {"ok": True, "changed": 2, "failed": 0}
    assert lab.run("web", "curl -s localhost").code == 7
    assert converge() == {"ok": True, "changed": 2, "failed": 0}
    assert converge() == {"ok": True, "changed": 0, "failed": 0}
    assert lab.run("web", "curl -s localhost").stdout == "Welcome to the shop, from web\n"
    before = containers(lab)
    edit(lab.path.parent / "base/nginx/site.conf.jinja", "Welcome to", "Goodbye to")
    assert converge() == {"ok": True, "changed": 2, "failed": 0}
    assert lab.run("web", "curl -s localhost").stdout == "Goodbye to the shop, from web\n"
    assert containers(lab) == before


def test_each_check_fails_with_expected_beside_actual(lab, write):
    write("base/c.sls", "c: test.succeed_with_changes")
    write(
        "lab.yml",
        f"""{LAB}checks:
          - {{classes: [a, b, c], node: one}}
          - {{order: [c, b], node: one}}
          - {{converge: solo}}
        """,
    )
    done = run_dnsb("test", lab.path, "--json")
    assert done.returncode == 1
    assert [(check["ok"], check["detail"]) for check in json.loads(done.stdout)["checks"]] == [
        (False, "one: expected [a, b, c], got [b, a, c] in base"),
        (False, "one: expected [c, b], got [b, c]"),
        (
            False,
            "solo: expected a second run with 0 changes, got 1\n"
            f"changed: c (test.succeed_with_changes in SLS c) at {lab.path.parent}/base/c.sls:1\n"
            "  Success!\n"
            "hint: code that needs two runs is a fault to fix; "
            """for what must change in every run, give the check 'ignore: ["c"]'""",
        ),
    ]


def test_a_failed_state_fails_converge(lab, write):
    write("base/c.sls", "c: {cmd.run: [name: 'echo disk full >&2; false']}")
    done = run_dnsb("converge", lab.path, "solo", "--json")
    assert (done.returncode, json.loads(done.stdout)) == (
        1,
        {"solo": {"ok": False, "changed": 0, "failed": 1}},
    )
    assert "failed: c (cmd.run in SLS c)" in done.stderr
    assert "  disk full" in done.stderr


def test_a_minion_that_is_cut_from_its_master_is_silent_until_the_cut_is_lifted(lab):
    lab.link("one", cut="salt")
    try:
        assert lab.run("salt", "salt --async one cmd.run 'touch /tmp/reached'").code == 0
        assert lab.run("one", "sleep 2; test -e /tmp/reached").code == 1
    finally:
        lab.link("one", clear=True)
    eventually(lambda: lab.run("one", "test -e /tmp/reached").code, 0)


def test_a_minion_comes_and_goes_and_no_other_container_notices(lab, write):
    def keys():
        return lab.run("salt", "cd /etc/salt/pki/master/minions && sha256sum *").stdout.splitlines()

    before, accepted = containers(lab), keys()
    write("lab.yml", LAB + "  added: {image: salt, ref: std:minion, salt: {master: salt}}\n")
    lab.update()
    assert answering(lab) == {"added", "one", "web"}
    assert keys()[1:] == accepted
    write("lab.yml", LAB)
    lab.update()
    eventually(keys, accepted)
    assert containers(lab) == before
