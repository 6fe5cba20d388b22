"""Programs that stay alive in containers, so that what is slow to load is loaded once.

A worker reads one JSON object a line, and answers each with a line that has the same `id`, in any order.
It must end when its input does, once a run that has begun is over. So none stays behind when dnsb ends.
"""

from __future__ import annotations

import json
import subprocess
import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from queue import SimpleQueue
from typing import Any

from dnsb.core.problems import LabError, error
from dnsb.core.words import quoted
from dnsb.runtime.base import Instance, Runtime

Message = dict[str, Any]
# A worker takes about a tenth of this.
_MIB_EACH = 1024
_LINES = 10


def _no_answer(service: str, said: Iterable[str]) -> LabError:
    return error(f"dnsb's program in '{service}' ended with no answer{quoted(list(said)[-_LINES:])}")


def _ask_once(
    runtime: Runtime, instance: Instance, argv: Sequence[str], request: Mapping[str, Any]
) -> Message:
    result = runtime.exec(instance, argv, stdin=json.dumps({**request, "id": 1}).encode() + b"\n")
    try:
        return dict(json.loads(result.stdout.rstrip("\n").rpartition("\n")[2]))
    except (ValueError, TypeError):
        raise _no_answer(instance.service, result.output.splitlines()) from None


class _Worker:
    def __init__(self, service: str, command: Sequence[str]) -> None:
        self._service = service
        # A session of its own keeps the terminal's Ctrl-C from it: dnsb decides what is finished first.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._lock = threading.Lock()
        self._ids = count(1)
        self._said: deque[str] = deque(maxlen=_LINES)
        self.waiting: dict[int, SimpleQueue[Message | None]] = {}
        self.alive = True
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, request: Mapping[str, Any]) -> SimpleQueue[Message | None]:
        """The answer will be put into the queue, or None if the worker ends first."""
        box: SimpleQueue[Message | None] = SimpleQueue()
        with self._lock:
            if not self.alive:
                box.put(None)
                return box
            number = next(self._ids)
            self.waiting[number] = box
            assert self._process.stdin
            with suppress(BrokenPipeError):
                self._process.stdin.write(json.dumps({**request, "id": number}).encode() + b"\n")
                self._process.stdin.flush()
        return box

    def receive(self, box: SimpleQueue[Message | None]) -> Message:
        if (answer := box.get()) is None:
            raise _no_answer(self._service, self._said)
        return answer

    def close(self) -> None:
        with self._lock, suppress(BrokenPipeError):
            self.alive = False
            assert self._process.stdin
            self._process.stdin.close()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                try:
                    answer = json.loads(line)
                    self.waiting.pop(answer["id"]).put(answer)
                except (ValueError, KeyError, TypeError):
                    self._said.append(line.decode(errors="replace").rstrip())
        self.close()
        self._process.wait()
        for box in self.waiting.values():
            box.put(None)


class Workers:
    """They last from one round of `watch` to the next. Any thread may ask."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The one that was asked longest ago comes first.
        self._kept: dict[tuple[str, ...], _Worker] = {}
        self._most = 0

    def ask(
        self, runtime: Runtime, instance: Instance, argv: Sequence[str], request: Mapping[str, Any]
    ) -> Message:
        """Starts `argv` unless it runs already. An answer with `stale` has a new worker asked instead."""
        key = (instance.id, *argv)
        try:
            command = runtime.attach(instance, argv, terminal=False, user=None)
        except LabError:
            # No program here can hold a stream open, so each request starts a worker.
            return _ask_once(runtime, instance, argv, request)
        while True:
            with self._lock:
                worker = self._kept.pop(key, None)
                new = not (worker and worker.alive)
                if worker is None or new:
                    self._make_room(runtime)
                    worker = _Worker(instance.service, command)
                self._kept[key] = worker
                box = worker.send(request)
            answer = worker.receive(box)
            if new or not answer.get("stale"):
                return answer
            worker.close()

    def close(self) -> None:
        with self._lock:
            while self._kept:
                self._kept.popitem()[1].close()

    def _make_room(self, runtime: Runtime) -> None:
        if not self._most:
            _, memory, streams = runtime.capacity()
            self._most = max(2, min(memory // _MIB_EACH, streams or memory))
        self._kept = {key: worker for key, worker in self._kept.items() if worker.alive}
        idle = [key for key, worker in self._kept.items() if not worker.waiting]
        for key in idle[: max(0, len(self._kept) + 1 - self._most)]:
            self._kept.pop(key).close()
