"""Each rule of state ordering: `dnsb salt order` against a real run, on the states of the tour."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.live.helpers import run_dnsb

TOUR = Path(__file__).parents[2] / "examples/salt-order/states"
LAB = """
name: test-order-{series}
inet: 10.83.{subnet}.0/24
isolated: true
images:
  tested: {{ref: "salt:{series}", util: [nginx]}}
builds:
  salt: {{image: tested, ref: std:master, salt: {{states: ./states, config: {{}}}}}}
  tour: {{image: tested, ref: std:minion}}
"""
BROKEN = {
    "states/bad/jinja.sls": "a: test.nop\nb: {{ nowhere.near }}\n",
    "states/bad/yaml.sls": "a:\n  test.nop:\n   - x: [\n",
    "states/bad/missing.sls": "lonely: {test.nop: [require: [test: ghost]]}",
    "states/bad/cycle.sls": "hen: {test.nop: [require: [test: egg]]}\n"
    "egg: {test.nop: [require: [test: hen]]}",
    "states/fails.sls": "z-fine: test.nop\na-breaks: test.fail_without_changes\nnever: test.nop\nc: test.nop",
}


@pytest.fixture(scope="module", params=["3008", pytest.param("3007", marks=pytest.mark.full)])
def series(request):
    return request.param


@pytest.fixture(scope="module")
def lab(series, place_lab, dnsb_lab):
    path = place_lab(LAB.format(series=series, subnet=int(series) - 2990), BROKEN)
    shutil.copytree(TOUR, path.parent / "states", dirs_exist_ok=True)
    return dnsb_lab(path)


def order(lab, *sls, reached=None):
    """The steps that dnsb foretells, once a real run by the master has confirmed the first `reached`."""
    steps = json.loads(run_dnsb("salt", "order", lab.path, "tour", *sls, "--json", check=True).stdout)
    real = lab.run("salt", ["salt", "tour", "-t30", "--static", "--out=json", "state.apply", *sls])
    results = json.loads(real.stdout)["tour"]
    ran = [tag.split("_|-") for tag in sorted(results, key=lambda tag: results[tag]["__run_num__"])]
    assert [[step[key] for key in ("state", "id", "name", "fun")] for step in steps[:reached]] == ran
    return steps


def ids(steps):
    return " ".join(step["id"] for step in steps)


@pytest.fixture(scope="module")
def highstate(lab):
    """The whole tour in one run. Returns the steps of some SLS."""
    steps = order(lab)
    return lambda *sls: [step for step in steps if step["sls"] in sls]


def reasons(steps):
    return {step["id"]: step["reason"] for step in steps}


def test_the_dry_run_changes_nothing_and_can_be_drawn(lab, tmp_path):
    run_dnsb("salt", "order", lab.path, "tour", "web,prereq", "--graph", tmp_path / "g.dot", check=True)
    assert lab.run("tour", "ls /etc/app-version /etc/nginx/conf.d/tour.conf; pgrep nginx").stdout == ""
    assert '"2. web-conf" -> "3. web" [label="watch"]' in (tmp_path / "g.dot").read_text()


def test_high_and_low_data(lab):
    high = json.loads(run_dnsb("salt", "highstate", lab.path, "tour", "web", "--json").stdout)
    assert high["web"]["pkg"] == [{"name": "nginx"}, "installed", {"order": 10000}]
    low = json.loads(run_dnsb("salt", "lowstate", lab.path, "tour", "web", "--json").stdout)
    assert {chunk["state"]: chunk["order"] for chunk in low} == {
        "pkg": 10000,
        "service": 10001,
        "file": 10002,
    }


def test_definition_order(highstate):
    assert ids(highstate("definition")) == "zebra apple mango"
    assert set(reasons(highstate("definition")).values()) == {"definition: in the order written"}


def test_includes(highstate):
    steps = highstate("foo", "bar", "baz", "quo", "qux")
    assert ids(steps) == "quo bar qux baz foo"
    assert steps[0]["reason"] == "include: quo is included by bar, which is included by foo"


def test_order_flags(highstate):
    assert list(reasons(highstate("flags")).items()) == [
        ("at-first", "order: first"),
        ("at-1", "order: 1"),
        ("unflagged", "definition: in the order written"),
        ("at-20000", "order: 20000"),
        ("at-minus-2", "order: -2"),
        ("at-minus-1", "order: -1"),
        ("at-last", "order: last"),
    ]


def test_ties(highstate):
    assert ids(highstate("ties")) == "tie-d tie-c tie-b tie-a"
    assert all(step["reason"].startswith("tie: shares order 5") for step in highstate("ties"))


def test_watch(highstate):
    assert [step["state"] for step in highstate("web")] == ["pkg", "file", "service"]
    assert highstate("web")[1]["reason"] == "watch: pulled forward to run before service:web"


def test_require_and_the_in_forms(highstate, series):
    steps = highstate("requisites")
    found = reasons(steps)
    assert found["schema"] == "require: pulled forward to run before app"
    assert found["storage"] == "require: pulled forward to run before schema"
    assert found["settings"] == "watch_in: pulled forward to run before app"
    assert found["account"] == "require_in: pulled forward to run before app"
    assert (
        ids(steps)
        == {
            "3008": "settings account bystander storage schema app",
            "3007": "storage schema account settings app bystander",
        }[series]
    )


def test_prereq(highstate):
    steps = highstate("prereq")
    assert steps[-1]["id"] == "upgrade"
    assert reasons(steps[:-1]) == {
        "drain": "prereq: pulled forward to run before upgrade",
        "back-up": "prereq_in: pulled forward to run before upgrade",
    }


def test_a_list_of_requisites_and_failhard_on_a_state(lab, series):
    listed = {"3008": "early late", "3007": "late early"}[series]
    steps = order(lab, "listed,failhard", reached=5)
    assert ids(steps) == f"{listed} needs-both before breaks never"
    assert reasons(steps)["breaks"].endswith("; failhard: a failure ends the run")


def test_errors_name_the_sls(lab):
    expected = {
        "bad.jinja": ["'base:bad.jinja'", "'nowhere' is undefined", "states/bad/jinja.sls"],
        "bad.yaml": ["'base:bad.yaml'", "states/bad/yaml.sls"],
        "bad.missing": ["bad.missing", "lonely", "ghost"],
        "bad.cycle": ["form a cycle", "SLS bad.cycle", "hen", "egg"],
        "bad.absent": ["No matching sls found for 'bad.absent'"],
    }
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda sls: run_dnsb("salt", "order", lab.path, "tour", sls), expected)
    for done, words in zip(results, expected.values(), strict=True):
        assert (done.returncode, done.stdout) == (1, "")
        assert all(word in done.stderr for word in words) and "Traceback" not in done.stderr, done.stderr


def test_a_run_says_that_requisites_form_a_cycle(lab):
    done = run_dnsb("converge", lab.path, "tour", "--sls", "bad.cycle")
    assert done.returncode == 1
    assert re.search("form a cycle|that is a cycle", done.stdout + done.stderr)


def test_state_auto_order_and_failhard_on_the_master(lab):
    lab.path.write_text(
        lab.path.read_text().replace("config: {}", "config: {state_auto_order: no, failhard: yes}")
    )
    assert lab.update().recreated == ["salt"]
    steps = order(lab, "definition")
    assert ids(steps) == "apple mango zebra"
    assert steps[0]["reason"].startswith("tie: no order is set")
    assert ids(order(lab, "fails", reached=1)) == "a-breaks c never z-fine"
