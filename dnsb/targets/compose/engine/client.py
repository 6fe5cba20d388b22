"""The connection to the Docker engine, and its failures as messages that give the remedy."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import docker
from docker import APIClient
from docker.errors import APIError, DockerException, NotFound
from requests import RequestException

from dnsb.core.problems import LabError, error
from dnsb.targets.compose.engine.connections import EngineLost, route_to
from dnsb.targets.compose.engine.relay import relay_to, remove_sockets

# Enough for every thread of a parallel command to keep its connection.
_CONNECTIONS = 64


def connect() -> APIClient:
    """A client for the engine that the `docker` command would use: DOCKER_HOST, else the current context."""
    if endpoint().startswith("ssh://"):
        return Engine().api
    context = os.environ.get("DOCKER_CONTEXT")
    try:
        if context and not os.environ.get("DOCKER_HOST") and docker.ContextAPI.get_context(context) is None:
            raise error(f"no Docker context is named '{context}'", hint="'docker context ls' lists them")
        return docker.from_env(max_pool_size=_CONNECTIONS).api
    except (DockerException, OSError, ValueError) as failure:
        raise _unreachable(failure) from failure


def endpoint() -> str:
    if host := os.environ.get("DOCKER_HOST"):
        return host
    try:
        context = docker.ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
    except (DockerException, OSError, ValueError):
        context = None
    return str(context.Host if context else "its default socket").replace("http+unix:", "unix:")


class Unreachable(LabError):
    """An engine does not answer."""


class Engine:
    """That of one of a lab's `machines`, or else the user's own."""

    def __init__(self, machine: str = "", address: str = "") -> None:
        self.machine = machine
        self.address = address or endpoint()
        self.is_local = not self.address.startswith(("ssh:", "tcp:", "http")) and not machine
        self._relay = relay_to(self.address) if machine or self.address.startswith("ssh://") else None

    @property
    def title(self) -> str:
        return f"the machine '{self.machine}'" if self.machine else "the Docker engine"

    @property
    def flag(self) -> str:
        """The option by which the `docker` command is given its address."""
        return "--host" if "://" in self.address else "--context"

    @cached_property
    def api(self) -> APIClient:
        with self.watched():
            return self._relay.client(_CONNECTIONS) if self._relay else connect()

    def route(self, *, alone: bool = False) -> list[str]:
        """What to put before a `docker` command for it to use this engine. `alone` is as for `attach`."""
        if self._relay is None:
            return []
        if alone:
            remove_sockets()
            return route_to(self.address)
        with self.watched():
            return route_to(self._relay.open())

    @contextmanager
    def watched(self) -> Iterator[None]:
        """If the engine is lost in the block, that is the error, whatever else came of it."""
        try:
            with engine_errors():
                yield
        except (LabError, EngineLost):
            if not (self._relay and self._relay.lost):
                raise
        if self._relay and self._relay.lost:
            message = f"cannot reach {self.title} at {self.address}: {self._relay.lost}"
            hint = f"check that 'docker {self.flag} {self.address} info' works, and asks for no password"
            raise Unreachable(error(message, hint=hint).problems)


@contextmanager
def engine_errors() -> Iterator[None]:
    """Turns what the SDK raises into a `LabError`. It also works as a decorator."""
    try:
        yield
    except APIError as failure:
        raise error(f"Docker refused: {failure.explanation or failure}") from failure
    except (DockerException, RequestException) as failure:
        raise _unreachable(failure) from failure


def _system_error(failure: BaseException) -> OSError | None:
    """The operating system's error, which the SDK wraps in three layers of its own."""
    cause: BaseException | None = failure
    while cause is not None and not (isinstance(cause, OSError) and isinstance(cause.errno, int)):
        cause = cause.__cause__ or cause.__context__
    return cause


def _unreachable(failure: Exception) -> LabError:
    cause = _system_error(failure)
    if cause and cause.errno in (errno.EACCES, errno.EPERM):
        return error(
            f"you have no permission to use the Docker engine at {endpoint()}",
            hint="run 'sudo usermod -aG docker $USER' and log in again, or use rootless Docker",
        )
    if cause and cause.errno in (errno.ENOENT, errno.ECONNREFUSED):
        return error(
            f"no Docker engine is running at {endpoint()}",
            hint="start Docker Desktop or run 'sudo systemctl start docker'; "
            "to install Docker, see https://docs.docker.com/engine/install/",
        )
    return error(
        f"cannot talk to the Docker engine at {endpoint()}: {cause.strerror if cause else failure}",
        hint="check DOCKER_HOST and 'docker context ls', and that 'docker info' works",
    )


def local_engine_if_any() -> Engine | None:
    """The user's own, if it answers. A lab with machines needs none."""
    try:
        engine = Engine()
        with engine.watched():
            engine.api.ping()
    except LabError:
        return None
    return engine


def grace_period(api: APIClient, key: str) -> int:
    """Unless it is told, the SDK gives up on a request before a long `stop_grace_period` is over."""
    seconds = api.inspect_container(key)["Config"].get("StopTimeout")
    return 10 if seconds is None else int(seconds)


def stop_container(api: APIClient, key: str) -> None:
    api.stop(key, grace_period(api, key))


def remove_container(api: APIClient, key: str, *, stop_first: bool = False, volumes: bool = True) -> None:
    """`volumes` are its unnamed ones. It may be gone, or be removing itself already."""
    try:
        with suppress(NotFound):
            if stop_first:
                stop_container(api, key)
            api.remove_container(key, force=True, v=volumes)
    except APIError as failure:
        if "already in progress" not in str(failure):
            raise
        with suppress(APIError):
            api.wait(key, condition="removed")
