"""How slow work tells what it is doing, and how it stays whole when it is interrupted."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dnsb.core.events import Event, Progress, Reader, Status
from dnsb.core.secrets import SECRETS

_TICK_SECONDS = 0.5
_MOST_NODES = 12


class Reporter:
    """The stream of events: it hides their secrets, and hands each to every reader, from any thread."""

    def __init__(self, *readers: Reader) -> None:
        self._readers = readers
        # A signal's handler may report while its thread holds this.
        self._lock = threading.RLock()
        self._status = ""

    def emit(self, event: Event) -> None:
        event = SECRETS.hide(event)
        with self._lock:
            for reader in self._readers:
                reader(event)

    @contextmanager
    def collected(self) -> Iterator[list[Event]]:
        """The events of the block, as well."""
        events: list[Event] = []
        readers, self._readers = self._readers, (*self._readers, events.append)
        try:
            yield events
        finally:
            self._readers = readers

    def step(self, text: str) -> None:
        """Something happened that is worth a line of its own."""
        self.emit(Progress(text))

    def status(self, text: str) -> None:
        with self._lock:
            if text or self._status:
                self._status = text
                self.emit(Status(text))


class NodeProgress:
    """Which nodes are at what. Workers only take notes; a thread of its own reports, so they never wait."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        # By node: what it is doing, and since when.
        self._busy: dict[str, tuple[str, float]] = {}
        self._done: set[str] = set()

    def at(self, node: str, doing: str = "") -> None:
        self._busy[node] = (doing, time.monotonic())

    def done(self, node: str) -> None:
        self._busy.pop(node, None)
        self._done.add(node)

    @contextmanager
    def shown(self, title: str, total: int) -> Iterator[None]:
        """Reports on `total` nodes while the block runs. Work that ends before the first tick shows none."""
        self._busy, self._done = {}, set()
        over, reporting = threading.Event(), threading.Lock()

        def tick() -> None:
            while not over.wait(_TICK_SECONDS):
                with reporting:
                    if not over.is_set():
                        self._reporter.status(self._describe(title, total))

        threading.Thread(target=tick, daemon=True).start()
        try:
            yield
        finally:
            over.set()
            with reporting:
                self._reporter.status("")

    def _describe(self, title: str, total: int) -> str:
        """The nodes that have taken longest come first."""
        busy = sorted(self._busy.copy().items(), key=lambda item: item[1][1])
        now = time.monotonic()
        lines = [f"{title}: {len(self._done)} of {total} done"]
        for node, (doing, since) in busy[:_MOST_NODES]:
            lines.append(f"  {node}: {doing}{', ' if doing else ''}{now - since:.0f} s")
        if len(busy) > _MOST_NODES:
            lines.append(f"  and {len(busy) - _MOST_NODES} more")
        return "\n".join(lines)


@contextmanager
def uninterrupted(reporter: Reporter, doing: str) -> Iterator[None]:
    """Holds a first Ctrl-C back until the block ends. A second one gets through at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held = False

    def hold(number: int, frame: object) -> None:
        nonlocal held
        if held:
            raise KeyboardInterrupt
        held = True
        reporter.step(f"finishing {doing} first; press Ctrl-C again to stop now")

    before = {number: signal.signal(number, hold) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if held:
        raise KeyboardInterrupt
