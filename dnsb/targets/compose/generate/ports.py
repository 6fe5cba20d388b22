"""The entries of Compose's `ports`, in their short and their long form."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from dnsb.core.container import Ports

LOOPBACK = "127.0.0.1"
# What the short form can say. `mode` has an effect only on a swarm's services.
_SHORT = {"host_ip", "published", "target", "protocol", "mode"}


class Port(NamedTuple):
    """`host` is empty if it names no address, and `published` if the engine chooses the port."""

    host: str
    published: str
    target: str
    protocol: str


def read_port(port: Any) -> Port:
    if isinstance(port, dict):
        host, ports, targets, protocol = (
            str(port.get(key) or "") for key in ("host_ip", "published", "target", "protocol")
        )
    else:
        text, _, protocol = str(port).partition("/")
        rest, _, targets = text.rpartition(":")
        host, _, ports = rest.rpartition(":")
    return Port(host.strip("[]"), ports, targets, protocol.lower() or "tcp")


def with_address(written: Any) -> Any:
    """Without one, the engine would publish the port to every network that the host is on."""
    port = read_port(written)
    if port.host:
        return written
    # Compose 1 knows no `host_ip`.
    if isinstance(written, dict) and not _SHORT.issuperset(written):
        return {**written, "host_ip": LOOPBACK}
    protocol = "" if port.protocol == "tcp" else f"/{port.protocol}"
    return f"{LOOPBACK}:{port.published}:{port.target}{protocol}"


def published(written: Any) -> Ports | None:
    """The fixed ports of the host in an entry."""
    port = read_port(written)
    span = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", port.published)
    # A range for one container port lets Docker pick whichever is free.
    if span and (not span[2] or "-" in port.target):
        first, last = max(1, int(span[1])), min(65535, int(span[2] or span[1]))
        return Ports(port.host or LOOPBACK, first, last, port.protocol)
    return None
