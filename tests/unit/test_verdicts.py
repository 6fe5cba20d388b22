"""A verdict depends on the code alone, says what it covered, and is never a pass for nothing."""

import json
from xml.etree import ElementTree

import pytest

from dnsb.checks.used import stateful
from dnsb.interfaces.agent import Change, Run
from dnsb.runtime import watch
from dnsb.runtime.base import Result
from dnsb.workflow import Workflow

CONVERGE = "{converge: web-*}"


def needs_two_runs(fleet):
    """Each container changes something in its first two runs."""
    runs = {}

    def run(node):
        (container,) = fleet.runtime.instances(node)
        runs[container.id] = runs.get(container.id, 0) + 1
        return Run(True, int(runs[container.id] < 3), total=2)

    fleet.run = run


def ids(fleet):
    return {container.service: container.id for container in fleet.runtime.instances()}


@pytest.mark.parametrize(
    ("builds", "checks", "expected"),
    [
        ("a: {image: bind, behavior: test master www A 192.0.2.1}, pc: {image: client}", "", ""),
        ("a: {image: bind}, pc: {image: client}", "{run: date, node: pc}", "pc"),
        ("a: {image: 'postgres:16'}, b: {image: client, volumes: ['data:/data']}", "", "a b"),
        (
            "a: {image: bind, updates: true, behavior: test master www A 192.0.2.1},"
            "b: {image: nsd, behavior: test secondary a}, c: {image: unbound, behavior: test stub a}",
            "",
            "a b",
        ),
        ("a: {image: salt, ref: std:master}, b: {image: salt, ref: std:minion}", "", "a b"),
        ("a: {image: puppet, ref: std:server}, b: {image: puppet, ref: std:agent}", "", "b"),
        ("a: {image: puppet, ref: std:server}, b: {image: puppet, ref: std:db}", "", "b"),
        ("a: {image: client}, b: {image: client, network_mode: 'service:a'}", "{run: date, node: b}", "a b"),
    ],
)
def test_what_a_test_makes_anew(compile_text, builds, checks, expected):
    compiled = compile_text(f"package_cache: true\nbuilds: {{{builds}}}\nchecks: [{checks}]")
    assert stateful(compiled.blueprint) == expected.split()


def test_code_that_needs_two_runs_fails_every_test(fleet, cli):
    needs_two_runs(fleet)
    lab = fleet.lab(CONVERGE)
    assert cli("test", lab, "--keep")[0] == 1
    kept = ids(fleet)
    assert (cli("test", lab)[0], ids(fleet)) == (1, kept)
    assert cli("test", lab, "--keep")[0] == 1
    assert set(ids(fleet).values()).isdisjoint(kept.values())


def test_reuse_judges_the_nodes_as_they_are_and_says_so(fleet, cli):
    needs_two_runs(fleet)
    lab = fleet.lab(CONVERGE)
    cli("test", lab, "--keep")
    assert cli("test", lab, "--reuse")[:2] == (
        0,
        "ok    converge web-* [on used nodes]\n"
        "covered 2 nodes, with 4 states or resources applied; used, not fresh: salt, web-1, web-2\n"
        "1 check passed\n",
    )


def test_an_edit_that_would_recreate_a_service_leaves_it_to_up(fleet, cli, write_lab):
    text = "builds: {pc: {image: client}, ns: {image: bind%s}}\nchecks: [{run: date, node: pc}]"
    cli("up", write_lab(text % ""))
    before = ids(fleet)
    assert cli("test", write_lab(text % ", user: root"))[0] == 0
    assert (ids(fleet), sorted(fleet.runtime.did("set aside"))) == (before, ["ns", "pc"])


def test_a_network_that_must_be_replaced_is_not_replaced_under_used_nodes(fleet, cli):
    lab = fleet.lab(CONVERGE)
    cli("up", lab)
    before = ids(fleet)
    lab.write_text(lab.read_text().replace("isolated: true", "isolated: false"))
    code, _, said = cli("test", lab)
    assert (code, ids(fleet)) == (1, before)
    assert "must be replaced, as its isolation changed" in said


