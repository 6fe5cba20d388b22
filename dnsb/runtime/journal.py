"""What a round of checks found on each node. Later checks consult it, and the HTML report shows it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple


class Applied(NamedTuple):
    """One run of a node's agent. `which` is "first" or "second"; `ended` is by the monotonic clock."""

    node: str
    which: str
    ok: bool
    changed: int
    failed: int
    detail: str
    changes: Sequence[str]
    seconds: float
    ended: float


class Judged(NamedTuple):
    """What a check found wrong with one node, or ""."""

    node: str
    fault: str
    seconds: float


Entry = Applied | Judged


class Journal:
    def __init__(self) -> None:
        # For each check that has ended, the entries of its last attempt.
        self.checks: list[Sequence[Entry]] = []
        # Those of the attempt under way. Any thread may append.
        self.attempt: list[Entry] = []

    def failed_nodes(self) -> set[str]:
        """Those whose latest run failed."""
        latest = {run.node: run.ok for run in self._runs()}
        return {node for node, ok in latest.items() if not ok}

    def quiet_for(self) -> float:
        """The seconds since any agent's run ended."""
        return time.monotonic() - max((run.ended for run in self._runs()), default=0)

    def _runs(self) -> list[Applied]:
        return [entry for entries in self.checks for entry in entries if isinstance(entry, Applied)]
