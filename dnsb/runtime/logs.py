"""The logs of several services, as one stream of lines."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from queue import SimpleQueue
from typing import NamedTuple

from dnsb.runtime.base import Instance
from dnsb.runtime.deployment import Deployment


class LogLine(NamedTuple):
    time: str
    service: str
    text: str


def text_lines(chunks: Iterable[bytes]) -> Iterator[str]:
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        yield from (line.decode(errors="replace") for line in whole)
    if rest:
        yield rest.decode(errors="replace")


def _lines(service: str, chunks: Iterable[bytes]) -> Iterator[LogLine]:
    for line in text_lines(chunks):
        time, _, text = line.rstrip("\r").partition(" ")
        yield LogLine(time, service, text)


def log_lines(
    lab: Deployment, instances: Sequence[Instance], tail: int | None, follow: bool
) -> Iterator[LogLine]:
    """In order of time. With `follow`, as they come, until all the containers have stopped."""

    def stream(container: Instance) -> Iterator[LogLine]:
        return _lines(container.service, lab.runtime.logs(container, tail, follow=follow, timed=True))

    if not follow:
        yield from sorted(
            (line for container in instances for line in stream(container)), key=lambda line: line.time
        )
        return
    arrived: SimpleQueue[LogLine | Exception | None] = SimpleQueue()

    def relay(container: Instance) -> None:
        try:
            for line in stream(container):
                arrived.put(line)
            arrived.put(None)
        except Exception as failure:
            arrived.put(failure)

    for instance in instances:
        threading.Thread(target=relay, args=(instance,), daemon=True).start()
    for _ in instances:
        while (item := arrived.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
