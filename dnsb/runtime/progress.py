"""How slow work tells what it is doing, and how it stays whole when it is interrupted."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Reporter:
    """Says nothing. The command line has a subclass that prints."""

    def step(self, text: str) -> None:
        """Something happened that is worth a line of its own."""

    def status(self, text: str) -> None:
        """What is going on now. It replaces the last status; empty text clears that."""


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
