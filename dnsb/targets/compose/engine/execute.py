"""Runs a command in a container and collects what it prints.

The SDK's own reader loses output that arrives along with the HTTP headers, so it is not used.
"""

from __future__ import annotations

import struct
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from secrets import token_hex

from docker import APIClient
from docker.errors import create_api_error_from_http_exception
from requests import HTTPError, Response
from urllib3.exceptions import ProtocolError

from dnsb.core.problems import LabError
from dnsb.runtime.base import TIMED_OUT, Result
from dnsb.targets.compose.engine.client import Engine, engine_errors
from dnsb.targets.compose.engine.program import docker_command

# Docker cannot end what it was asked to exec, so each command carries a mark by which it is found.
_KILL_MARKED = 'for p in /proc/[0-9]*; do grep -qsF "$0" "$p/environ" && kill -9 "${p#/proc/}"; done'

# The exit status, or None if the time ran out; then stdout and stderr.
_Ended = tuple[int | None, bytes, bytes]


def docker_exec(route: Sequence[str], *arguments: str) -> list[str]:
    return [*route, docker_command(), "exec", *arguments]


@engine_errors()
def execute(
    engine: Engine, container: str, argv: Sequence[str], stdin: bytes | None, timeout: float | None
) -> Result:
    """A command that outlasts `timeout` is killed, and has the code `TIMED_OUT`."""
    api, mark = engine.api, f"DNSB_EXEC={token_hex(8)}"
    words = [str(word) for word in argv]
    code = None
    try:
        if stdin is None:
            code, out, err = _read(api, api.exec_create(container, words, environment=[mark])["Id"], timeout)
        else:
            command = docker_exec(engine.route(), "-i", "--env", mark, container, *words)
            code, out, err = _feed(command, stdin, timeout)
    finally:
        if code is None:
            with suppress(LabError), engine_errors():
                api.exec_start(api.exec_create(container, ["sh", "-c", _KILL_MARKED, mark])["Id"])
    if code is None:
        code, err = TIMED_OUT, err + f"stopped after {timeout:g} s\n".encode()
    return Result(code, out.decode(errors="replace"), err.decode(errors="replace"))


def _feed(argv: list[str], stdin: bytes, timeout: float | None) -> _Ended:
    """Input has to end while output goes on, which Docker's own client can do over any connection."""
    try:
        done = subprocess.run(argv, input=stdin, capture_output=True, timeout=timeout, start_new_session=True)
    except subprocess.TimeoutExpired as late:
        return None, late.stdout or b"", late.stderr or b""
    return done.returncode, done.stdout, done.stderr


def _read(api: APIClient, job: str, timeout: float | None) -> _Ended:
    response = api.post(
        f"{api.base_url}/v{api.api_version}/exec/{job}/start", json={"Tty": False}, stream=True
    )
    try:
        response.raise_for_status()
    except HTTPError as failure:
        create_api_error_from_http_exception(failure)
    out, err = bytearray(), bytearray()
    reader = threading.Thread(target=_collect, args=(response, out, err), daemon=True)
    reader.start()
    reader.join(timeout)
    if reader.is_alive():
        return None, bytes(out), bytes(err)
    while (state := api.exec_inspect(job))["Running"]:
        time.sleep(0.01)
    return state["ExitCode"], bytes(out), bytes(err)


def _collect(response: Response, out: bytearray, err: bytearray) -> None:
    """Each frame has a header with its stream and its size. A lost engine shows in the next call to it."""
    with response, suppress(ProtocolError):
        while len(header := response.raw.read(8)) == 8:
            stream, size = struct.unpack(">BxxxL", header)
            (out if stream == 1 else err).extend(response.raw.read(size))


@engine_errors()
def exit_with_zero(
    api: APIClient, commands: Sequence[tuple[str, Sequence[str]]], timeout: float
) -> list[bool]:
    """Runs each command in its container, detached. That keeps the connection, which output would use up."""
    jobs = []
    for container, argv in commands:
        jobs.append(api.exec_create(container, list(argv), stdout=False, stderr=False)["Id"])
        api.exec_start(jobs[-1], detach=True)
    deadline = time.monotonic() + timeout

    def code(job: str) -> int | None:
        while (
            (state := api.exec_inspect(job))["Running"] or state["ExitCode"] is None
        ) and time.monotonic() < deadline:
            time.sleep(0.02)
        return None if state["Running"] else state["ExitCode"]

    return [code(job) == 0 for job in jobs]
