"""Tests a lab's variants. Those that run at once each have a process, which Ctrl-C can unwind."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

from dnsb.core.blueprint import Blueprint
from dnsb.core.events import (
    CheckResult,
    Diagnostic,
    Error,
    Event,
    InVariant,
    Progress,
    Status,
    VariantResult,
    Variants,
)
from dnsb.core.problems import as_problems, error
from dnsb.core.secrets import SECRETS
from dnsb.images.agents.capacity import USABLE, lab_memory
from dnsb.report.remarks import all_cases
from dnsb.runtime.progress import Reporter
from dnsb.workflow import Workflow

_INTERRUPTED = 130


class VariantTest(NamedTuple):
    """Both are pickled for another process."""

    # Takes the variant's name.
    workflow: Callable[[str, Reporter], Workflow]
    run: Callable[[Workflow], object]


class Tally:
    """Passes a variant's events on, and gives its verdict."""

    def __init__(self, name: str, reporter: Reporter) -> None:
        self.name = name
        self.ok = False
        self._reporter = reporter
        self._results: list[CheckResult] = []
        self._error = ""
        self._began = time.monotonic()

    def __call__(self, event: Event) -> None:
        if isinstance(event, CheckResult):
            self._results.append(event)
        elif isinstance(event, Error):
            self._error = next(p.message for p in event.problems if p.severity == "error").partition("\n")[0]
        self._reporter.emit(InVariant(self.name, event))

    def begin(self) -> None:
        self._began = time.monotonic()

    def end(self) -> None:
        failed = [result.name for result in self._results if not result.ok]
        self.ok = bool(self._results) and not (failed or self._error)
        self._reporter.emit(
            VariantResult(
                self.name,
                "passed" if self.ok else "failed" if self._results else "not run",
                len(self._results) - len(failed),
                len(self._results),
                dict(Counter(case.status for result in self._results for case in all_cases(result))),
                time.monotonic() - self._began,
                failed[0] if failed else self._error,
            )
        )


class _Running(NamedTuple):
    pid: int
    claims: set[Hashable]
    memory: int


def test_variants(names: Sequence[str], test: VariantTest, reporter: Reporter, jobs: int | None) -> bool:
    """Whether all have passed. `jobs` limits how many run at once; by default the engine's cores do."""
    reporter.emit(Variants(names))
    tallies = [Tally(name, reporter) for name in names]
    if len(names) > 1 and jobs != 1:
        _Scheduler(test, jobs).run(tallies)
    else:
        for tally in tallies:
            tally.begin()
            _test(test, tally.name, Reporter(tally))
            tally.end()
    return all(tally.ok for tally in tallies)


def _test(test: VariantTest, name: str, reporter: Reporter) -> None:
    try:
        test.run(test.workflow(name, reporter))
    except BrokenPipeError:
        raise
    except Exception as failure:
        reporter.emit(_as_event(failure))


def _as_event(failure: Exception) -> Error:
    return Error(list(map(Diagnostic.of, as_problems(failure))))


class _Scheduler:
    def __init__(self, test: VariantTest, jobs: int | None) -> None:
        self._test = test
        self._jobs = jobs
        self._running: dict[str, _Running] = {}
        self._changed = threading.Condition()

    def run(self, tallies: Sequence[Tally]) -> None:
        try:
            for tally in tallies:
                self._start(tally)
            self._wait()
        except BaseException:
            self._interrupt()
            raise

    def _start(self, tally: Tally) -> None:
        def pass_progress(event: Event) -> None:
            if isinstance(event, Progress | Status):
                tally(event)

        tally.begin()
        try:
            # Here, one at a time: variants share most of their images.
            lab = self._test.workflow(tally.name, Reporter(pass_progress)).open()
            lab.runtime.build(lab.blueprint.wanted)
            cores, memory, _ = lab.capacity()
        except Exception as failure:
            tally(_as_event(failure))
            tally.end()
            return
        # A run is taken to need as much memory again as its node has at rest.
        claims, needs = _claims(lab.blueprint), 2 * lab_memory(lab.lab)

        def has_room() -> bool:
            others = self._running.values()
            return not others or (
                len(others) < (self._jobs or cores)
                and needs + sum(other.memory for other in others) <= memory * USABLE
                and all(claims.isdisjoint(other.claims) for other in others)
            )

        with self._changed:
            self._changed.wait_for(has_room)
            tally.begin()
            context = multiprocessing.get_context("spawn")
            events, sender = context.Pipe(duplex=False)
            child = context.Process(target=_child, args=(self._test, tally.name, SECRETS.shown, sender))
            child.start()
            sender.close()
            assert child.pid
            self._running[tally.name] = _Running(child.pid, claims, needs)
            threading.Thread(target=self._follow, args=(tally, events, child), daemon=True).start()

    def _follow(self, tally: Tally, events: Connection, child: multiprocessing.Process) -> None:
        try:
            with events, suppress(EOFError):
                while True:
                    tally(events.recv())
            child.join()
            if child.exitcode:
                how = "was interrupted" if child.exitcode == _INTERRUPTED else f"died ({child.exitcode})"
                tally(_as_event(error(f"the test of '{tally.name}' {how}")))
            tally.end()
        finally:
            with self._changed:
                del self._running[tally.name]
                self._changed.notify_all()

    def _wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._running)

    def _interrupt(self) -> None:
        """Each clears its lab away. As with one lab, a further Ctrl-C cuts that short."""
        while self._running:
            with suppress(KeyboardInterrupt):
                for child in list(self._running.values()):
                    with suppress(ProcessLookupError):
                        os.kill(child.pid, signal.SIGINT)
                self._wait()


def _claims(blueprint: Blueprint) -> set[Hashable]:
    """What two labs cannot hold at once."""
    wanted = blueprint.wanted
    specs = wanted.containers.values()
    return {
        *(pool.subnet for network in wanted.networks.values() for pool in network.pools),
        *(number for spec in specs for ports in spec.ports for number in range(ports.first, ports.last + 1)),
        *(spec.name for spec in specs),
        *wanted.named,
        *wanted.own_images,
        *(mount for spec in specs for mount in spec.user_mounts if not mount.read_only),
    }


def _child(test: VariantTest, name: str, shows_secrets: bool, events: Connection) -> None:
    # Ctrl-C comes through the parent alone: one from the terminal too would count as a second.
    os.setpgrp()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    SECRETS.reset(shown=shows_secrets)

    def send(event: Event) -> None:
        if not events.closed:
            try:
                events.send(event)
            except BrokenPipeError:
                events.close()
                os.kill(os.getpid(), signal.SIGINT)

    try:
        _test(test, name, Reporter(send))
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None
