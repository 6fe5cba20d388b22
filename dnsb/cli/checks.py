"""`test` and `watch`."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dnsb import targets
from dnsb.checks.junit import junit
from dnsb.checks.runner import Verdict
from dnsb.cli.events import ready_line, show, workflow_for
from dnsb.console.arguments import json_argument, lab_arguments
from dnsb.console.printing import print_json
from dnsb.core.problems import LabError
from dnsb.interfaces.command import Command, Session
from dnsb.workflow import Checked, Event, Opened, Ready


def test_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("--keep", action="store_true", help="leave the lab up afterwards")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")
    json_argument(parser)


def test_command(args: Namespace, session: Session) -> int:
    began = time.monotonic()
    name = args.lab.stem
    verdicts: list[Verdict] = []

    def tell(event: Event) -> None:
        nonlocal name
        if isinstance(event, Opened):
            name = event.name
        elif isinstance(event, Verdict):
            verdicts.append(event)
        is_result = isinstance(event, Verdict) or (isinstance(event, Checked) and event.total > 0)
        if not isinstance(event, Ready) and not (args.json and is_result):
            show(event)

    try:
        workflow_for(args, tell).test(keep=args.keep)
    except LabError as failure:
        # A lab that does not start must not look, to a CI system, like one with no results or old ones.
        verdicts.append(Verdict("the lab runs", "lab", False, str(failure), time.monotonic() - began, None))
        _report(args, name, verdicts)
        raise
    _report(args, name, verdicts)
    return 0 if all(verdict.ok for verdict in verdicts) else 1


def _report(args: Namespace, name: str, verdicts: list[Verdict]) -> None:
    if args.json:
        checks = [{"name": verdict.name, "ok": verdict.ok, "detail": verdict.detail} for verdict in verdicts]
        print_json({"ok": all(verdict.ok for verdict in verdicts), "checks": checks})
    if args.junit:
        args.junit.parent.mkdir(parents=True, exist_ok=True)
        args.junit.write_bytes(junit(name, verdicts))


def watch_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)


def watch_command(args: Namespace, session: Session) -> int:
    def tell(event: Event) -> None:
        if isinstance(event, Ready):
            print(time.strftime("%H:%M:%S"), ready_line(event), flush=True)
        else:
            show(event)

    # No save could mend these two.
    args.lab.stat()
    targets.require(to_start=False)
    workflow_for(args, tell).watch()
    return 0


TEST = Command(test_arguments, test_command)
WATCH = Command(watch_arguments, watch_command)
