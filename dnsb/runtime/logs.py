"""The logs of several services, as one stream of lines."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from queue import SimpleQueue
from typing import NamedTuple

from dnsb.runtime.base import Instance
from dnsb.runtime.deployment import Deployment


class Line(NamedTuple):
    time: str
    service: str
    text: str


def _lines(service: str, chunks: Iterable[bytes]) -> Iterator[Line]:
    def line(data: bytes) -> Line:
        time, _, text = data.decode(errors="replace").rstrip("\r").partition(" ")
        return Line(time, service, text)

    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        yield from map(line, whole)
    if rest:
        yield line(rest)


def log_lines(
    lab: Deployment, instances: Sequence[Instance], tail: int | None, follow: bool
) -> Iterator[Line]:
    """In order of time. With `follow`, as they come, until all the containers have stopped."""

    def stream(one: Instance) -> Iterator[Line]:
        return _lines(one.service, lab.runtime.logs(one, tail, follow=follow, timed=True))

    if not follow:
        yield from sorted((line for one in instances for line in stream(one)), key=lambda line: line.time)
        return
    arrived: SimpleQueue[Line | Exception | None] = SimpleQueue()

    def relay(one: Instance) -> None:
        try:
            for line in stream(one):
                arrived.put(line)
            arrived.put(None)
        except Exception as failure:
            arrived.put(failure)

    for one in instances:
        threading.Thread(target=relay, args=(one,), daemon=True).start()
    for _ in instances:
        while (item := arrived.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
