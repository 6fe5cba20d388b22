"""Connects the user's terminal to containers: their logs, or a command in one."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from queue import SimpleQueue
from typing import NamedTuple

from dnsb.problems import error
from dnsb.runtime.deployment import Deployment, Instance
from dnsb.runtime.engine import engine_errors


class Line(NamedTuple):
    time: str
    service: str
    text: str


def exec_argv(
    lab: Deployment, service: str, command: Sequence[str], *, terminal: bool, user: str | None
) -> list[str]:
    """The command line that runs `command` in a service. Docker's own client deals with the terminal."""
    instance = lab.running(service)
    if not (docker := shutil.which("docker")):
        raise error(
            "the 'docker' command is not installed", hint="see https://docs.docker.com/engine/install/"
        )
    return [
        docker,
        "exec",
        "-it" if terminal else "-i",
        *(["--user", user] if user else []),
        instance.id,
        *command,
    ]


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
        with engine_errors():
            chunks = lab.api.logs(
                one.id, stream=True, follow=follow, timestamps=True, tail="all" if tail is None else tail
            )
            yield from _lines(one.service, chunks)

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
