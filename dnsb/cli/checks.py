"""`test` and `watch`."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dnsb.cli.stream import CommandTerminal, events_argument, run_workflow, strict_argument
from dnsb.cli.terminal import ready_line
from dnsb.console.arguments import json_argument, keep_caches_argument, lab_arguments
from dnsb.console.printing import print_json
from dnsb.core.events import CheckResult, Event, Finished, Ready, Summary
from dnsb.interfaces.command import Command, Session
from dnsb.report import destination
from dnsb.report.junit import junit
from dnsb.report.recording import Recording
from dnsb.workflow import Workflow


def test_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("--keep", action="store_true", help="leave the lab up, with the tested nodes in it")
    parser.add_argument("--reuse", action="store_true", help="judge the nodes as they are, not fresh ones")
    strict_argument(parser)
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the results as one web page")
    keep_caches_argument(parser)
    events_argument(parser)
    json_argument(parser)


class _TestTerminal(CommandTerminal):
    def show(self, event: Event) -> None:
        is_result = isinstance(event, CheckResult | Summary)
        if not isinstance(event, Ready) and not (self.json and is_result):
            super().show(event)


def test_command(args: Namespace, session: Session) -> int:
    test = Recording(args.lab.stem)

    def write_reports(event: Event) -> None:
        if isinstance(event, Finished) and event.result != "interrupted":
            _write_reports(test, args)

    def passes(workflow: Workflow) -> bool:
        return all(result.ok for result in workflow.test(keep=args.keep, reuse=args.reuse))

    return run_workflow(args, passes, _TestTerminal(args), test, write_reports)


def _write_reports(test: Recording, args: Namespace) -> None:
    if args.json:
        print_json(test.as_json())
    if args.junit:
        destination.write(args.junit, junit(test))
    if args.html:
        from dnsb.report.html_report import results_page

        destination.write(args.html, results_page(test).encode())


def watch_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    strict_argument(parser)
    keep_caches_argument(parser)
    events_argument(parser)


class _WatchTerminal(CommandTerminal):
    def show(self, event: Event) -> None:
        if isinstance(event, Ready):
            self.print(f"{time.strftime('%H:%M:%S')} {ready_line(event)}")
        else:
            super().show(event)


def watch_command(args: Namespace, session: Session) -> int:
    def watch(workflow: Workflow) -> bool:
        # No save could mend these two.
        args.lab.stat()
        workflow.require_engine()
        workflow.watch()
        return True

    return run_workflow(args, watch, _WatchTerminal(args))


TEST = Command(test_arguments, test_command)
WATCH = Command(watch_arguments, watch_command)
