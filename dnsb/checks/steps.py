"""A test is a list of steps: actions on the lab, and checks. `test`, `watch` and pytest all run one here."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from dnsb.checks.kinds import KINDS, kind_of
from dnsb.core.events import CheckResult, CheckStarted, Location, Steps, Summary
from dnsb.core.model import Lab
from dnsb.core.problems import LabError
from dnsb.core.values import Map, listed
from dnsb.interfaces.check import CheckKind, Outcome
from dnsb.runtime.journal import Journal
from dnsb.runtime.running import RunningLab

_WHERE = (("via", "via"), ("over", "over"), ("node", "on"))


class ActionStep(NamedTuple):
    """If it raises, the steps after it do not run."""

    name: str
    act: Callable[[RunningLab], object]


class CheckStep(NamedTuple):
    """An entry of `checks:`. `number` counts from 1."""

    name: str
    number: int
    check: Map


Step = ActionStep | CheckStep


def check_steps(lab: Lab) -> list[Step]:
    """In the lab's order, since a check may rely on an earlier `converge`."""
    numbered = enumerate(lab.checks, 1)
    return [CheckStep(describe(check, kind_of(check).name), number, check) for number, check in numbered]


def describe(check: Map, kind: str) -> str:
    if check.get("name"):
        return str(check["name"])
    subject = " ".join(_joined(check[kind]).split())
    where = [f"{word} {_joined(check[key])}" for key, word in _WHERE if check.get(key)]
    return " ".join([kind, subject if len(subject) <= 60 else f"{subject[:57]}...", *where])


def _joined(value: object) -> str:
    return ", ".join(map(str, listed(value)))


def run_steps(
    steps: Sequence[Step], running: RunningLab, stop: Callable[[], bool] = lambda: False
) -> list[CheckResult]:
    """The checks end early once `stop()`."""
    emit, results = running.reporter.emit, []
    emit(Steps([step.name for step in steps]))
    running.journal = Journal()
    try:
        for step in steps:
            if isinstance(step, ActionStep):
                running.answers = None
                step.act(running)
                continue
            if result := _run_check(running, step, stop):
                results.append(result)
                emit(result)
            if result is None or stop():
                break
    finally:
        running.answers = None
    total, passed = sum(isinstance(step, CheckStep) for step in steps), sum(result.ok for result in results)
    emit(Summary(running.name, total, passed, len(results) - passed))
    return results


def _run_check(running: RunningLab, step: CheckStep, stop: Callable[[], bool]) -> CheckResult | None:
    """Tries it again for as long as that may help. None if `stop()` cut that short."""
    name, number, check = step
    kind, began, pause = kind_of(check), time.monotonic(), 0.1
    try:
        running.reporter.status(f"checking {name}")
        for attempt in count(1):
            running.reporter.emit(CheckStarted(number, name, attempt))
            outcome = _attempt(running, check, kind)
            if outcome.ok or outcome.final or not kind.retries:
                break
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
    seconds, location = time.monotonic() - began, Location.of(check.pos)
    return CheckResult(
        number, name, kind.name, outcome.ok, outcome.detail, seconds, location, kind.shows_result
    )


def _attempt(running: RunningLab, check: Map, kind: CheckKind) -> Outcome:
    running.answers = (running.answers or {}) if kind.read_only else None
    try:
        with KINDS.naming_package(kind.name):
            return Outcome(*kind.run(running, check))
    except LabError as failure:
        # Such as a service that has stopped. The other checks still run.
        return Outcome(False, "\n".join(problem.message for problem in failure.problems), final=True)