@pytest.mark.parametrize("flags", [[], ["--reuse"]])
def test_a_stopped_lab_stays_stopped_with_its_disks(fleet, cli, flags):
    lab = fleet.lab(CONVERGE)
    cli("up", lab)
    before = ids(fleet)
    for name in before:
        fleet.runtime.change(name, state="exited", health=None, exit_code=137)
    assert (cli("test", lab, *flags)[0], ids(fleet)) == (0, before)
    assert not any(container.running for container in fleet.runtime.instances())


def watched(monkeypatch, cli, lab, *between):
    """The line of the first check in each round."""
    actions = iter(between)

    def wait(watcher):
        if (action := next(actions, None)) is None:
            raise KeyboardInterrupt
        action()

    monkeypatch.setattr(watch.Watcher, "wait", wait)
    monkeypatch.setattr("dnsb.targets.engines.require", lambda to_start: None)
    lines = cli("watch", lab)[1].splitlines()
    return [line.partition(" (")[0] for line in lines if line.startswith(("ok", "FAIL"))]


def test_watch_turns_no_failure_into_a_pass_without_an_edit(fleet, cli, monkeypatch):
    needs_two_runs(fleet)
    lab = fleet.lab(CONVERGE)
    failed = "FAIL  converge web-*"

    def comment():
        lab.write_text(f"{lab.read_text()}# no change\n")

    def mend():
        lab.write_text(lab.read_text().replace("std:master", "std:master, salt: {pillar_data: {a: b}}"))

    assert watched(monkeypatch, cli, lab, comment) == [failed, failed]
    assert watched(monkeypatch, cli, lab, mend) == [failed, "ok    converge web-* [on used nodes]"]


def test_a_reset_ends_a_failure_that_watch_upholds(fleet, cli, monkeypatch):
    lab = fleet.lab("{run: date, node: web-1}")
    fleet.runtime.programs["web-1"] = lambda argv: Result(1, "", "")
    assert cli("test", lab, "--keep")[0] == 1
    del fleet.runtime.programs["web-1"]
    lines = watched(monkeypatch, cli, lab, lambda: Workflow(lab).open().reset(["web-1"]))
    assert [line.split()[0] for line in lines] == ["FAIL", "ok"]


def test_a_lab_with_no_checks_fails(fleet, cli, write_lab):
    code, out, said = cli("test", write_lab("builds: {pc: {image: client}}\nx-tests: []"), "--json")
    assert (code, json.loads(out)["ok"], ids(fleet)) == (1, False, {})
    assert "the lab has no checks" in said and "the key is 'checks'" in said


@pytest.mark.parametrize(
    ("meant", "empty", "ok"),
    [("", "web-1", False), ("web-1", "web-1", True), ("web-1 web-2", "web-1 web-2", False)],
)
def test_a_node_with_nothing_to_apply(fleet, meant, empty, ok):
    fleet.run = lambda node: Run(True, total=int(node not in empty))
    fleet.expects_nothing = lambda lab, service: service.name in meant
    assert [result.ok for result in Workflow(fleet.lab(CONVERGE)).test()] == [ok]


def test_warnings_and_skips_are_in_every_report_and_strict_fails_on_a_warning(fleet, cli, tmp_path):
    def converge(running, service, dry_run):
        running.warn(service.name, "it is old", "web.sls:3")
        return Run(True, total=3, skipped=["nightly, by its schedule"])

    fleet.converge = converge
    lab, junit, page = fleet.lab(CONVERGE), tmp_path / "junit.xml", tmp_path / "page.html"
    code, out, said = cli("test", lab, "--junit", junit, "--html", page)
    assert (code, said.count("web.sls:3: warning: it is old")) == (0, 1)
    for text in (out + said, junit.read_text(), page.read_text()):
        assert "web.sls:3: warning: it is old" in text
        assert "skipped on web-1, web-2: nightly, by its schedule" in text
        assert "covered 2 nodes, with 4 states or resources applied" in text
    (check,) = json.loads(cli("test", lab, "--json")[1])["checks"]
    assert {"node": "web-1", "message": "it is old", "place": "web.sls:3"} in check["warnings"]
    assert check["skipped"]["web-2"] == ["nightly, by its schedule"]
    assert [cli(command, lab, "--strict")[0] for command in ("test", "converge")] == [1, 1]


