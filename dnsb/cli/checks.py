"""`test` and `watch`."""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

from dnsb.cli.console import colourful, note, plural, print_json, show_problems
from dnsb.cli.options import lab_arguments, lab_options
from dnsb.cli.session import json_argument, opened, readied
from dnsb.problems import LabError

if TYPE_CHECKING:
    from dnsb.runtime.checks import Verdict
    from dnsb.runtime.running import RunningLab


def test_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("--keep", action="store_true", help="leave the lab up afterwards")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")
    json_argument(parser)


def test_command(args: Namespace) -> int:
    from dnsb.runtime.checks import Verdict

    began = time.monotonic()
    name = args.lab.stem
    verdicts: list[Verdict] = []
    try:
        running = opened(args)
        name = running.name
        with running.borrowed(keep=args.keep):
            running.up()
            verdicts = _check(running, quiet=args.json)
    except LabError as failure:
        # A lab that does not start must not look, to a CI system, like one with no results or old ones.
        _report(
            args,
            name,
            [*verdicts, Verdict("the lab runs", "lab", False, str(failure), time.monotonic() - began, None)],
        )
        raise
    _report(args, name, verdicts)
    return 0 if all(verdict.ok for verdict in verdicts) else 1


def _report(args: Namespace, name: str, verdicts: list[Verdict]) -> None:
    if args.json:
        checks = [{"name": verdict.name, "ok": verdict.ok, "detail": verdict.detail} for verdict in verdicts]
        print_json({"ok": all(verdict.ok for verdict in verdicts), "checks": checks})
    if args.junit:
        from dnsb.runtime.checks.junit import junit

        args.junit.parent.mkdir(parents=True, exist_ok=True)
        args.junit.write_bytes(junit(name, verdicts))


def _check(
    running: RunningLab, *, quiet: bool = False, stop: Callable[[], bool] = lambda: False
) -> list[Verdict]:
    from dnsb.runtime.checks import run_checks

    verdicts = []
    for verdict in run_checks(running, stop):
        verdicts.append(verdict)
        if not quiet:
            print(_render(verdict), flush=True)
    total = len(running.lab.doc.get("checks") or ())
    failed = sum(not verdict.ok for verdict in verdicts)
    if not total:
        note(f"{running.name} is ready, and has no 'checks' to run")
    elif not quiet and len(verdicts) == total:
        print(
            f"{failed} of {plural(total, 'check')} failed" if failed else f"{plural(total, 'check')} passed",
            flush=True,
        )
    return verdicts


def _render(verdict: Verdict) -> str:
    word = "ok  " if verdict.ok else "FAIL"
    if colourful(sys.stdout):
        word = f"\x1b[{'32' if verdict.ok else '1;31'}m{word}\x1b[0m"
    if verdict.ok:
        short = verdict.detail if "\n" not in verdict.detail and len(verdict.detail) <= 80 else ""
        return f"{word}  {verdict.name}" + (f": {short}" if short and verdict.kind == "dns" else "")
    place = f" ({verdict.pos})" if verdict.pos else ""
    return f"{word}  {verdict.name}{place}\n{indent(verdict.detail, ' ' * 6)}"


def watch_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)


def watch_command(args: Namespace) -> int:
    from dnsb.inputs import Inputs
    from dnsb.runtime.engine import connect
    from dnsb.runtime.watch import Watcher, followed_mounts

    # No save could mend these two.
    args.lab.stat()
    connect().close()
    options = lab_options(args)
    last: RunningLab | None = None
    while True:
        began = time.monotonic()
        inputs = Inputs(options.root(args.lab))
        watcher = None
        try:
            running = opened(args, options._replace(inputs=inputs))
            watcher = Watcher(args.lab, inputs, followed_mounts(running.entries, running.project))
            if last and (last.name, last.project) != (running.name, running.project):
                note(f"the lab is now named {running.name}, so {last.name} goes down")
                last.down()
            last = running
            ready_line = readied(running, began)
            print(time.strftime("%H:%M:%S"), ready_line, flush=True)
            _check(running, stop=watcher.changed)
        except LabError as failure:
            show_problems(failure.problems)
            if watcher is None:
                note("the lab was left as it is")
        note("watching for changes; Ctrl-C stops, and leaves the lab up")
        try:
            (watcher or Watcher(args.lab, inputs)).wait()
        except KeyboardInterrupt:
            return 0
