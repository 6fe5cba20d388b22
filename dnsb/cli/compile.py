"""`dnsb compile`: the `compile` check by itself."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from dnsb.checks.coverage import report_coverage
from dnsb.checks.steps import CheckStep, run_steps
from dnsb.cli.checks import report_arguments, write_reports
from dnsb.cli.stream import CommandTerminal, run_workflow
from dnsb.console.arguments import lab_arguments
from dnsb.console.printing import print_json, table
from dnsb.core import compile_table
from dnsb.core.events import CheckResult, Event, Finished, Summary
from dnsb.core.problems import error
from dnsb.core.values import from_plain
from dnsb.images.agents.listed import select_listed
from dnsb.interfaces.command import Command, Session
from dnsb.report import remarks
from dnsb.report.recording import Recording
from dnsb.workflow import Workflow


def compile_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument(
        "nodes", nargs="*", metavar="NODE", help="names, NAME@PLATFORM or globs (default: all)"
    )
    report_arguments(parser)


class _CompileTerminal(CommandTerminal):
    def show(self, event: Event) -> None:
        if isinstance(event, CheckResult):
            if event.compiles and not self.json:
                results = event.compiles
                parts = [table(compile_table.rows(results)), *compile_table.warnings(results), event.detail]
                self.print("\n\n".join(filter(None, [*parts, compile_table.counts(results)])))
        elif not isinstance(event, Summary):
            super().show(event)


def compile_command(args: Namespace, session: Session) -> int:
    recording = Recording(args.lab.stem)

    def passes(workflow: Workflow) -> bool:
        running = workflow.open()
        select_listed(running.lab, args.nodes)
        check = from_plain({"compile": args.nodes or "*"}, None)
        (result,) = run_steps([CheckStep("compile", 1, check)], running, review=workflow.review)
        if not result.compiles:
            raise error(result.detail)
        if args.coverage:
            report_coverage(running, of_containers=False)
        return result.ok

    def finish(event: Event) -> None:
        if isinstance(event, Finished) and event.result != "interrupted":
            compiles = [each for result in recording.results for each in result.compiles]
            if args.json and compiles:
                print_json(list(map(remarks.compile_as_json, compiles)))
            write_reports(recording, args)

    return run_workflow(args, passes, _CompileTerminal(args), recording, finish)


COMPILE = Command(compile_arguments, compile_command)
