"""Runs a command in a container and collects what it prints."""

from __future__ import annotations

import socket
import struct
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from secrets import token_hex
from typing import Any, NamedTuple

from docker import APIClient

from dnsb.problems import LabError
from dnsb.runtime.engine import engine_errors

# The status that `timeout(1)` gives too.
TIMED_OUT = 124
# Docker cannot end what it was asked to exec, so each command carries a mark by which it is found.
_KILL_MARKED = 'for p in /proc/[0-9]*; do grep -qsF "$0" "$p/environ" && kill -9 "${p#/proc/}"; done'


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


@engine_errors()
def execute(
    api: APIClient,
    container: str,
    argv: Sequence[str],
    *,
    stdin: bytes | None = None,
    timeout: float | None = None,
) -> Result:
    """A command that outlasts `timeout` is killed, and has the code `TIMED_OUT`."""
    mark = f"DNSB_EXEC={token_hex(8)}"
    words = [str(word) for word in argv]
    job = api.exec_create(container, words, stdin=stdin is not None, environment=[mark])["Id"]
    streams = {1: bytearray(), 2: bytearray()}
    try:
        _exchange(api.exec_start(job, socket=True), stdin, timeout, streams)
        while (state := api.exec_inspect(job))["Running"]:
            time.sleep(0.01)
        code = state["ExitCode"]
    except (TimeoutError, KeyboardInterrupt) as stop:
        with suppress(LabError), engine_errors():
            api.exec_start(api.exec_create(container, ["sh", "-c", _KILL_MARKED, mark])["Id"])
        if isinstance(stop, KeyboardInterrupt):
            raise
        code = TIMED_OUT
        streams[2] += f"stopped after {timeout:g} s\n".encode()
    return Result(code, streams[1].decode(errors="replace"), streams[2].decode(errors="replace"))


def _exchange(
    channel: Any, stdin: bytes | None, timeout: float | None, streams: dict[int, bytearray]
) -> None:
    connection = getattr(channel, "_sock", channel)
    # The SDK's own reader bypasses this buffer, and so loses output that arrived along with the headers.
    reader = channel._response.raw._fp.fp
    deadline = None if timeout is None else time.monotonic() + timeout

    def read(size: int) -> bytes:
        connection.settimeout(None if deadline is None else max(0.001, deadline - time.monotonic()))
        try:
            return bytes(reader.read(size))
        except ConnectionResetError:
            # The command ended without reading all of its input.
            return b""

    def feed(data: bytes) -> None:
        with suppress(OSError):
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)

    try:
        if stdin is not None:
            connection.settimeout(timeout)
            threading.Thread(target=feed, args=(stdin,), daemon=True).start()
        while len(header := read(8)) == 8:
            stream, size = struct.unpack(">BxxxL", header)
            streams[1 if stream == 1 else 2] += read(size)
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError
    finally:
        channel._response.close()
        connection.close()
