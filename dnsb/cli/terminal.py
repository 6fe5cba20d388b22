"""Prints the stream of events for a person."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from textwrap import indent
from typing import TYPE_CHECKING, TextIO

from dnsb.console.printing import is_terminal, note, painter, show_problems, table
from dnsb.core import compile_table
from dnsb.core.events import (
    Built,
    Case,
    CheckResult,
    CheckStarted,
    CodeWarning,
    CompileResult,
    Error,
    Event,
    NodeResult,
    Progress,
    Ready,
    Renamed,
    Status,
    Steps,
    Summary,
    Topology,
    Waiting,
)
from dnsb.core.words import plural, some
from dnsb.report import remarks
from dnsb.runtime.update import Changes

if TYPE_CHECKING:
    from rich.live import Live

_LOGGED_STATUS_SECONDS = 10
_CASE_WORDS = {
    "passed": ("ok", "green"),
    "failed": ("FAIL", "bold red"),
    "skipped": ("skip", "yellow"),
    "not run": ("FAIL  not run:", "bold red"),
}


class Terminal:
    """What every command prints. A command that has more to say about an event overrides `show`."""

    # Whether a check's cases are listed even if they pass.
    lists_cases = False

    def __init__(self, results: TextIO | None = None) -> None:
        """Results go to `results`, by default stdout. All else goes to stderr."""
        self.results = results or sys.stdout
        self._live: Live | None = None
        self._last_line = time.monotonic()
        # Of this round. Many nodes, and both runs of each, give the same.
        self._warned: set[str] = set()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Status):
            self._show_status(event.text)
        elif not isinstance(event, Topology | Steps | CheckStarted | NodeResult | Case | CompileResult):
            self._clear_status()
            self.show(event)

    def show(self, event: Event) -> None:
        match event:
            case Progress():
                self.note(event.text)
            case Built():
                show_problems(warning.as_problem() for warning in event.warnings)
                self._warned.clear()
                for line in event.stand_ins:
                    self.note(remarks.stand_in(line))
            case Ready() if changes := changes_of(event):
                self.note(changes)
            case CodeWarning() if str(event) not in self._warned:
                self._warned.add(str(event))
                self.note(f"{event} ({event.node})")
            case CheckResult():
                below = [*self._case_lines(event), *remarks.skipped(event)]
                self.print("\n      ".join([self._check_line(event), *below]))
            case Summary(total=0):
                self.note(f"{event.lab} is ready, and has no 'checks' to run")
            case Summary() if event.passed + event.failed == event.total:
                checks = plural(event.total, "check")
                passed = f"{remarks.coverage(event)}\n{checks} passed"
                self.print(f"{event.failed} of {checks} failed" if event.failed else passed)
            case Renamed():
                self.note(f"the lab is now named {event.new}, so the containers of {event.old} are removed")
            case Error():
                show_problems(problem.as_problem() for problem in event.problems)
                if event.lab_unchanged:
                    self.note("the lab was left as it is")
            case Waiting():
                self.note("watching for changes; Ctrl-C stops, and leaves the lab up")

    def print(self, text: str) -> None:
        print(text, file=self.results, flush=True)
        self._last_line = time.monotonic()

    def note(self, text: str) -> None:
        note(text)
        self._last_line = time.monotonic()

    def _show_status(self, text: str) -> None:
        """In place on a terminal. A log gets a line now and then."""
        if not text:
            self._clear_status()
        elif is_terminal(sys.stderr):
            from rich.console import Console
            from rich.live import Live
            from rich.text import Text

            if self._live is None:
                console = Console(stderr=True, force_terminal=True)
                self._live = Live(
                    console=console,
                    auto_refresh=False,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start()
            self._live.update(Text(text, no_wrap=True, overflow="crop"), refresh=True)
        elif time.monotonic() - self._last_line > _LOGGED_STATUS_SECONDS:
            self.note(text.replace("\n  ", "; "))

    def _clear_status(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _check_line(self, result: CheckResult) -> str:
        paint = painter(self.results)
        marks = f" [{said}]" if (said := remarks.marks(result)) else ""
        counts = f": {remarks.cases(result)}" if result.cases or result.compiles else ""
        above = f"\n{indent(_compiles(result), ' ' * 6)}" if result.compiles else ""
        if not result.ok:
            place = f" ({result.location})" if result.location else ""
            head = f"{paint('FAIL', 'bold red')}  {result.name}{place}{counts}{marks}{above}"
            return f"{head}\n{indent(result.detail, ' ' * 6)}".rstrip()
        is_short = "\n" not in result.detail and 0 < len(result.detail) <= 80
        detail = f": {result.detail}" if is_short and result.shows_result else ""
        return f"{paint('ok  ', 'green')}  {result.name}{counts or detail}{marks}{above}"

    def _case_lines(self, result: CheckResult) -> Iterator[str]:
        """Failures come last, nearest to the prompt."""
        paint = painter(self.results)
        for case, nodes in sorted(remarks.folded_cases(result), key=lambda pair: not pair[0].ok):
            if self.lists_cases or case.status != "passed":
                word, style = _CASE_WORDS[case.status]
                where = f"{nodes and f' on {nodes}'}{case.place and f' ({case.place})'}"
                yield f"{paint(word.ljust(4), style)}  {case.name}{where}"
                yield from (f"      {line}" for line in case.detail.splitlines() if case.status != "passed")


def _compiles(result: CheckResult) -> str:
    return "\n".join([table(compile_table.rows(result.compiles)), *compile_table.warnings(result.compiles)])


def ready_line(event: Ready) -> str:
    return f"{event.lab} is ready ({event.seconds:.1f} s): {changes_of(event) or 'no container changed'}"


def changes_of(event: Ready) -> str:
    changes = {verb: getattr(event, verb) for verb in Changes._fields}
    return "; ".join(f"{verb} {some(names)}" for verb, names in changes.items() if names)
