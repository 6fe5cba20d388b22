"""How many agents run at once, and what shows meanwhile."""

import sys
import threading

import pytest

from dnsb.cli import terminal
from dnsb.core.events import Status
from dnsb.images.agents.capacity import runs_at_once
from dnsb.images.agents.run import select_agents
from dnsb.interfaces.agent import Run
from dnsb.runtime import progress
from dnsb.runtime.base import Capacity
from dnsb.workflow import Workflow

CONVERGE = "{converge: web-*}"


@pytest.mark.parametrize(
    ("cores", "memory", "expected"), [(1, 16000, 4), (4, 16000, 16), (16, 3500, 5), (16, 1000, 2)]
)
def test_runs_at_once_follow_cores_and_memory(fleet, cores, memory, expected):
    fleet.runtime.machine = Capacity(cores, memory)
    running = Workflow(fleet.lab(CONVERGE, count=20)).open()
    assert runs_at_once(running, select_agents(running.lab)) == expected


def test_so_many_do_run_at_once(fleet):
    fleet.runtime.machine = Capacity(3, 16000)
    together, threads = threading.Barrier(12, timeout=30), set()

    def run(node):
        threads.add(threading.get_ident())
        together.wait()
        return Run(True)

    fleet.run = run
    assert len(Workflow(fleet.lab(CONVERGE, count=24)).converge()) == 24
    assert len(threads) == 12


@pytest.mark.parametrize(("count", "expected"), [(1, 0), (2, 0), (3, 1)])
def test_the_engine_is_asked_once_at_most(fleet, count, expected):
    asked = []
    fleet.runtime.capacity = lambda: asked.append(1) or Capacity(2, 8000)
    workflow = Workflow(fleet.lab(CONVERGE, CONVERGE, count=count))
    workflow.test()
    workflow.test()
    assert len(asked) == expected


class Listener:
    def __init__(self, awaited):
        self.awaited, self.heard, self.said = awaited, threading.Event(), []

    def __call__(self, event):
        if isinstance(event, Status):
            self.said.append(event.text)
            if event.text.startswith(self.awaited):
                self.heard.set()


@pytest.mark.parametrize(
    ("command", "awaited"),
    [
        ("test", "checking converge: 2 of 3 done\n  web-2: first run, "),
        ("converge", "converging: 2 of 3 done\n  web-2: "),
    ],
)
def test_a_slow_node_is_named_while_it_runs(fleet, monkeypatch, command, awaited):
    monkeypatch.setattr(progress, "_TICK_SECONDS", 0.005)
    listener = Listener(awaited)
    fleet.run = lambda node: Run(node != "web-2" or listener.heard.wait(30))
    getattr(Workflow(fleet.lab(CONVERGE, count=3), reporter=progress.Reporter(listener)), command)()
    assert listener.heard.is_set()
    assert listener.said[-1] == ""


@pytest.mark.timeout(60)
def test_work_does_not_wait_for_a_tick(fleet, monkeypatch):
    monkeypatch.setattr(progress, "_TICK_SECONDS", 3600)
    listener = Listener("converging")
    assert len(Workflow(fleet.lab(CONVERGE), reporter=progress.Reporter(listener)).converge()) == 2
    assert not listener.heard.is_set()


def test_a_log_gets_one_line_now_and_then(capsys, monkeypatch):
    console = progress.Reporter(terminal.Terminal())
    console.status("too soon")
    monkeypatch.setattr(terminal, "_LOGGED_STATUS_SECONDS", -1)
    console.status("converging: 1 of 3 done\n  a: 2 s\n  b: 1 s")
    assert capsys.readouterr().err == "converging: 1 of 3 done; a: 2 s; b: 1 s\n"


def test_a_terminal_gets_what_fits_and_is_cleared_for_other_lines(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for name, value in {"TERM": "xterm", "COLUMNS": "6", "LINES": "4"}.items():
        monkeypatch.setenv(name, value)
    console = progress.Reporter(terminal.Terminal())
    console.status("the title\n  a\n  b\n  c")
    console.step("news")
    drawn, _, after = capsys.readouterr().err.rpartition("\x1b[2K")
    assert "the ti\n  a\n  b\n" in drawn
    assert after == "news\n"
