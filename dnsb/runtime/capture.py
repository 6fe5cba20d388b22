"""Captures a service's packets, with tcpdump in a container that shares its network stack."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from secrets import token_hex
from typing import TYPE_CHECKING, BinaryIO

from docker.errors import APIError
from docker.types import LogConfig
from docker.utils.socket import STDOUT, frames_iter

from dnsb.problems import error
from dnsb.runtime.engine import engine_errors
from dnsb.runtime.toolbox import client_image

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# tcpdump stops when its input closes, so a killed dnsb leaves no container behind.
_UNTIL_HANGUP = 'exec 3<&0; (cat <&3; kill -TERM $$) >/dev/null 2>&1 & exec tcpdump "$@"'


@engine_errors()
def capture(
    running: RunningLab,
    service: str,
    out: BinaryIO,
    *,
    interface: str,
    expression: Sequence[str],
    seconds: float | None,
    listening: Callable[[], None],
) -> int:
    """Writes pcap data to `out`, for `seconds` or until Ctrl-C. Returns the number of packets."""
    api = running.api
    options = ["-i", interface, "-n", "-p", "-U", "--immediate-mode", "-Z", "root", "-w", "-"]
    sidecar = api.create_container(
        client_image(running),
        name=f"dnsb-tool-{token_hex(6)}",
        entrypoint=["sh", "-c", _UNTIL_HANGUP, "tcpdump", *options, "--", *expression],
        stdin_open=True,
        labels={"dnsb.tool": running.name},
        host_config=api.create_host_config(
            network_mode=f"container:{running.container_id(service)}",
            auto_remove=True,
            cap_add=["NET_RAW"],
            log_config=LogConfig(type="none"),
        ),
    )["Id"]
    said = bytearray()
    failures: list[OSError] = []
    started = threading.Event()
    ended = threading.Event()

    def relay(connection: object) -> None:
        try:
            for stream, data in frames_iter(connection, tty=False):  # type: ignore[no-untyped-call]
                if stream == STDOUT:
                    out.write(data)
                    out.flush()
                else:
                    said.extend(data)
                    if b"listening on" in said:
                        started.set()
        except OSError as failure:
            failures.append(failure)
        finally:
            ended.set()
            started.set()

    try:
        connection = api.attach_socket(sidecar, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        threading.Thread(target=relay, args=(connection,), daemon=True).start()
        api.start(sidecar)
        started.wait()
        if not ended.is_set():
            with suppress(KeyboardInterrupt):
                listening()
                ended.wait(seconds)
            with suppress(APIError):
                api.kill(sidecar, "SIGTERM")
            ended.wait(10)
    finally:
        with suppress(APIError):
            api.remove_container(sidecar, force=True)
    if failures:
        raise failures[0]
    if count := re.search(rb"(\d+) packets? captured", said):
        return int(count[1])
    raise error(f"cannot capture in '{service}': {said.decode(errors='replace').strip() or 'tcpdump ended'}")
