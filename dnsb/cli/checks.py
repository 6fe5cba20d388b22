"""`test` and `watch`."""

from __future__ import annotations

import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from functools import partial
from pathlib import Path

from dnsb.builder import variants
from dnsb.cli.results import ResultsTerminal
from dnsb.cli.stream import CommandTerminal, events_argument, run_workflow, strict_argument, workflow_for
from dnsb.cli.terminal import ready_line
from dnsb.console.arguments import json_argument, keep_caches_argument, lab_arguments, lab_options
from dnsb.console.printing import note, print_json, show
from dnsb.core.events import Event, Finished, Ready
from dnsb.core.model import ONLY_VARIANT, Variant
from dnsb.core.paths import absolute
from dnsb.core.problems import LabError, error
from dnsb.interfaces.command import Command, Session
from dnsb.report import destination, remarks
from dnsb.report.junit import junit
from dnsb.report.recording import Recording
from dnsb.runtime.progress import Reporter
from dnsb.workflow import Workflow


def test_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("--keep", action="store_true", help="leave the lab up, with the tested nodes in it")
    parser.add_argument("--reuse", action="store_true", help="judge the nodes as they are, not fresh ones")
    parser.add_argument(
        "--upgrade-from", metavar="REF", help="converge with the code of this commit first, then test"
    )
    parser.add_argument(
        "--list", action="store_true", help="print the names of the variants, and run nothing"
    )
    parser.add_argument(
        "--jobs",
        type=_count,
        metavar="N",
        help="test at most N variants at once (default: one for each core)",
    )
    keep_caches_argument(parser)
    report_arguments(parser)


def report_arguments(parser: ArgumentParser) -> None:
    strict_argument(parser)
    parser.add_argument("--coverage", action="store_true", help="list the code that no node has reached")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the results as one web page")
    events_argument(parser)
    json_argument(parser)


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"'{text}' is not a positive number")
    return int(text)


def test_command(args: Namespace, session: Session) -> int:
    if args.list:
        return _list_variants(args)
    test = Recording(args.lab.stem)

    def finish(event: Event) -> None:
        if isinstance(event, Finished) and event.result != "interrupted":
            if args.json:
                print_json(test.as_json())
            write_reports(test, args)

    def passes(workflow: Workflow) -> bool:
        if args.upgrade_from is not None and args.reuse:
            raise error("--upgrade-from needs fresh nodes, so it cannot go with --reuse")
        if not (names := variant_names(workflow)):
            return _test(args, workflow)
        from dnsb.runner.variants import VariantTest, test_variants

        variant_test = VariantTest(partial(_variant_workflow, args, names[0]), partial(_test, args))
        return test_variants(names, variant_test, workflow.reporter, args.jobs)

    return run_workflow(args, passes, ResultsTerminal(args), test, finish)


def _test(args: Namespace, workflow: Workflow) -> bool:
    if args.upgrade_from is None:
        results = workflow.test(keep=args.keep, reuse=args.reuse)
    else:
        from dnsb.runner.upgrade import test_upgrade

        results = test_upgrade(workflow, args.upgrade_from, keep=args.keep)
    return all(result.ok for result in results)


def variant_folder(output: Path, name: str) -> Path:
    return Path(f"{absolute(output)}{Variant(name).suffix}")


def variant_names(workflow: Workflow) -> list[str]:
    # The build will say all that is wrong.
    with suppress(LabError):
        return variants(workflow.path, workflow.options)
    return []


def _variant_workflow(args: Namespace, first: str, name: str, reporter: Reporter) -> Workflow:
    """The folder of `-o` goes to the first variant that is tested. The others get folders beside it."""
    output = args.output_dir
    if output and name != first:
        output = variant_folder(output, name)
    return workflow_for(Namespace(**vars(args) | {"variant": name, "output_dir": output}), reporter)


def _list_variants(args: Namespace) -> int:
    if flag := next((flag for flag in ("junit", "html", "events", "coverage") if getattr(args, flag)), None):
        raise error(f"--list runs nothing, so it has nothing for --{flag}")
    names = variants(args.lab, lab_options(args)) or [ONLY_VARIANT]
    if args.json:
        print_json(names)
    else:
        show("\n".join(names))
    return 0


def write_reports(test: Recording, args: Namespace) -> None:
    if coverage := test.coverage():
        say = note if args.json or str(args.events) == "-" else show
        say("\n".join(["", *remarks.unreached(coverage)]))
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


class WatchTerminal(CommandTerminal):
    def show(self, event: Event) -> None:
        if isinstance(event, Ready):
            self.print(f"{time.strftime('%H:%M:%S')} {ready_line(event)}")
        else:
            super().show(event)


def watch_command(args: Namespace, session: Session) -> int:
    def watch(workflow: Workflow) -> bool:
        workflow.require_watchable()
        workflow.watch()
        return True

    return run_workflow(args, watch, WatchTerminal(args))


TEST = Command(test_arguments, test_command)
WATCH = Command(watch_arguments, watch_command)
