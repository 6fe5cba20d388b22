"""A round of checks: what is tried again, what is asked once, and when its lines show."""

import json
import os
import sys
import threading

import pytest

from dnsb.checks.kinds import KINDS
from dnsb.checks.steps import check_steps, run_steps
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import error
from dnsb.images.puppet.node import Node
from dnsb.interfaces.agent import Run
from dnsb.interfaces.check import Outcome
from dnsb.runtime import watch
from dnsb.runtime.base import Result
from dnsb.workflow import Workflow

CLASSES, ORDER = "{classes: [a, b], node: web-1}", "{order: [a, b], node: web-1}"
CONVERGE = "{converge: web-*}"
REFUSED = "Failed to open TCP connection to puppet:8140 (Connection refused)"


def in_turn(*answers):
    """Gives or raises each answer, and then the last one for ever."""
    left = list(answers)

    def answer(_):
        found = left.pop(0) if left[1:] else left[0]
        if isinstance(found, Exception):
            raise found
        return found

    return answer


def passed(lab):
    return [verdict.ok for verdict in Workflow(lab).test()]


@pytest.mark.parametrize("answer", [error("Syntax error at 'ensure'"), ["b", "a", "c"]])
def test_one_compile_fails_all_of_a_nodes_checks_at_once(fleet, answer):
    fleet.compile = in_turn(answer)
    assert passed(fleet.lab(CLASSES, ORDER, CLASSES)) == [False] * 3
    assert (fleet.compiles, fleet.slept) == (["web-1"], 0)


def test_each_round_compiles_afresh_and_nothing_is_kept_between_them(fleet):
    workflow = Workflow(fleet.lab(CLASSES, ORDER))
    running = workflow.up()
    for stop in (False, True, False):
        assert all(
            verdict.ok for verdict in run_steps(check_steps(running.lab), running, lambda stop=stop: stop)
        )
        assert running.answers is None
    assert fleet.compiles == ["web-1"] * 3


@pytest.mark.parametrize("between", [CONVERGE, "{run: date, node: web-2}"])
def test_a_check_that_may_change_a_node_ends_the_sharing(fleet, between):
    fleet.compile = in_turn(["a"], ["a", "b"])
    assert passed(fleet.lab(CLASSES, between, CLASSES, ORDER)) == [False, True, True, True]
    assert len(fleet.compiles) == 2


def test_threads_that_ask_together_share_one_answer(fleet):
    running = Workflow(fleet.lab(CLASSES)).open()
    running.answers, together = {}, threading.Barrier(4, timeout=30)

    def ask(_):
        together.wait()
        return running.remembered("key", lambda: (threading.Event().wait(0.05), object()))

    assert len(set(in_parallel(ask, range(4)))) == 1


def test_a_server_that_is_away_fails_the_check(fleet):
    fleet.compile = in_turn(error(REFUSED), ["a", "b"])
    assert (passed(fleet.lab(CLASSES)), fleet.slept) == ([False], 0)


def test_wait_asks_for_more_tries_and_the_result_counts_them(fleet, cli):
    fleet.compile = in_turn(error("Syntax error"), [], ["a"])
    lab = fleet.lab("{classes: [a], node: web-1, wait: 9}", "{classes: [z], node: web-1, wait: 9}")
    code, out, _ = cli("test", lab)
    assert (code, out.splitlines()[0]) == (1, "ok    classes a on web-1 [3 tries]")
    assert 8 < fleet.slept < 10


def test_a_catalog_is_compiled_once_puppetdb_has_stored_its_queue(fleet, write_lab, monkeypatch):
    lab = write_lab("""
        isolated: true
        builds:
          puppet: {image: puppet, ref: std:server}
          db: {image: puppet, ref: std:db}
          one: {image: puppet, ref: std:agent}
        checks: [{catalog: "Host[two]", node: one}, {catalog: "Host[three]", node: one}]
    """)
    depths = [2, 1, 0]
    fleet.runtime.programs["db"] = lambda argv: Result(
        0, "" if argv[0] == "sh" else json.dumps({"status": {"queue_depth": depths.pop(0)}}), ""
    )
    compiles = []

    def catalog(node):
        compiles.append(list(depths))
        return {"resources": [{"type": "Host", "title": "two"}]}

    monkeypatch.setattr(Node, "catalog", catalog)
    assert (passed(lab), fleet.slept, compiles) == ([True, False], 0, [[]])


@pytest.mark.parametrize("timeout", ["", ", timeout: 150"])
def test_a_command_is_tried_once(fleet, timeout):
    fleet.runtime.programs["web-1"] = in_turn(Result(1, "", ""), Result(0, "", ""))
    assert passed(fleet.lab(f"{{run: roll-out, node: web-1{timeout}}}")) == [False]
    assert (len(fleet.runtime.did("exec")), fleet.slept) == (1, 0)


@pytest.mark.parametrize(("wait", "ok"), [("", True), (", wait: 0", False)])
def test_a_question_waits_unless_it_is_told_not_to(fleet, monkeypatch, write_lab, wait, ok):
    outcomes = in_turn(Outcome(False), Outcome(False), Outcome(True))
    monkeypatch.setattr(KINDS.get("dns"), "run", lambda running, check: outcomes(check))
    lab = write_lab(f"builds: {{ns: {{image: bind}}}}\nchecks: [{{dns: a.test, via: ns{wait}}}]")
    assert passed(lab) == [ok]


def test_a_run_that_outlasts_its_timeout_is_stopped_and_fails(fleet):
    stopped = threading.Event()
    fleet.run = lambda node: Run(stopped.wait(30))
    fleet.interrupt = lambda running, service: stopped.set()
    (result,) = Workflow(fleet.lab("{converge: web-1, timeout: 0.1}")).test()
    assert stopped.is_set()
    assert not result.ok and "within the 'timeout' of 0.1 s" in result.detail


def test_the_same_failure_is_said_once(fleet, cli):
    fleet.run = lambda node: Run(False, detail="other" if node == "web-2" else "a typo")
    head = "expected a run that succeeds, got a failure"
    lab = fleet.lab(CONVERGE, count=3)
    assert Workflow(lab).test()[0].detail == f"web-1, web-3: {head}\na typo\nweb-2: {head}\nother"
    assert cli("converge", lab)[1].splitlines()[1::2] == [
        "    a typo",
        "    other",
        "    the same as on web-1",
    ]
    fleet.run = lambda node: Run(False, detail="a typo")
    assert Workflow(fleet.lab(CONVERGE, count=9)).test()[0].detail == f"all 9 nodes: {head}\na typo"


def test_watch_sends_each_line_down_a_pipe_before_the_next_check_starts(fleet, cli, monkeypatch):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    arrived = []

    def look(argv):
        arrived.append(os.read(reading, 4096).decode().splitlines()[-1])
        return Result(0, "", "")

    def interrupt(watcher):
        raise KeyboardInterrupt

    fleet.runtime.programs["web-1"] = look
    monkeypatch.setattr(watch.Watcher, "wait", interrupt)
    monkeypatch.setattr("dnsb.targets.engines.require", lambda to_start: None)
    lab = fleet.lab(CONVERGE, "{run: one, node: web-1}", "{run: two, node: web-1}")
    with open(reading), open(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert cli("watch", lab)[0] == 0
    assert arrived == ["ok    converge web-*", "ok    run one on web-1"]
