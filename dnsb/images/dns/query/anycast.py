"""Finds the holder of an anycast address that a service's packets reach, by asking each router on the way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from dnsb.core.model import Service
from dnsb.core.problems import LabError

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# A router whose own rules rewrite destinations may send a packet anywhere. The engine's are for its DNS.
_AT_ROUTER = '! nft list ruleset | grep -vF 127.0.0.11 | grep -qE "dnat .*to |redirect" && ip route get "$@"'
_SECONDS = 10


def member(running: RunningLab, client: str, address: str, holders: Sequence[Service]) -> str:
    """Empty if no route leads to one, or if it cannot be known."""
    services = running.lab.services.values()
    routers = {own: service for service in services if service.is_router for own in service.addresses}
    argv, here, source, seen = ["ip", "route", "get", address], client, "", set()
    with suppress(LabError):
        while here not in seen:
            seen.add(here)
            route = running.run_tool(here, argv, timeout=_SECONDS).stdout
            hop = _after("via", route)
            for holder in holders:
                if hop in holder.addresses or (route.startswith("local ") and holder.name == here):
                    return holder.name
            if hop not in routers:
                break
            here, source = routers[hop].name, source or _after("src", route)
            argv = ["sh", "-c", _AT_ROUTER, "sh", address, "from", source, "iif", _after("dev", route)]
    return ""


def _after(word: str, route: str) -> str:
    return match[1] if (match := re.search(rf" {word} (\S+)", route)) else ""
