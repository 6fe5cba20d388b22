"""Follows a lab's containers, links and queries, whoever changes them."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dnsb.core.events import Reader, Services, ServiceState
from dnsb.core.problems import LabError, as_problems
from dnsb.runtime import links
from dnsb.runtime.base import Instance
from dnsb.runtime.running import RunningLab
from dnsb.ui.taps import Taps

# Seconds between two looks.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 5
# Links are slow to read. That is done at each look for this long after a change, and else this rarely.
_LINK_SECONDS = 10
# How long a round waits for new taps, so that the queries of its checks are seen.
_TAP_SECONDS = 2


def _state_of(instance: Instance | None) -> str:
    if instance is None:
        return "absent"
    if not instance.running:
        return instance.state
    return "ready" if instance.ready else str(instance.health)


class Monitor:
    def __init__(self, emit: Reader) -> None:
        self._emit = emit
        self.running: RunningLab | None = None
        self.services = Services([], {})
        self.instances: Mapping[str, Instance] = {}
        self._taps: Taps | None = None
        self._links: Mapping[str, Mapping[str, Any]] = {}
        self._links_read = 0.0
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def follow(self, running: RunningLab) -> None:
        """Takes each new build."""
        is_first, self.running = self.running is None, running
        if is_first:
            self._taps = Taps(running, self._emit)
            threading.Thread(target=self._keep_looking, daemon=True).start()

    def _keep_looking(self) -> None:
        while not self._closed.is_set():
            began = time.monotonic()
            self.look()
            # A large lab, or a remote one, is looked at less often.
            self._closed.wait(min(_LONGEST_PAUSE, max(_SHORTEST_PAUSE, 4 * (time.monotonic() - began))))

    def look(self, *, with_links: bool = False) -> None:
        with self._lock:
            if self._closed.is_set() or not (self.running and self._taps):
                return
            try:
                now = self._survey(self.running, self._taps, with_links)
            except Exception as failure:
                now = Services([], {}, as_problems(failure)[0].message)
            if now != self.services:
                self.services = now
                self._emit(now)

    def _survey(self, running: RunningLab, taps: Taps, with_links: bool) -> Services:
        self.instances = instances = running.instances()
        taps.update(running, instances, _TAP_SECONDS)
        now = time.time()
        if (
            with_links
            or now - running.last_locked() < _LINK_SECONDS
            or now - self._links_read > _LINK_SECONDS
        ):
            # A helper that is just being replaced does not answer. The next look finds its successor.
            with suppress(LabError):
                self._links = {name: link.as_data() for name, link in links.in_force(running).items()}
                self._links_read = now
        states = []
        for name in running.lab.services:
            instance = instances.get(name)
            states.append(
                ServiceState(name, _state_of(instance), instance and instance.exit_code, *taps.state(name))
            )
        return Services(states, self._links)

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            if self._taps:
                self._taps.close()
