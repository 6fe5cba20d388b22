"""The results that the page shows: those of the last round of `watch`, or of the last `dnsb test` from it.

`watch` keeps one variant of a matrix up. The others are tested after it, until the next save.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from dnsb.core.events import (
    Error,
    Event,
    Finished,
    InVariant,
    Reader,
    Status,
    Summary,
    Topology,
    VariantResult,
    Variants,
    Waiting,
)
from dnsb.core.problems import LabError
from dnsb.report.recording import Recording
from dnsb.runner.variants import Tally
from dnsb.runtime.progress import Reporter
from dnsb.ui.commands import CommandResult, CommandRunner
from dnsb.ui.feed import Feed

T = TypeVar("T")


class Round:
    def __init__(self, name: str, by: str) -> None:
        self.test = Recording(name)
        # "watch" or "test".
        self.by = by
        self.status = ""
        # When its last check ended. None while any is still to come.
        self.ended: datetime | None = None


class Rounds:
    """A reader of the events of `watch`."""

    def __init__(self, name: str, feed: Feed, commands: CommandRunner) -> None:
        self._name, self._feed, self._commands = name, feed, commands
        self._lock = threading.RLock()
        self._shown = self._watched = Round(name, "watch")
        self._variants: Sequence[str] = ()
        self._read: Reader = self._reader(self._watched)
        self._is_whole = True
        self.topology: Topology | None = None
        # Set once the first build has failed, or the monitor has it.
        self.built = threading.Event()

    def look(self, at: Callable[[Round], T]) -> T:
        with self._lock:
            return at(self._shown)

    def begin(self, variants: Sequence[str]) -> None:
        """`watch` begins a round, with the first of `variants` if there are any."""
        self._watched, self._variants, self._is_whole = self._show("watch"), variants, True
        self._read = self._reader(self._watched)
        if variants:
            self._read(Variants(variants))
            self._read = Tally(variants[0], Reporter(self._read))
        self._read(Status("building"))

    def __call__(self, event: Event) -> None:
        if isinstance(event, Topology):
            self.topology = event
            self._feed(event)
        elif isinstance(event, Waiting):
            self._end_watching()
            self._feed(event)
        elif isinstance(event, Finished):
            self._feed(event)
        else:
            self._read(event)
        if isinstance(event, Summary):
            self._is_whole = event.passed + event.failed == event.total
        if isinstance(event, Error):
            self.built.set()

    def test(self) -> CommandResult:
        """`dnsb test`, whose results replace those that are shown."""
        current = self._show("test")
        try:
            return self._commands.run("test", reader=self._reader(current), is_wanted=self._is_shown(current))
        finally:
            self._end(current)

    def _end_watching(self) -> None:
        """A round that a save has cut short never ends: the next replaces it."""
        if not self._is_whole:
            return
        if isinstance(self._read, Tally):
            self._read.end()
        if self._variants[1:]:
            work = (self._watched, self._variants[1:])
            threading.Thread(target=self._test_variants, args=work, daemon=True).start()
        else:
            self._end(self._watched)

    def _test_variants(self, current: Round, names: Sequence[str]) -> None:
        read = self._reader(current)
        with suppress(LabError):
            for name in names:
                tally = Tally(name, Reporter(read))
                tally(Status(f"testing the variant {name}"))
                own = _own_events(tally)
                self._commands.run("test", variant=name, reader=own, is_wanted=self._is_shown(current))
                tally.end()
            self._end(current)

    def _show(self, by: str) -> Round:
        with self._lock:
            self._shown = current = Round(self._name, by)
            self._feed.begin_round()
        self._commands.stop_unwanted()
        return current

    def _is_shown(self, current: Round) -> Callable[[], bool]:
        return lambda: self._shown is current

    def _reader(self, current: Round) -> Reader:
        def read(event: Event) -> None:
            inner = event.event if isinstance(event, InVariant) else event
            with self._lock:
                # To a reader of the stream, `finished` means that `dnsb ui` has ended.
                if self._shown is current and not isinstance(inner, Finished | Topology):
                    current.test(event)
                    current.status = inner.text if isinstance(inner, Status) else current.status
                    self._feed(event)

        return read

    def _end(self, current: Round) -> None:
        with self._lock:
            current.ended = datetime.now(UTC)
            self._reader(current)(Status(""))


def _own_events(tally: Tally) -> Reader:
    """Of a `dnsb test` of one variant, without what that says of the matrix."""

    def read(event: Event) -> None:
        if not isinstance(event, Variants | VariantResult):
            tally(event.event if isinstance(event, InVariant) else event)

    return read
