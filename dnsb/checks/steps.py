"""A test is a list of steps: actions on the lab, and checks. `test`, `watch` and pytest all run one here."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from dnsb.checks.kinds import KINDS, kind_of
from dnsb.core import compile_table
from dnsb.core.events import (
    AgentRun,
    Case,
    CheckResult,
    CheckStarted,
    CodeWarning,
    CompileResult,
    Location,
    Steps,
    Summary,
)
from dnsb.core.model import Lab
from dnsb.core.problems import LabError, closest, error
from dnsb.core.secrets import SECRETS
from dnsb.core.values import Map, listed
from dnsb.images.refused import refused_zones
from dnsb.interfaces.check import CheckKind, Outcome
from dnsb.runtime.running import RunningLab

_WHERE = (
    ("via", "via"),
    ("from", "from"),
    ("over", "over"),
    ("node", "on"),
    ("sls", "with"),
    ("tags", "with the tags"),
)


class ActionStep(NamedTuple):
    """If it raises, the steps after it do not run. If it returns a lab, they run on that."""

    name: str
    act: Callable[[RunningLab], object]


class CheckStep(NamedTuple):
    """An entry of `checks:`. `number` counts from 1."""

    name: str
    number: int
    check: Map


class ZoneStep(NamedTuple):
    """Each of the user's zones that its server refuses is a failed check, numbered after the lab's own."""

    name: str = "zones"


Step = ActionStep | CheckStep | ZoneStep


def check_steps(lab: Lab) -> list[CheckStep]:
    """In the lab's order, since a check may rely on an earlier `converge`."""
    numbered = enumerate(lab.checks, 1)
    return [CheckStep(describe(check, kind_of(check).name), number, check) for number, check in numbered]


def needs_containers(lab: Lab) -> bool:
    """Not if the checks only compile listed nodes."""
    kinds = ((kind_of(check), check) for check in lab.checks)
    return not lab.checks or any(
        kind.nodes(lab, check) or not kind.listed(lab, check) for kind, check in kinds
    )


def require_checks(lab: Lab) -> None:
    if any(kind_of(check).judges for check in lab.checks):
        return
    if lab.checks:
        raise error("the lab's checks only disturb it, so a test would judge nothing", lab.doc.key("checks"))
    meant = next((key for key in lab.doc if closest(key, ["checks", "tests", "verify"])), None)
    hint = "add 'checks:' with at least one; 'dnsb up' only starts the lab"
    raise error(
        "the lab has no checks, so a test would judge nothing",
        meant or lab.doc,
        "the key is 'checks'" if meant not in (None, "checks") else hint,
    )


def describe(check: Map, kind: str) -> str:
    if check.get("name"):
        return str(check["name"])
    subject = " ".join(SECRETS.hide(_joined(check[kind])).split())
    where = [f"{word} {_joined(check[key])}" for key, word in _WHERE if check.get(key)]
    return " ".join([kind, subject if len(subject) <= 60 else f"{subject[:57]}...", *where])


def _joined(value: object) -> str:
    if isinstance(value, Map):
        return ", ".join(f"{key}={item}" for key, item in value.items())
    return ", ".join(map(str, listed(value)))


def run_steps(
    steps: Sequence[Step],
    running: RunningLab,
    stop: Callable[[], bool] = lambda: False,
    review: Callable[[CheckResult], CheckResult] = lambda result: result,
) -> list[CheckResult]:
    """The checks end early once `stop()`. `review` has the last word on each result."""
    emit, results = running.reporter.emit, []
    emit(Steps([step.name for step in steps if not isinstance(step, ZoneStep)]))
    total = sum(isinstance(step, CheckStep) for step in steps)
    try:
        for step in steps:
            if isinstance(step, ActionStep):
                running.answers = None
                if isinstance(successor := step.act(running), RunningLab):
                    running = successor
                continue
            if isinstance(step, ZoneStep):
                for refused in _zone_results(running, total + 1):
                    results.append(refused)
                    emit(refused)
                    total += 1
                continue
            if result := _run_check(running, step, stop):
                results.append(review(result))
                emit(results[-1])
            if result is None or stop():
                break
    finally:
        running.answers = None
        running.undo_steps()
    passed = sum(result.ok for result in results)
    nodes = list(dict.fromkeys(node for result in results for node in result.nodes))
    applied = sum(result.applied for result in results)
    emit(Summary(running.name, total, passed, len(results) - passed, nodes, running.used, applied))
    return results


def _zone_results(running: RunningLab, first: int) -> Iterator[CheckResult]:
    for number, refusal in enumerate(refused_zones(running), first):
        name, place = f"'{refusal.service}' loads {refusal.subject}", Location.of(refusal.pos)
        detail = f"{place.file}:{place.line}: {refusal.reason}" if place else refusal.reason
        yield CheckResult(number, name, "zone", False, detail, 0, place)


def strictly(result: CheckResult) -> CheckResult:
    """For `--strict`."""
    warnings = [*dict.fromkeys(map(str, result.warnings)), *compile_table.warnings(result.compiles)]
    if not (result.ok and warnings):
        return result
    return result._replace(
        ok=False, detail="\n".join(["expected no warning, as --strict is given", *warnings])
    )


def _run_check(running: RunningLab, step: CheckStep, stop: Callable[[], bool]) -> CheckResult | None:
    """Tries it for as long as it may wait. None if `stop()` cut that short."""
    name, number, check = step
    kind, began, pause = kind_of(check), time.monotonic(), 0.1
    try:
        running.reporter.status(f"checking {name}")
        for tries in count(1):
            running.reporter.emit(CheckStarted(number, name, tries))
            with running.reporter.collected() as events:
                outcome = _attempt(running, check, kind)
            cases = [event for event in events if isinstance(event, Case)]
            outcome = outcome._replace(ok=outcome.ok and all(case.ok for case in cases))
            if outcome.ok or outcome.final or time.monotonic() + pause > began + kind.wait(check):
                break
            if stop():
                return None
            running.reporter.status(f"checking {name} again")
            time.sleep(pause)
            pause = min(1.0, pause * 2)
            running.answers = None
    finally:
        running.reporter.status("")
    nodes = [service.name for service in kind.nodes(running.lab, check)]
    nodes += (node.label for node in kind.listed(running.lab, check))
    runs = [event for event in events if isinstance(event, AgentRun) and event.run != "second"]
    return CheckResult(
        number,
        name,
        kind.name,
        outcome.ok,
        outcome.detail,
        time.monotonic() - began,
        Location.of(check.pos),
        kind.shows_result,
        tries,
        nodes,
        used=[node for node in nodes if node in running.used],
        applied=sum(max(0, run.total - len(run.skipped)) for run in runs if run.total),
        skipped={run.node: run.skipped for run in runs if run.skipped},
        warnings=list(dict.fromkeys(event for event in events if isinstance(event, CodeWarning))),
        cases=cases,
        rebooted=[run.node for run in runs if run.reboots],
        compiles=[event for event in events if isinstance(event, CompileResult)],
    )


def _attempt(running: RunningLab, check: Map, kind: CheckKind) -> Outcome:
    running.answers = (running.answers or {}) if kind.read_only else None
    try:
        with KINDS.naming_package(kind.name):
            return Outcome(*kind.run(running, check))
    except LabError as failure:
        # Such as a service that has stopped. The other checks still run.
        detail = "\n".join(problem.message for problem in failure.problems)
        return Outcome(False, detail, final="wait" not in check)
