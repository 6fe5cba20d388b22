"""Runs a lab's checks, and tries each again for as long as that may help."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dnsb.checks.kinds import KINDS, kind_of
from dnsb.core.doc import Map, listed
from dnsb.core.problems import LabError, Pos
from dnsb.interfaces.check import CheckKind, Outcome
from dnsb.runtime.journal import Journal
from dnsb.runtime.running import RunningLab

_WHERE = (("via", "via"), ("over", "over"), ("node", "on"))


class Verdict(NamedTuple):
    name: str
    kind: str
    ok: bool
    detail: str
    seconds: float
    pos: Pos | None
    # Whether `detail` is worth printing even though the check passed.
    shows_result: bool = False


def describe(check: Map, kind: str) -> str:
    if check.get("name"):
        return str(check["name"])
    subject = " ".join(_joined(check[kind]).split())
    where = [f"{word} {_joined(check[key])}" for key, word in _WHERE if check.get(key)]
    return " ".join([kind, subject if len(subject) <= 60 else f"{subject[:57]}...", *where])


def _joined(value: object) -> str:
    return ", ".join(map(str, listed(value)))


def run_checks(running: RunningLab, stop: Callable[[], bool] = lambda: False) -> Iterator[Verdict]:
    """In the lab's order, since a check may rely on an earlier `converge`. It ends early once `stop()`."""
    running.journal = Journal()
    try:
        for check in listed(running.lab.doc.get("checks")):
            if (verdict := _run_check(running, check, stop)) is None:
                return
            running.journal.checks.append(running.journal.attempt)
            yield verdict
            if stop():
                return
    finally:
        running.answers = None


def _run_check(running: RunningLab, check: Map, stop: Callable[[], bool]) -> Verdict | None:
    kind = kind_of(check)
    name = describe(check, kind.name)
    began = time.monotonic()
    pause = 0.1
    try:
        running.reporter.status(f"checking {name}")
        while not (outcome := _attempt(running, check, kind)).ok and kind.retries and not outcome.final:
            if stop():
                return None
            if time.monotonic() + pause > began + kind.timeout(check):
                break
            running.reporter.status(f"checking {name} again")
            time.sleep(pause)
            pause = min(1.0, pause * 2)
            running.answers = None
    finally:
        running.reporter.status("")
    seconds = time.monotonic() - began
    return Verdict(name, kind.name, outcome.ok, outcome.detail, seconds, check.pos, kind.shows_result)


def _attempt(running: RunningLab, check: Map, kind: CheckKind) -> Outcome:
    running.answers = (running.answers or {}) if kind.read_only else None
    running.journal.attempt = []
    try:
        with KINDS.blame(kind.name):
            return Outcome(*kind.run(running, check))
    except LabError as failure:
        # Such as a service that has stopped. The other checks still run.
        return Outcome(False, "\n".join(problem.message for problem in failure.problems), final=True)
