"""Runs network tools such as dig for a service whose own image may lack them."""

from __future__ import annotations

from collections.abc import Sequence
from secrets import token_hex
from typing import TYPE_CHECKING

from dnsb.runtime.engine import engine_errors
from dnsb.runtime.execute import Result, execute

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


@engine_errors()
def run_tool(running: RunningLab, service: str, argv: Sequence[str], *, timeout: float) -> Result:
    """Runs `argv` on the service's network stack: in its own container if dnsb made its image."""
    target = running.container_id(service)
    if running.lab.services[service].image.generated:
        return execute(running.api, target, argv, timeout=timeout)
    # It ends, and is then removed, by itself: a killed dnsb leaves nothing behind.
    sidecar = running.api.create_container(
        tool_image(running),
        name=f"dnsb-tool-{token_hex(6)}",
        entrypoint=["sleep", str(int(timeout) + 30)],
        labels={"dnsb.tool": running.name},
        healthcheck={"test": ["NONE"]},
        host_config=running.api.create_host_config(network_mode=f"container:{target}", auto_remove=True),
    )["Id"]
    try:
        running.api.start(sidecar)
        return execute(running.api, sidecar, argv, timeout=timeout)
    finally:
        running.api.remove_container(sidecar, force=True, v=True)


def tool_image(running: RunningLab) -> str:
    """An image that has dig: any that dnsb made for the lab."""
    for name, service in running.lab.services.items():
        if service.image.generated:
            return str(running.entries[name]["image"])
    raise NotImplementedError
