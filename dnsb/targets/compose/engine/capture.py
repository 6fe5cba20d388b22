"""Captures a service's packets, with tcpdump in a container that shares its network stack."""

from __future__ import annotations

import re
import threading
from contextlib import suppress

from docker import APIClient
from docker.errors import APIError
from docker.types import LogConfig
from docker.utils.socket import STDOUT, frames_iter

from dnsb.core.problems import error
from dnsb.runtime.base import Capture, Helper, Instance
from dnsb.targets.compose.engine.client import engine_errors, remove_container
from dnsb.targets.compose.engine.helpers import create_helper

# tcpdump stops when its input closes, so a killed dnsb leaves no container behind.
_UNTIL_HANGUP = 'exec 3<&0; (cat <&3; kill -TERM $$) >/dev/null 2>&1 & exec tcpdump "$@"'


@engine_errors()
def record_packets(api: APIClient, lab: str, instance: Instance, image: str, capture: Capture) -> int:
    """Writes pcap data to `capture.out`, and returns the number of packets."""
    out, interface, expression, seconds, listening = capture
    options = ["-i", interface, "-n", "-p", "-U", "--immediate-mode", "-Z", "root", "-w", "-"]
    argv = ["sh", "-c", _UNTIL_HANGUP, "tcpdump", *options, "--", *expression]
    tcpdump = Helper("capture", image, argv, instance, ["NET_RAW"])
    helper = create_helper(api, lab, tcpdump, host={"log_config": LogConfig(type="none")}, stdin_open=True)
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
        connection = api.attach_socket(helper, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        threading.Thread(target=relay, args=(connection,), daemon=True).start()
        api.start(helper)
        started.wait()
        if not ended.is_set():
            with suppress(KeyboardInterrupt):
                listening()
                ended.wait(seconds)
            with suppress(APIError):
                api.kill(helper, "SIGTERM")
            ended.wait(10)
    finally:
        remove_container(api, helper)
    if failures:
        raise failures[0]
    if count := re.search(rb"(\d+) packets? captured", said):
        return int(count[1])
    raise error(
        f"cannot capture in '{instance.service}': {said.decode(errors='replace').strip() or 'tcpdump ended'}"
    )
