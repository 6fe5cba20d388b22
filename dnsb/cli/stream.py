"""Connects a command to the stream of events: its readers, `--events`, and the last event."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from dnsb.cli.terminal import Terminal
from dnsb.console.arguments import lab_options
from dnsb.core.event_json import event_as_data
from dnsb.core.events import Diagnostic, Error, Event, Finished, Reader
from dnsb.core.problems import as_problems, error
from dnsb.report import destination
from dnsb.runtime.progress import Reporter
from dnsb.workflow import Workflow


def events_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--events",
        type=Path,
        metavar="FILE",
        help="write each event as a line of JSON as it happens; - means stdout",
    )


def strict_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--strict", action="store_true", help="fail on any warning, of the code or of the lab"
    )


class CommandTerminal(Terminal):
    """For a command that takes `--events`. If those go to stdout, it has nothing else."""

    def __init__(self, args: Namespace) -> None:
        super().__init__(sys.stderr if _events_on_stdout(args) else sys.stdout)
        self.json: bool = getattr(args, "json", False)


def _events_on_stdout(args: Namespace) -> bool:
    return str(args.events) == "-"


def end_like_ctrl_c() -> None:
    """Being told to end, as by a CI job's cancellation, then cleans up just as Ctrl-C does."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def workflow_for(args: Namespace, reporter: Reporter | None = None) -> Workflow:
    end_like_ctrl_c()
    stream = reporter or Reporter(Terminal())

    def count(doing: str, done: int, total: int) -> None:
        stream.status(f"{doing}: {done}/{total}" if done < total else "")

    return Workflow(
        args.lab,
        lab_options(args)._replace(say=stream.step, progress=count),
        reporter=stream,
        keep_caches=getattr(args, "keep_caches", False),
        with_topology=any(getattr(args, flag, None) for flag in ("html", "events", "draws")),
        strict=getattr(args, "strict", False),
        coverage=getattr(args, "coverage", False),
    )


def run_workflow(args: Namespace, work: Callable[[Workflow], bool], *readers: Reader) -> int:
    """Returns the exit status. `work` says whether all went well. An error becomes an event too."""
    began = time.monotonic()
    _probe_outputs(args)
    with _event_file(args) as writers:
        reporter = Reporter(*writers, *readers)
        try:
            ok = work(workflow_for(args, reporter))
        except KeyboardInterrupt:
            reporter.emit(Finished("interrupted", time.monotonic() - began))
            raise
        except BrokenPipeError:
            raise
        except Exception as failure:
            reporter.emit(Error(list(map(Diagnostic.of, as_problems(failure)))))
            reporter.emit(Finished("failed", time.monotonic() - began))
            if args.debug:
                raise
            return 1
        reporter.emit(Finished("ok" if ok else "failed", time.monotonic() - began))
        return 0 if ok else 1


def _probe_outputs(args: Namespace) -> None:
    """Finds now what would fail after a long run. No older report is left to pass for this run's."""
    if _events_on_stdout(args) and getattr(args, "json", False):
        raise error("--json and '--events -' would both write to stdout", hint="give --events a file")
    taken = {os.path.realpath(args.lab): "the lab file"}
    for flag in ("junit", "html", *(() if _events_on_stdout(args) else ["events"])):
        if path := getattr(args, flag, None):
            if other := taken.get(os.path.realpath(path)):
                raise error(f"--{flag} would write over {other}, '{path}'")
            taken[os.path.realpath(path)] = f"the file of --{flag}"
            destination.probe(path)
    for flag in ("junit", "html"):
        if path := getattr(args, flag, None):
            destination.clear(path)


@contextmanager
def _event_file(args: Namespace) -> Iterator[list[Reader]]:
    if args.events is None:
        yield []
        return
    with nullcontext(sys.stdout) if _events_on_stdout(args) else destination.opened(args.events) as file:

        def write(event: Event) -> None:
            print(json.dumps(event_as_data(event)), file=file, flush=True)

        yield [write]
