"""Runs a lab's checks. A kind of check is a function `(running, check) -> Outcome`."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from dnsb.doc import Map, listed
from dnsb.pipeline.checks import kind_of
from dnsb.problems import LabError, Pos
from dnsb.runtime.checks.outcome import Outcome

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

__all__ = ["Outcome", "Verdict", "run_checks"]

Kind = Callable[["RunningLab", Map], Outcome]


class Verdict(NamedTuple):
    name: str
    kind: str
    ok: bool
    detail: str
    seconds: float
    pos: Pos | None


def _function(kind: str) -> Kind:
    """Imported when it is needed: a lab with only DNS checks does not load the Salt and Puppet clients."""
    if kind == "dns":
        from dnsb.runtime.checks.answers import check_dns

        return check_dns
    if kind == "run":
        from dnsb.runtime.checks.commands import check_run

        return check_run
    from dnsb.runtime.agents import CHECKS

    return CHECKS[kind]


def timeout_of(check: Map) -> float:
    return float(check.get("timeout") or (10 if "dns" in check else 30))


def describe(check: Map, kind: str) -> str:
    if check.get("name"):
        return str(check["name"])
    subject = " ".join(", ".join(listed(check[kind])).split())
    where = [
        f"{word} {', '.join(listed(check[key]))}"
        for key, word in (("via", "via"), ("node", "on"))
        if check.get(key)
    ]
    return " ".join([kind, subject if len(subject) <= 60 else f"{subject[:57]}...", *where])


def run_checks(running: RunningLab, stop: Callable[[], bool] = lambda: False) -> Iterator[Verdict]:
    """In the lab's order, since a check may rely on an earlier `converge`. It ends early once `stop()`."""
    for check in listed(running.lab.doc.get("checks")):
        kind = kind_of(check)
        name = describe(check, kind)
        running.reporter.status(f"checking {name}")
        began = time.monotonic()
        pause = 0.1
        while not (outcome := _attempt(running, check, kind)).ok and not outcome.final:
            if stop():
                return
            if time.monotonic() + pause > began + timeout_of(check):
                break
            time.sleep(pause)
            pause = min(1.0, pause * 2)
        running.reporter.status("")
        yield Verdict(name, kind, outcome.ok, outcome.detail, time.monotonic() - began, check.pos)
        if stop():
            return


def _attempt(running: RunningLab, check: Map, kind: str) -> Outcome:
    try:
        return _function(kind)(running, check)
    except LabError as failure:
        # Such as a service that has stopped. The other checks still run.
        return Outcome(False, "\n".join(problem.message for problem in failure.problems), final=True)
