"""BIRD's config, for routers and for the helpers that announce anycast addresses.

Each is an autonomous system of its own, so the path with the fewest routers wins. Unlike OSPF, BGP can keep a
route from one neighbour, which `nat` needs.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from ipaddress import IPv4Address
from typing import NamedTuple

from dnsb.context import Context
from dnsb.core.model import Interface, Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.routing import BGP_PORT, Routing
from dnsb.images.platforms.debian import DEBIAN
from dnsb.images.templating import templates_of

CONFIG = "/etc/bird/bird.conf"
# RFC 6996 leaves the numbers from here on for private use.
_FIRST_AS = 4_200_000_000
_FIRST_TABLE = 14800


class Peering(NamedTuple):
    peer: Service
    own: Interface
    theirs: Interface

    @property
    def name(self) -> str:
        """Of its protocol in BIRD. The address keeps it apart from any other."""
        return re.sub(r"\W", "_", f"dnsb_{self.peer.name[:40]}_{self.theirs.address}")


def routing_of(context: Context) -> Routing:
    return Routing(context.lab)


def render(name: str, /, **values: object) -> bytes:
    return templates_of(TEMPLATES / "subnets", DEBIAN).get_template(name).render(values).encode()


def peerings(service: Service, routing: Routing) -> Iterator[Peering]:
    for own in service.subnets:
        for peer in routing.members[own.network]:
            if peer.name != service.name and (peer.is_router or (peer.anycast and service.is_router)):
                yield from (
                    Peering(peer, own, place) for place in peer.subnets if place.network == own.network
                )


def local_tables(router: Service, routing: Routing) -> dict[str, int]:
    """By subnet, the kernel table for the anycast addresses of that subnet's own services.

    To the router, all of its subnets are equally near. To a client, its own is nearer.
    """
    return {
        place.network: _FIRST_TABLE + number
        for number, place in enumerate(router.subnets)
        if any(member.anycast for member in routing.members[place.network])
    }


def _as_number(service: Service) -> int:
    return _FIRST_AS + int(IPv4Address(service.carrier)) % (1 << 24)


def config(service: Service, context: Context, **values: object) -> bytes:
    routing = context.shared(routing_of)
    return render(
        "router.conf.j2" if service.is_router else "anycast.conf.j2",
        service=service,
        sessions=list(peerings(service, routing)),
        tables=local_tables(service, routing),
        as_number=_as_number,
        port=BGP_PORT,
        **values,
    )
