"""What the commands that need Docker share: finding the lab, and showing progress."""

from __future__ import annotations

import shutil
import signal
import sys
import threading
import time
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from dnsb.cli.console import note, show_problems
from dnsb.cli.options import lab_arguments, lab_options
from dnsb.runtime.progress import Reporter, some

if TYPE_CHECKING:
    from dnsb.pipeline.options import Options
    from dnsb.runtime.deployment import Deployment
    from dnsb.runtime.running import RunningLab
    from dnsb.runtime.update import Changes

_LOGGED_STATUS_SECONDS = 10


class Console(Reporter):
    """Shows the status in place on a terminal. A log gets a line now and then."""

    def __init__(self) -> None:
        self._shown = False
        self._last_line = time.monotonic()

    def step(self, text: str) -> None:
        self.status("")
        note(text)
        self._last_line = time.monotonic()

    def status(self, text: str) -> None:
        if sys.stderr.isatty():
            if text or self._shown:
                width = shutil.get_terminal_size().columns - 1
                print(f"\r\x1b[K{text[:width]}", end="", file=sys.stderr, flush=True)
            self._shown = bool(text)
        elif text and time.monotonic() - self._last_line > _LOGGED_STATUS_SECONDS:
            self.step(text)


def json_argument(parser: ArgumentParser, meaning: str = "print the result as JSON") -> None:
    parser.add_argument("--json", action="store_true", help=meaning)


def optional_lab(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    lab = next(action for action in parser._actions if action.dest == "lab")
    lab.nargs, lab.required = "?", False


def _console() -> Console:
    # Being told to end, as by a CI job's cancellation, cleans up just as Ctrl-C does.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    return Console()


def opened(args: Namespace, options: Options | None = None) -> RunningLab:
    """Builds the lab and prints its warnings."""
    from dnsb.pipeline.build import build_lab

    options = options or lab_options(args)
    built = build_lab(args.lab, options)
    show_problems(built.warnings)

    from dnsb.runtime.running import open_built

    return open_built(built, args.lab, options, _console())


def started(args: Namespace) -> RunningLab:
    """Builds the lab, brings it up to date, and returns when it is ready."""
    running = opened(args)
    if summary := summarize(running.up()):
        note(summary)
    return running


def deployed(args: Namespace) -> Deployment:
    """The lab as it was last built, which is found even while its file is broken."""
    from dnsb.pipeline import compile_lab
    from dnsb.pipeline.build import find_project
    from dnsb.runtime.deployment import Deployment

    options = lab_options(args)
    if project := find_project(args.lab, options):
        return Deployment.at(project, _console())
    # The output may have been deleted while the containers live on.
    from dnsb.runtime.running import RunningLab

    return RunningLab(compile_lab(args.lab, options), _console())


def readied(running: RunningLab, began: float) -> str:
    """Brings the lab up to date, and returns the line that says what it took."""
    did = summarize(running.up()) or "no container changed"
    return f"{running.name} is ready ({time.monotonic() - began:.1f} s): {did}"


def summarize(changes: Changes) -> str:
    return "; ".join(f"{verb} {some(names)}" for verb, names in changes._asdict().items() if names)
