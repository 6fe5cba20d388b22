"""Connections to a remote engine through the `docker` command, so with the user's ssh and TLS settings."""

from __future__ import annotations

import os
import re
import shutil
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from tempfile import TemporaryFile

from dnsb.core.words import quoted
from dnsb.targets.compose.engine.program import docker_command

_PING = b"HEAD /_ping HTTP/1.1\r\nHost: docker\r\n\r\n"
_TLS = ("DOCKER_TLS", "DOCKER_TLS_VERIFY")


class EngineLost(Exception):
    """The engine gives no answer. The text says why."""


def route_to(address: str) -> list[str]:
    """Leads the `docker` command that follows it to a value for DOCKER_HOST, or to a context."""
    variable, other = ("DOCKER_HOST", "DOCKER_CONTEXT")[:: 1 if "://" in address else -1]
    unset = [other, *(() if address.startswith("tcp://") else _TLS)]
    return [shutil.which("env") or "/usr/bin/env", *(f"-u{name}" for name in unset), f"{variable}={address}"]


class EngineConnection:
    """One connection to the engine, which has answered on it."""

    def __init__(self, route: Sequence[str], seconds: float) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs, TemporaryFile("w+", errors="replace") as said:
            # A session of its own, so that the connection outlives a Ctrl-C and can clean up.
            self._process = subprocess.Popen(
                [*route, docker_command(), "system", "dial-stdio"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=said,
                start_new_session=True,
            )
            theirs.close()
            try:
                self.version = self.ping(seconds)
            except BaseException as failure:
                self.close()
                said.seek(0)
                if isinstance(failure, EngineLost) and (lines := said.read().strip().splitlines()):
                    raise EngineLost(f"{failure}{quoted(lines[-5:])}") from None
                raise

    def ping(self, seconds: float) -> str:
        """Returns the version of the engine's API."""
        answer = b""
        self.socket.settimeout(seconds)
        try:
            self.socket.sendall(_PING)
            while b"\r\n\r\n" not in answer and (more := self.socket.recv(4096)):
                answer += more
        except TimeoutError:
            raise EngineLost(f"no answer in {seconds} s") from None
        except OSError:
            pass
        self.socket.settimeout(None)
        if not (match := re.search(rb"(?im)^api-version: *([0-9.]+)", answer)):
            raise EngineLost("what answers there is no Docker engine" if answer else "the connection failed")
        return match[1].decode()

    def cut(self) -> None:
        shut(self.socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self.socket.close()
        if self._process.poll() is None:
            # If it is only asked, `docker` waits for ssh to give up.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def shut(connection: socket.socket, how: int) -> None:
    with suppress(OSError):
        connection.shutdown(how)