def test_strict_fails_on_a_warning_of_the_build(fleet, cli, write_lab):
    lab = write_lab("builds: {pc: {image: client, address: 192.0.2.9}}\nchecks: [{run: date, node: pc}]")
    assert [cli("test", lab, *flags)[0] for flags in ([], ["--strict"])] == [0, 1]


def test_junit_gives_each_case_a_name_of_its_own(fleet, cli, tmp_path):
    lab = fleet.lab("{run: date, node: web-1}", "{run: date, node: web-1, exit: 1}", CONVERGE)
    cli("test", lab, "--junit", tmp_path / "junit.xml")
    names = [case.get("name") for case in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")]
    assert names == ["run date on web-1 (check 1)", "run date on web-1 (check 2)", "converge web-*"]


def test_an_interrupted_test_leaves_no_older_report(fleet, cli, tmp_path):
    def interrupt(argv):
        raise KeyboardInterrupt

    lab, junit = fleet.lab("{run: date, node: web-1}"), tmp_path / "junit.xml"
    assert cli("test", lab, "--junit", junit)[0] == 0
    fleet.runtime.programs["web-1"] = interrupt
    assert (cli("test", lab, "--junit", junit)[0], junit.exists()) == (130, False)


class Systemd:
    """Shows `before` until the run, and then each of `after` in turn."""

    def __init__(self, fleet, before, *after):
        self.before, self.states, self.after = before, [before], list(after)
        fleet.runtime.programs["web"], fleet.run = self.answer, self.run

    def run(self, node):
        changes = [Change(["shop"], "changed: shop")] * (self.states is not self.after)
        self.states = self.after
        return Run(True, len(changes), changes=changes)

    def answer(self, argv):
        if "--output=json" in argv:
            return Result(
                0, '{"UNIT": "shop.service", "MESSAGE": "Started shop"}' * (self.before != FAILED), ""
            )
        if argv[0] == "journalctl":
            return Result(0, "Started shop.service.\nno database\n", "")
        state = self.states.pop(0) if self.states[1:] else self.states[0]
        base = "Id=shop.service LoadState=loaded Type=simple NRestarts=0 InvocationID=new"
        return Result(0, state and "\n".join(f"{base} {state}".split()), "")


UP, FAILED = "ActiveState=active SubState=running", "ActiveState=failed SubState=failed Result=exit-code"
ENDED = "ActiveState=inactive SubState=dead InvocationID="


@pytest.mark.parametrize(
    ("before", "after", "more", "fault"),
    [
        ("", [UP], "", ""),
        ("", [UP, UP, FAILED], "", "did not keep running (exit-code)"),
        ("", [UP, f"{UP} NRestarts=1"], "", "keeps restarting"),
        ("", ["ActiveState=activating SubState=auto-restart"], "", "keeps restarting"),
        ("", [ENDED], "", "did not keep running; a job that is meant to end has Type=oneshot"),
        ("", [f"{ENDED} Type=oneshot"], "", ""),
        ("", [UP, FAILED], ", ignore: '*'", "did not keep running (exit-code)"),
        ("", [UP, FAILED], ", ignore_units: shop", ""),
        ("", [f"{UP} NRestarts=2"], "", ""),
        (FAILED, [FAILED], "", ""),
        ("", [*[f"{UP} NRestarts=2"] * 40, f"{UP} NRestarts=3"], "", "keeps restarting"),
        (FAILED, [f"{FAILED} TriggeredBy=shop.timer InvocationID=later"], "", ""),
        ("", [f"{FAILED} TriggeredBy=shop.timer"], "", "did not keep running (exit-code)"),
    ],
)
def test_a_unit_that_the_run_started_must_last(fleet, write_lab, before, after, more, fault):
    Systemd(fleet, before, *after)
    lab = write_lab(f"""
        builds:
          salt: {{image: salt, ref: std:master}}
          web: {{image: salt, ref: std:minion, systemd: true}}
        checks: [{{converge: web{more}}}]
    """)
    (result,) = Workflow(lab).test()
    expected = [f"failed: the unit shop.service {fault}", "  the journal of shop.service:", "    no database"]
    assert (result.ok, result.detail.splitlines()[1:4]) == (not fault, expected if fault else [])
