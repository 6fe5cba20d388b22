"""The checks that Salt and Puppet share, against an agent whose answers the test sets."""

import pytest

from dnsb.checks.kinds import KINDS
from dnsb.core.problems import LabError, error
from dnsb.images.agents import run as agents
from dnsb.images.agents.run import select_agents
from dnsb.images.puppet.agent import PuppetAgent
from dnsb.interfaces.agent import Agent, Change, Run
from dnsb.workflow import Workflow
from tests.unit.fake_runtime import FakeRuntime

LAB = """
builds:
  host: {image: client}
  web: {image: salt, ref: std:masterless, count: 2}
"""


@pytest.fixture
def check(write_lab, monkeypatch):
    running = Workflow(write_lab(LAB), connect=FakeRuntime().connect).open()

    def run(given, ordered=True, **answers):
        def method(answer):
            return lambda *args: answer() if callable(answer) else answer

        agent = PuppetAgent() if "catalog" in answers else Agent()
        vars(agent).update(ordered_classes=ordered, **{name: method(a) for name, a in answers.items()})
        monkeypatch.setattr(agents, "agent_of", lambda service: agent)
        outcome = KINDS.get(next(iter(given))).run(running, {"node": "web-1", **given})
        return "ok" if outcome.ok else outcome.detail.removeprefix("web-1: ")

    return run


def test_globs_pass_over_other_services(compile_text):
    lab = compile_text(LAB).lab
    assert (
        [s.name for s in select_agents(lab, ["*"])]
        == [s.name for s in select_agents(lab)]
        == ["web-1", "web-2"]
    )
    with pytest.raises(LabError, match="no Salt minion or Puppet agent matches 'h\\*'"):
        select_agents(lab, ["web-1", "h*"])


def test_converge(check):
    def runs(*results):
        return check({"converge": "web-1"}, converge=iter(results).__next__)

    assert runs(Run(True, 3), Run(True)) == "ok"
    assert runs(Run(True), Run(True, 1, 0, "x")) == "expected a second run with 0 changes, got 1\nx"
    assert runs(Run(False, 0, 1, "x")) == "expected a run that succeeds, got a failure\nx"
    assert runs(Run(True), Run(False)) == "expected a second run that succeeds, got a failure"


def test_converge_passes_over_the_changes_that_it_is_to_ignore(check):
    changes = [Change(["Exec[a]"], "first"), Change(["b", "cmd:b"], "second")]

    def ignoring(names):
        return check({"converge": "web-1", "ignore": names}, converge=Run(True, 2, 0, "both", changes))

    assert ignoring(["Exec[a]", "cmd:*"]) == "ok"
    assert ignoring("Exec[*]").splitlines() == [
        "expected a second run with 0 changes, got 1",
        "second",
        "hint: code that needs two runs is a fault to fix; "
        """for what must change in every run, give the check 'ignore: ["Exec[*]", "b"]'""",
    ]
    for names in ("Execa", []):
        assert ignoring(names).startswith("expected a second run with 0 changes, got 2\nfirst\nsecond\n")
    failure = Run(False, 0, 1, "b failed")
    assert "b failed" in check({"converge": "web-1", "ignore": "b"}, converge=failure)
    assert "cannot tell" in check({"converge": "web-1", "ignore": "b"}, converge=Run(True, 1))


def test_classes(check):
    both = {"base": ["a", "b"], "dev": ["c"]}
    assert check({"classes": ["a", "b", "c"]}, classes=both) == "ok"
    assert check({"classes": ["c"], "environment": "dev"}, classes=both) == "ok"
    assert check({"classes": ["c", "b", "a"]}, ordered=False, classes=both) == "ok"
    assert (
        check({"classes": ["b", "a", "c"]}, classes=both)
        == "expected [b, a, c], got [a, b] in base, [c] in dev"
    )
    assert (
        check({"classes": [], "environment": "qa"}, classes={"base": []})
        == "expected [] in qa, got [] in base"
    )


def test_order(check):
    steps = [("web", "pkg:web"), ("conf", "file:conf"), ("web", "service:web")]
    assert check({"order": ["pkg:web", "conf", "service:web"]}, order=steps) == "ok"
    assert check({"order": ["web", "conf"]}, order=steps) == "expected [web, conf], got [web, conf, web]"
    assert check({"order": ["cnof"]}, order=steps).endswith("a run without 'cnof' (did you mean 'conf'?)")


def test_catalog(check):
    catalog = {"File[/x]": {"mode": "0644", "force": True, "port": 80}}
    right = {"mode": "0644", "force": "true", "port": "80"}
    assert check({"catalog": "file['/x']", "params": right}, catalog=catalog) == "ok"
    assert check({"catalog": "File[/x]", "params": {"mode": "644", "owner": "a"}}, catalog=catalog) == (
        "expected mode = '644', got '0644'\nexpected owner = 'a', got no such parameter"
    )
    assert (
        check({"catalog": "User[a]"}, catalog=catalog) == "expected User[a], got a catalog without 'User[a]'"
    )


def test_an_agents_error_fails_the_check_and_is_shown(check):
    def broken():
        raise error("it crashed", hint="mend it")

    assert check({"classes": []}, classes=broken) == "it crashed\nhint: mend it"
