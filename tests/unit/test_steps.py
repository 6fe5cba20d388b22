"""The steps among the checks, and a check's cases in the reports."""

import json
from xml.etree import ElementTree

import pytest

from dnsb.checks.command import RUN
from dnsb.core.events import Case
from dnsb.interfaces.agent import Run
from dnsb.interfaces.check import Outcome

LAB = """
builds:
  salt: {image: salt, ref: std:master}
  web: {image: salt, ref: std:minion}
  node: {image: puppet, ref: std:masterless}
checks:
  - """


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ("{converge: web, tags: a}", "'tags' does not apply to 'web', which is a Salt minion"),
        ("{converge: '*', sls: a}", "'sls' does not apply to 'node'"),
        ("{converge: web, sls: []}", "'sls' is empty"),
        ("{converge: web, sls: 'a,'}", "'sls' is empty"),
        ("{converge: node, manifest: ' '}", "'manifest' is empty"),
        ("{converge: node, manifest: exampel.pp}", "exampel.pp"),
        ("{converge: web, once: true, ignore: a}", "no second run"),
        ("{orchestrate: a, node: web}", "runs on one Salt master"),
        ("{orchestrate: a, node: salt, wait: 5}", "runs once"),
        ("{reboot: db}", "no service matches 'db'"),
        ("{reboot: web, timeout: 5}", "takes no 'timeout'"),
        ("{link: web}", "changes nothing"),
        ("{link: web, delay: 200}", "'delay' must be a time"),
        ("{link: web, cut: web}", "cannot be cut from itself"),
        ("{link: web, cut: db}", "no service matches 'db'"),
        ("{sleep: 5s}", "must be a number of seconds"),
    ],
)
def test_mistakes_are_found_by_the_build(write_lab, cli, check, said):
    status, _, err = cli("validate", write_lab(LAB + check))
    assert status == 1
    assert "lab.yml:6:" in err
    assert said in err


def test_a_lab_that_only_sleeps_is_no_pass(fleet, cli):
    status, _, err = cli("test", fleet.lab("{sleep: 0}"))
    assert status == 1
    assert "would judge nothing" in err


def test_once_runs_once_and_must_still_succeed(fleet, cli):
    runs = []
    fleet.run = lambda node: runs.append(node) or Run(node == "web-1", changed=1)
    status, out, _ = cli("test", fleet.lab("{converge: web-1, once: true}", "{converge: web-2, once: true}"))
    assert (status, runs) == (1, ["web-1", "web-2"])
    assert out.startswith("ok    converge web-1\nFAIL  converge web-2")


@pytest.fixture
def with_cases(fleet, monkeypatch):
    """A lab whose check says that it passed, with cases of these statuses."""

    def lab(*statuses):
        def run(running, check):
            for line, status in enumerate(statuses, 1):
                running.reporter.emit(Case("web-1", f"<b>{status}", status, "why", f"a:b.rb:{line}"))
            return Outcome(True)

        monkeypatch.setattr(RUN, "run", run)
        return fleet.lab("{run: x, node: web-1}")

    return lab


@pytest.mark.parametrize(("status", "code"), [("passed", 0), ("skipped", 0), ("failed", 1), ("not run", 1)])
def test_a_case_decides_its_check(with_cases, cli, status, code):
    assert cli("test", with_cases("passed", status))[0] == code


def test_each_case_is_a_result_with_its_place_in_every_report(with_cases, cli, tmp_path):
    lab = with_cases("not run", "passed", "skipped")
    assert cli("test", lab)[1].splitlines()[:6] == [
        "FAIL  run x on web-1 (lab.yml:6:5): 1 of 3 passed, 1 not run, 1 skipped",
        "      ok    <b>passed (a:b.rb:2)",
        "      skip  <b>skipped (a:b.rb:3)",
        "            why",
        "      FAIL  not run:  <b>not run (a:b.rb:1)",
        "            why",
    ]
    check, *cases = json.loads(cli("test", lab, "--json", "--junit=r.xml", "--html=r.html")[1])["checks"]
    assert check["detail"] == "not run on web-1: <b>not run (a:b.rb:1)\n  why"
    assert [(case["ok"], case["file"], case["line"]) for case in cases] == [
        (False, "a:b.rb", 1),
        (True, "a:b.rb", 2),
        (True, "a:b.rb", 3),
    ]
    _, *tests = ElementTree.parse("r.xml").iter("testcase")
    assert [(test.get("line"), [child.tag for child in test]) for test in tests] == [
        ("1", ["failure"]),
        ("2", []),
        ("3", ["skipped"]),
    ]
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;passed" in page
    assert "a:b.rb:2" in page
