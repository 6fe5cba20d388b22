"""The agents' runs in a round of checks. Later checks consult it."""

from __future__ import annotations

import time


class Journal:
    def __init__(self) -> None:
        # By node: whether its latest run succeeded, and when that ended. Any thread may add one.
        self._latest: dict[str, tuple[bool, float]] = {}

    def note(self, node: str, ok: bool) -> None:
        self._latest[node] = ok, time.monotonic()

    def failed_nodes(self) -> set[str]:
        return {node for node, (ok, _) in self._latest.items() if not ok}

    def quiet_for(self) -> float:
        """The seconds since any agent's run ended."""
        return time.monotonic() - max((ended for _, ended in self._latest.values()), default=0)
