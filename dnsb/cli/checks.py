"""`test` and `watch`."""

from __future__ import annotations

import os
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from dnsb.checks.junit import junit
from dnsb.checks.runner import Verdict
from dnsb.cli.events import ready_line, show, workflow_for
from dnsb.console.arguments import json_argument, keep_caches_argument, lab_arguments
from dnsb.console.printing import print_json
from dnsb.core import lazy
from dnsb.core.problems import LabError, error
from dnsb.interfaces.command import Command, Session
from dnsb.report import destination
from dnsb.runtime.running import RunningLab
from dnsb.workflow import Checked, Event, Opened, Ready

if TYPE_CHECKING:
    from dnsb.report import results, survey
else:
    results = lazy.Module("dnsb.report.results")
    survey = lazy.Module("dnsb.report.survey")


def test_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("--keep", action="store_true", help="leave the lab up afterwards")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the results as one web page")
    keep_caches_argument(parser)
    json_argument(parser)


class _Test:
    """Gathers what the reports need, however far the lab gets."""

    def __init__(self, args: Namespace) -> None:
        self._args = args
        self._began = time.monotonic()
        self._opened: Opened | None = None
        self._running: RunningLab | None = None
        self._verdicts: list[Verdict] = []

    def tell(self, event: Event) -> None:
        if isinstance(event, Opened):
            self._opened = event
        elif isinstance(event, Ready):
            self._running = event.running
        elif isinstance(event, Verdict):
            self._verdicts.append(event)
        is_result = isinstance(event, Verdict) or (isinstance(event, Checked) and event.total > 0)
        if not isinstance(event, Ready) and not (self._args.json and is_result):
            show(event)

    def report(self, failure: LabError | None = None) -> None:
        args, opened, verdicts = self._args, self._opened, self._verdicts
        name, seconds = opened.name if opened else args.lab.stem, time.monotonic() - self._began
        if failure:
            # A lab that does not start must not look, to a CI system, like one with no results or old ones.
            verdicts = [*verdicts, Verdict("the lab runs", "lab", False, str(failure), seconds, None)]
        if args.json:
            checks = [{"name": one.name, "ok": one.ok, "detail": one.detail} for one in verdicts]
            print_json({"ok": all(one.ok for one in verdicts), "checks": checks})
        if args.junit:
            destination.write(args.junit, junit(name, verdicts))
        if args.html:
            lab = survey.survey(opened.context, opened.blueprint.edges) if opened else None
            found = self._running.journal.checks if self._running else []
            destination.write(args.html, results.results_page(name, lab, verdicts, found, seconds).encode())


def test_command(args: Namespace, session: Session) -> int:
    _probe_reports(args)
    test = _Test(args)
    try:
        verdicts = workflow_for(args, test.tell).test(keep=args.keep)
    except LabError as failure:
        try:
            test.report(failure)
        except LabError as unwritten:
            raise LabError([*failure.problems, *unwritten.problems]) from failure
        raise
    test.report()
    return 0 if all(verdict.ok for verdict in verdicts) else 1


def _probe_reports(args: Namespace) -> None:
    taken = {os.path.realpath(args.lab): "the lab file"}
    for flag, path in (("--junit", args.junit), ("--html", args.html)):
        if path:
            if other := taken.get(os.path.realpath(path)):
                raise error(f"{flag} would write over {other}, '{path}'")
            taken[os.path.realpath(path)] = f"the file of {flag}"
            destination.probe(path)


def watch_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    keep_caches_argument(parser)


def watch_command(args: Namespace, session: Session) -> int:
    def tell(event: Event) -> None:
        if isinstance(event, Ready):
            print(time.strftime("%H:%M:%S"), ready_line(event), flush=True)
        else:
            show(event)

    # No save could mend these two.
    args.lab.stat()
    workflow = workflow_for(args, tell)
    workflow.require_engine()
    workflow.watch()
    return 0


TEST = Command(test_arguments, test_command)
WATCH = Command(watch_arguments, watch_command)
