"""An engine at `ssh://`, reached through the `docker` command, and so with the user's own ssh settings.

The SDK's way takes paramiko, whose import would slow every command for everyone.
"""

from __future__ import annotations

import atexit
import shutil
import socket
import subprocess
import threading
from functools import cache
from tempfile import mkdtemp
from typing import Any

from docker import APIClient
from docker.transport import UnixHTTPAdapter

from dnsb.core.problems import error
from dnsb.core.words import quoted
from dnsb.targets.compose.program import docker_command


class _OnePool(UnixHTTPAdapter):
    """The SDK keeps connections by URL, which here would mean a login for nearly every request."""

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        return super().get_connection("http+docker://localhost", proxies)


def connect_over_ssh(host: str, connections: int) -> APIClient:
    path, version = _relay(host)
    api = APIClient(f"unix://{path}", version=version)
    api.mount("http+docker://", _OnePool(f"http+unix://{path}", max_pool_size=connections))
    return api


@cache
def _relay(host: str) -> tuple[str, str]:
    """A socket that leads to the engine, and the version of its API."""
    docker = [docker_command(), "--host", host]
    asked = subprocess.run(
        [*docker, "version", "--format={{.Server.APIVersion}}"],
        capture_output=True,
        text=True,
        errors="replace",
    )
    if asked.returncode:
        said = quoted(asked.stderr.strip().splitlines())
        raise error(
            f"cannot talk to the Docker engine at {host}:{said}", hint="check that 'docker info' works"
        )
    folder = mkdtemp(prefix="dnsb-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    listener = socket.create_server(f"{folder}/engine", family=socket.AF_UNIX)
    threading.Thread(target=_serve, args=(listener, [*docker, "system", "dial-stdio"]), daemon=True).start()
    return f"{folder}/engine", asked.stdout.strip()


def _serve(listener: socket.socket, argv: list[str]) -> None:
    while True:
        with listener.accept()[0] as client:
            # A session of its own, so that the connection outlives a Ctrl-C and can clean up.
            process = subprocess.Popen(
                argv,
                stdin=client.fileno(),
                stdout=client.fileno(),
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()
