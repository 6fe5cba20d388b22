"""A small Debian host with dig, curl and ping, which stays up."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dnsb.core.container import ContainerSpec
from dnsb.core.model import Service
from dnsb.images.base import Placed, Software
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE

if TYPE_CHECKING:
    from dnsb.context import Context

# An anycast address is announced only while a program listens there. This is the discard service.
_DISCARD = """use Socket qw(:all);
socket(DISCARD, PF_INET6, SOCK_DGRAM, 0) && bind(DISCARD, pack_sockaddr_in6(9, IN6ADDR_ANY)) or die $!;
1 while defined recv(DISCARD, $_, 1, 0)"""


class Client(Software):
    name = "client"
    releases = {"12": BOOKWORM, "13": TRIXIE}

    def render(self, service: Service, context: Context, placed: Placed) -> ContainerSpec:
        is_idle = not service.systemd and service.compose.entrypoint is None
        return ContainerSpec(
            host=True, command=["perl", "-e", _DISCARD] if service.anycast and is_idle else ()
        )


SOFTWARE = Client()
