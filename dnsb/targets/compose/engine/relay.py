"""A socket that leads to a remote engine, by an `EngineConnection` for each client.

The SDK, Compose and `docker` all use it. So their logins take turns, and all of them end once the engine
stops answering. The SDK's own way over ssh takes paramiko, whose import would slow every command.
"""

from __future__ import annotations

import atexit
import os
import resource
import shutil
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any

from docker import APIClient
from docker.transport import UnixHTTPAdapter

from dnsb.core.paths import TEMPLATES
from dnsb.core.scratch import temporary_folder
from dnsb.targets.compose.engine.connections import EngineConnection, EngineLost, route_to, shut

# How long the first login may take; a later one, to a machine that may be busy; and the answer to a ping.
_FIRST_SECONDS, _LOGIN_SECONDS, _PING_SECONDS = 10, 60, 15
_PING_EVERY = 3
# By default sshd begins to refuse at ten unfinished logins.
_LOGINS_AT_ONCE = 6


class _OnePool(UnixHTTPAdapter):
    """The SDK keeps connections by URL, which here would mean a login for nearly every request."""

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        return super().get_connection("http+docker://localhost", proxies)


class Relay:
    def __init__(self, address: str) -> None:
        self._address = address
        self._opening = threading.Lock()
        self._turns = threading.Semaphore(_LOGINS_AT_ONCE)
        self._connections: set[EngineConnection] = set()
        self._spare: list[EngineConnection] = []
        self._path = self._version = ""
        self._client: APIClient | None = None
        # Why the engine counts as out of reach. Until that is cleared, nothing waits for it again.
        self.lost = ""

    @cached_property
    def _folder(self) -> str:
        return str(_FOLDERS.enter_context(temporary_folder("ssh")))

    @cached_property
    def _route(self) -> list[str]:
        """With an `ssh` first on the PATH that has all connections share one login."""
        os.chmod(shutil.copyfile(TEMPLATES / "machines/ssh", f"{self._folder}/ssh"), 0o700)
        return [*route_to(self._address), f"PATH={self._folder}:{os.environ.get('PATH', os.defpath)}"]

    def open(self) -> str:
        """The socket, as a value for DOCKER_HOST."""
        with self._opening:
            if self.lost:
                raise EngineLost(self.lost)
            if not self._version:
                try:
                    self._spare = [EngineConnection(self._route, _FIRST_SECONDS)]
                except EngineLost as failure:
                    self.lost = str(failure)
                    raise
                self._version = self._spare[0].version
                _in_background(self._ping_forever)
            if not self._path:
                self._listen()
        return f"unix://{self._path}"

    def client(self, connections: int) -> APIClient:
        host = self.open()
        if self._client is None:
            # A busy engine may take long over a request, and `_ping_forever` ends those to a lost one.
            api = APIClient(host, version=self._version, timeout=600)
            api.mount("http+docker://", _OnePool(f"http+{host}", max_pool_size=connections))
            self._client = api
        return self._client

    def _listen(self) -> None:
        # Each connection takes two descriptors, and the usual limit would not do for many machines.
        with suppress(ValueError, OSError):
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard % 2**63, 10240)), hard))
        listener = socket.create_server(f"{self._folder}/engine", family=socket.AF_UNIX, backlog=1024)
        self._path = f"{self._folder}/engine"

        def serve() -> None:
            while True:
                _in_background(self._carry, listener.accept()[0])

        _in_background(serve)

    def _carry(self, client: socket.socket) -> None:
        with client, suppress(EngineLost, OSError):
            connection = self._take_connection()
            self._connections.add(connection)
            try:
                if not self.lost:
                    _in_background(_copy, client, connection.socket)
                    _copy(connection.socket, client)
            finally:
                self._connections.discard(connection)
                shut(client, socket.SHUT_RDWR)
                connection.close()

    def _take_connection(self) -> EngineConnection:
        with suppress(IndexError):
            return self._spare.pop()
        with self._turns:
            if self.lost:
                raise EngineLost(self.lost)
            return EngineConnection(self._route, _LOGIN_SECONDS)

    def _ping_forever(self) -> None:
        """A cut link closes no connection, so a command would wait for its answer for ever."""
        connection = None
        try:
            while True:
                time.sleep(_PING_EVERY)
                connection = connection or EngineConnection(self._route, _PING_SECONDS)
                connection.ping(_PING_SECONDS)
        except EngineLost as failure:
            with self._opening:
                self.lost, self._version = str(failure), ""
                for other in (*self._connections, *self._spare):
                    other.cut()
            if connection:
                connection.close()


_RELAYS: dict[str, Relay] = {}
_FOLDERS = ExitStack()


def remove_sockets() -> None:
    """At the end of this process, which `exec` brings about with no cleaning up."""
    _FOLDERS.close()


atexit.register(remove_sockets)


def relay_to(address: str) -> Relay:
    """One for each address. An engine that was lost is tried anew."""
    relay = _RELAYS.setdefault(address, Relay(address))
    relay.lost = ""
    return relay


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 18):
            sink.sendall(data)
    shut(sink, socket.SHUT_WR)
