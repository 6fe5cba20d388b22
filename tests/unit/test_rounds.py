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


@pytest.mark.parametrize(
    "message",
    [
        REFUSED,
        "no answer from the Puppet server 'puppet': curl: (7) Failed to connect",
        "Failed to execute '/pdb/query/v4' on at least 1 of the following 'server_urls'",
        "salt-call failed on 'web-1' with status 1:\nSaltReqTimeoutError: Message timed out",
    ],
)
def test_a_server_that_is_away_is_waited_for(fleet, message):
    fleet.compile = in_turn(error(message), error(message), ["a", "b"])
    assert passed(fleet.lab(CLASSES, ORDER)) == [True, True]
    assert len(fleet.compiles) == 3


def test_but_not_once_another_node_has_failed_for_good(fleet):
    fleet.compile = lambda node: in_turn(error(REFUSED) if node == "web-1" else [])(node)
    assert (passed(fleet.lab("{classes: [a], node: web-*}")), fleet.slept) == ([False], 0)


def test_a_checks_own_timeout_is_waited_out(fleet):
    fleet.compile = in_turn(error("Syntax error"), [], ["a"])
    lab = fleet.lab("{classes: [a], node: web-1, timeout: 9}", "{classes: [z], node: web-1, timeout: 9}")
    assert passed(lab) == [True, False]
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
        0, json.dumps({"status": {"queue_depth": depths.pop(0)}}), ""
    )
    compiles = []

    def catalog(node):
        compiles.append(list(depths))
        return {"resources": [{"type": "Host", "title": "two"}]}

    monkeypatch.setattr(Node, "catalog", catalog)
    assert (passed(lab), fleet.slept, compiles) == ([True, False], 0, [[]])


def failing_runs(fleet, *checks, run):
    fleet.run = lambda node: run if node == "web-1" else Run(True)
    fleet.runtime.programs = dict.fromkeys(["web-1", "web-2"], lambda argv: Result(7, "", ""))
    return Workflow(fleet.lab(CONVERGE, *checks)).test()[1:]


def test_a_command_is_tried_once_on_a_node_whose_run_failed(fleet):
    verdicts = failing_runs(fleet, *["{run: curl, node: web-*}"] * 2, run=Run(False))
    assert (len(fleet.runtime.did("exec")), fleet.slept) == (4, 0)
    assert verdicts[1].detail.splitlines() == [
        "web-1, web-2:",
        "expected: exit 0",
        "actual:   exit 7, no output",
        "not tried further, as 'converge' failed on web-1",
    ]


def test_commands_on_other_nodes_share_a_few_seconds(fleet):
    failing_runs(fleet, *["{run: curl web-1, node: web-2}"] * 3, run=Run(False))
    assert 5 < fleet.slept < 7


@pytest.mark.parametrize(("timeout", "run"), [(", timeout: 30", Run(False)), ("", Run(True, 1))])
def test_a_command_keeps_its_time_if_it_insists_or_the_runs_succeeded(fleet, timeout, run):
    failing_runs(fleet, f"{{run: curl, node: web-1{timeout}}}", run=run)
    assert 29 < fleet.slept <= 30


def test_a_later_converge_that_succeeds_gives_commands_their_time_back(fleet):
    fleet.run = in_turn(Run(False), Run(True))
    fleet.runtime.programs["web-1"] = in_turn(Result(1, "", ""), Result(0, "", ""))
    assert passed(fleet.lab(*["{converge: web-1}"] * 2, "{run: curl, node: web-1}")) == [False, True, True]


def test_other_kinds_are_still_tried_again_after_a_failed_run(fleet, monkeypatch):
    outcomes = in_turn(Outcome(False), Outcome(False), Outcome(True))
    monkeypatch.setattr(KINDS.get("dns"), "run", lambda running, check: outcomes(check))
    assert failing_runs(fleet, "{dns: a.test, via: web-1}", run=Run(False))[0].ok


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
