"""The stream of events as JSON, for any number of pages. Each reads at its own pace, and none holds it up."""

from __future__ import annotations

import json
import threading
from collections import deque
from itertools import islice

from dnsb.core.event_json import event_as_data
from dnsb.core.events import Event, Query, Response, Services, Topology, Traffic

_MOST_BEHIND = 5000
# What a reader that comes late is given.
_OF_ROUND, _OF_QUERIES = 2000, 400


class Feed:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._count = 0
        self._recent: deque[str] = deque(maxlen=_MOST_BEHIND)
        # Each with its place in the stream.
        self._latest: dict[type, tuple[int, str]] = {}
        self._round: deque[tuple[int, str]] = deque(maxlen=_OF_ROUND)
        self._queries: deque[tuple[int, str]] = deque(maxlen=_OF_QUERIES)

    def __call__(self, event: Event) -> None:
        text = json.dumps(event_as_data(event))
        with self._lock:
            self._count += 1
            self._recent.append(text)
            if isinstance(event, Topology | Services | Traffic):
                self._latest[type(event)] = self._count, text
            else:
                kept = self._queries if isinstance(event, Query | Response) else self._round
                kept.append((self._count, text))

    def begin_round(self) -> None:
        with self._lock:
            self._round.clear()

    def backlog(self) -> tuple[list[str], int]:
        """What still holds, and the place from which to go on."""
        with self._lock:
            kept = sorted([*self._latest.values(), *self._round, *self._queries])
            return [text for _, text in kept], self._count

    def since(self, place: int) -> list[str] | None:
        """None for a reader that has fallen too far behind."""
        with self._lock:
            if self._count - place > len(self._recent):
                return None
            return list(islice(reversed(self._recent), self._count - place))[::-1]
