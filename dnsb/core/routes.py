"""The networks that this computer routes somewhere, and a subnet that is none of them."""

from __future__ import annotations

import socket
import struct
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from ipaddress import IPv4Network
from typing import NamedTuple

from dnsb.core.model import is_private

# Linux's numbers: of the request for all routes and its flags, of an answer, of the kinds of route that
# carry packets, and of a route's target and device.
_GET_ROUTES, _DUMP, _ROUTE = 26, 0x301, 24
_UNICAST, _LOCAL = 1, 2
_TARGET, _DEVICE = 1, 4
# A VPN takes the default route in parts, of which none is so small.
_WIDEST = 8
# Where to look when a subnet's own private range is taken. Docker and home routers start at the low ends.
_ELSEWHERE = ("10.200.0.0", "172.28.0.0", "192.168.160.0", "100.96.0.0", "198.18.0.0")


class HostRoute(NamedTuple):
    network: IPv4Network
    device: str


def host_routes() -> list[HostRoute]:
    """Of all tables, since VPNs keep theirs apart. Elsewhere than on Linux, Docker has a virtual machine."""
    routes = []
    with suppress(OSError):
        for body in _answers() if sys.platform == "linux" else ():
            prefix, kind, fields = body[1], body[7], dict(_parts(body[12:], "=HH"))
            if kind in (_UNICAST, _LOCAL) and prefix >= _WIDEST and _TARGET in fields:
                index = int.from_bytes(fields.get(_DEVICE, b""), sys.byteorder)
                with suppress(OSError):
                    device = socket.if_indextoname(index) if index else ""
                    routes.append(HostRoute(IPv4Network((fields[_TARGET], prefix), strict=False), device))
    return routes


def _answers() -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.settimeout(2)
        kernel.send(struct.pack("=IHHIIB11x", 28, _GET_ROUTES, _DUMP, 1, 0, socket.AF_INET))
        while True:
            for kind, body in _parts(kernel.recv(1 << 16), "=IH10x"):
                if kind != _ROUTE:
                    return
                yield body


def _parts(data: bytes, head: str) -> Iterator[tuple[int, bytes]]:
    """Messages and their fields alike start with a length and a kind, and fill whole words."""
    while data:
        length, kind = struct.unpack_from(head, data)
        yield kind, data[struct.calcsize(head) : length]
        data = data[(length + 3) & ~3 :]


def free_subnet(like: IPv4Network, used: Collection[IPv4Network]) -> IPv4Network | None:
    """`like`, or else the next private subnet of its size that overlaps none in use."""
    size = like.num_addresses
    for first in (like, *(IPv4Network((start, like.prefixlen), strict=False) for start in _ELSEWHERE)):
        start = int(first[0])
        while start < 2**32 and is_private(subnet := IPv4Network((start, like.prefixlen))):
            if not (ends := [int(other[-1]) for other in used if other.overlaps(subnet)]):
                return subnet
            start = (max(ends) // size + 1) * size
    return None


def unrouted(like: IPv4Network) -> IPv4Network:
    """For a new lab. The networks of labs that are up count as taken too."""
    return free_subnet(like, [route.network for route in host_routes()]) or like
