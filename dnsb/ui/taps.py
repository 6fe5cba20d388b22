"""Keeps a program on the network stack of each service that runs, which hears its DNS packets."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress

from dnsb.core.events import Reader
from dnsb.core.problems import LabError, as_problems
from dnsb.images.dns.query.traffic import LISTENING, QueryLog, tap_program
from dnsb.runtime.base import Instance, ProgramStream
from dnsb.runtime.logs import text_lines
from dnsb.runtime.running import RunningLab

# Each takes a connection to the engine, of which a process may hold no more than 256 on macOS.
_MOST_TAPS = 100
_AGAIN_SECONDS = 5
_REPORT_SECONDS = 0.03


def tapped_services(running: RunningLab) -> list[str]:
    """DNS servers come first, then what may be one. A query is seen if either of its ends is among these."""

    def rank(name: str) -> int:
        spec = running.specs[name]
        return 0 if spec.caches else 1 if spec.cached else 3 if spec.host else 2

    # A router would report what it forwards. On the host's network, a tap would hear what is not the lab's.
    services = running.lab.services.values()
    names = [service.name for service in services if service.lab_interface and not service.is_router]
    streams = running.capacity().streams
    return sorted(names, key=rank)[: min(_MOST_TAPS, streams // 2) if streams else _MOST_TAPS]


class _Tap(threading.Thread):
    def __init__(self, running: RunningLab, instance: Instance, log: QueryLog) -> None:
        super().__init__(daemon=True)
        self._running, self.instance, self._log = running, instance, log
        self._stream: ProgramStream | None = None
        self._is_closed = False
        self.is_listening = False
        self.error = ""
        self.again = 0.0
        # Set when it listens, or has given up.
        self.settled = threading.Event()

    def run(self) -> None:
        try:
            self.error = self._listen()
        except Exception as failure:
            self.error = as_problems(failure)[0].message
        finally:
            self._log.forget(self.instance.service)
            self.again = time.monotonic() + (_AGAIN_SECONDS if self.error else 0)
            self.is_listening = False
            self.settled.set()

    def _listen(self) -> str:
        """Returns why it could not."""
        name, said = self.instance.service, ""
        program = tap_program(self._running.lab.services[name])
        for stream in self._running.tool_streams(self.instance, program):
            self._stream = stream
            with closing(stream):
                for line in () if self._is_closed else text_lines(stream.chunks()):
                    if self.is_listening:
                        self._log.hear(name, line)
                    elif line == LISTENING:
                        self.is_listening = True
                        self.settled.set()
                    else:
                        said = line
            if self.is_listening or self._is_closed:
                return ""
        return said or "the program that hears them has ended"

    def close(self) -> None:
        self._is_closed = True
        if self._stream:
            with suppress(LabError):
                self._stream.close()


class Taps:
    """One thread at a time may use it."""

    def __init__(self, running: RunningLab, emit: Reader) -> None:
        self._log = QueryLog(running.lab, emit)
        self._taps: dict[str, _Tap] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._report, daemon=True).start()

    def _report(self) -> None:
        while not self._closed.wait(_REPORT_SECONDS):
            self._log.report()

    def update(self, running: RunningLab, instances: Mapping[str, Instance], patience: float) -> None:
        """Taps what has started. It waits for the new ones, but for no longer than `patience` seconds."""
        self._log.follow(running.lab)
        wanted = {
            n: instances[n] for n in tapped_services(running) if n in instances and instances[n].running
        }
        for name, tap in list(self._taps.items()):
            is_outdated = name not in wanted or wanted[name].id != tap.instance.id
            if is_outdated or not (tap.is_alive() or time.monotonic() < tap.again):
                self._taps.pop(name).close()
        new = [_Tap(running, one, self._log) for name, one in wanted.items() if name not in self._taps]
        for tap in new:
            self._taps[tap.instance.service] = tap
            tap.start()
        deadline = time.monotonic() + patience
        for tap in new:
            tap.settled.wait(max(0, deadline - time.monotonic()))

    def state(self, service: str) -> tuple[bool, str]:
        """Whether it is heard, and else why not, if that was tried."""
        tap = self._taps.get(service)
        return (tap.is_listening, tap.error) if tap else (False, "")

    def close(self) -> None:
        self._closed.set()
        for tap in self._taps.values():
            tap.close()
        # One that is making its helper removes that itself.
        deadline = time.monotonic() + 10
        for tap in self._taps.values():
            tap.join(max(0, deadline - time.monotonic()))
