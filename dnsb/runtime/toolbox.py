"""Runs network tools such as dig for a service whose own image may lack them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from docker.errors import APIError

from dnsb.doc import to_plain
from dnsb.pipeline.build import build_lab
from dnsb.pipeline.options import Options
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.engine import engine_errors
from dnsb.runtime.execute import Result, execute
from dnsb.runtime.images import build_missing, has_image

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
        with suppress(APIError):
            running.api.remove_container(sidecar, force=True, v=True)


def tool_image(running: RunningLab) -> str:
    """An image that has dig: any that dnsb made for the lab, else `client`, which is built if need be."""
    for name, service in running.lab.services.items():
        if service.image.generated and has_image(running.api, running.entries[name]["image"]):
            return str(running.entries[name]["image"])
    return client_image(running)


def client_image(running: RunningLab) -> str:
    """The `client` image, which has tcpdump too."""
    mirror = to_plain(running.lab.doc.get("mirror") or {})
    if mirror.get("ca_bundle"):
        mirror["ca_bundle"] = str(
            running.compiled.context.inputs.locate(running.lab.doc["mirror"]["ca_bundle"])
        )
    # A lab of one client gives the very image that a user's client would have. It is never started.
    lab = {
        "name": "dnsb-tool",
        "inet": "10.0.0.0/24",
        "mirror": mirror,
        "builds": {"tool": {"image": "client"}},
    }
    with TemporaryDirectory() as folder:
        path = Path(folder, "lab.yml")
        path.write_text(json.dumps(lab))
        built = build_lab(path, Options(force=True))
        assert built.compiled
        entries = built.compiled.output.compose["services"]
        build_missing(Deployment.at(built.project, running.reporter), entries)
    return str(entries["tool"]["image"])
