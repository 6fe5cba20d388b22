"""A program that goes on printing lines, in a container or in a helper, until its input ends."""

from __future__ import annotations

import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from docker import APIClient
from docker.types import LogConfig
from docker.utils.socket import SocketError, frames_iter

from dnsb.runtime.base import Helper, Instance
from dnsb.targets.compose.engine.client import engine_errors, remove_container
from dnsb.targets.compose.engine.helpers import create_helper


class AttachedStream:
    def __init__(self, api: APIClient, connection: Any, helper: str = "") -> None:
        self._api, self._connection, self._helper = api, connection, helper
        # The SDK gives a file around the socket, except over TLS.
        self._socket: socket.socket = getattr(connection, "_sock", connection)

    def chunks(self) -> Iterator[bytes]:
        try:
            with suppress(OSError, SocketError):
                self._socket.sendall(b"\n")
                yield from (data for _, data in frames_iter(self._connection, tty=False))  # type: ignore[no-untyped-call]
        finally:
            self._connection.close()
            self._socket.close()

    @engine_errors()
    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if self._helper:
            remove_container(self._api, self._helper)


@engine_errors()
def exec_stream(api: APIClient, instance: Instance, argv: Sequence[str]) -> AttachedStream:
    job = api.exec_create(instance.id, list(argv), stdin=True, user="0")["Id"]
    return AttachedStream(api, api.exec_start(job, socket=True))


@engine_errors()
def helper_stream(api: APIClient, lab: str, helper: Helper) -> AttachedStream:
    key = create_helper(api, lab, helper, host={"log_config": LogConfig(type="none")}, stdin_open=True)
    try:
        connection = api.attach_socket(key, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        api.start(key)
    except BaseException:
        remove_container(api, key)
        raise
    return AttachedStream(api, connection, key)
