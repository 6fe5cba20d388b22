"""Prints the workflow's progress and events."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from textwrap import indent

from dnsb.checks.runner import Verdict
from dnsb.console.arguments import lab_options
from dnsb.console.printing import colourful, note, show_problems
from dnsb.core.words import plural, some
from dnsb.runtime.progress import Reporter
from dnsb.runtime.update import Changes
from dnsb.workflow import Checked, Event, Failed, Opened, Ready, Renamed, Waiting, Workflow

_LOGGED_STATUS_SECONDS = 10


class Console(Reporter):
    """Shows the status in place on a terminal. A log gets a line now and then."""

    def __init__(self) -> None:
        # A signal's handler may report while its thread holds this.
        self._lock = threading.RLock()
        self._shown = False
        self._last_line = time.monotonic()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Keeps the status out of the way of what the block prints."""
        with self._lock:
            self.status("")
            yield
            self._last_line = time.monotonic()

    def step(self, text: str) -> None:
        with self.aside():
            note(text)

    def status(self, text: str) -> None:
        with self._lock:
            if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
                if text or self._shown:
                    print(_in_place(text), end="", file=sys.stderr, flush=True)
                self._shown = bool(text)
            elif text and time.monotonic() - self._last_line > _LOGGED_STATUS_SECONDS:
                self.step(text.replace("\n  ", "; "))


def _in_place(text: str) -> str:
    """Replaces the last status. The cursor stays on the first line, so nothing above it is ever erased."""
    columns, rows = shutil.get_terminal_size()
    first, *rest = (line[: columns - 1] for line in text.split("\n")[: max(1, rows - 1)])
    below = "".join(f"\n{line}" for line in rest) + f"\x1b[{len(rest)}A\r" if rest else ""
    # With wrapping off, since wide letters take more room than was counted.
    return f"\r\x1b[J\x1b[?7l{below}{first}\x1b[?7h"


def show(event: Event) -> None:
    """What every command prints, unless it has something else to say about the event."""
    match event:
        case Opened():
            show_problems(event.warnings)
        case Ready() if summary := _summary(event.running.changes):
            note(summary)
        case Verdict():
            print(_render(event), flush=True)
        case Checked(total=0):
            note(f"{event.name} is ready, and has no 'checks' to run")
        case Checked() if len(event.verdicts) == event.total:
            failed, checks = sum(not verdict.ok for verdict in event.verdicts), plural(event.total, "check")
            print(f"{failed} of {checks} failed" if failed else f"{checks} passed", flush=True)
        case Renamed():
            note(f"the lab is now named {event.new}, so {event.old} goes down")
        case Failed():
            show_problems(event.problems)
            if not event.built:
                note("the lab was left as it is")
        case Waiting():
            note("watching for changes; Ctrl-C stops, and leaves the lab up")


def workflow_for(args: Namespace, tell: Callable[[Event], None] = show) -> Workflow:
    # Being told to end, as by a CI job's cancellation, cleans up just as Ctrl-C does.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console()

    def tell_aside(event: Event) -> None:
        with console.aside():
            tell(event)

    keep = getattr(args, "keep_caches", False)
    return Workflow(args.lab, lab_options(args), tell=tell_aside, reporter=console, keep_caches=keep)


def ready_line(event: Ready) -> str:
    did = _summary(event.running.changes) or "no container changed"
    return f"{event.running.name} is ready ({event.seconds:.1f} s): {did}"


def _summary(changes: Changes) -> str:
    return "; ".join(f"{verb} {some(names)}" for verb, names in changes._asdict().items() if names)


def _render(verdict: Verdict) -> str:
    word = "ok  " if verdict.ok else "FAIL"
    if colourful(sys.stdout):
        word = f"\x1b[{'32' if verdict.ok else '1;31'}m{word}\x1b[0m"
    if verdict.ok:
        short = verdict.detail if "\n" not in verdict.detail and len(verdict.detail) <= 80 else ""
        return f"{word}  {verdict.name}" + (f": {short}" if short and verdict.shows_result else "")
    place = f" ({verdict.pos})" if verdict.pos else ""
    return f"{word}  {verdict.name}{place}\n{indent(verdict.detail, ' ' * 6)}"
