"""The routes of a service that is no router: to each place, by the nearest of the routers next to it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from ipaddress import ip_network
from operator import itemgetter
from typing import NamedTuple

from dnsb.core.model import Interface, Lab, Service
from dnsb.core.routing import Routing, onward

_DEFAULTS = ("0.0.0.0/0", "::/0")
_FAR = 1 << 16


class Gateway(NamedTuple):
    router: Service
    # The router's own, on a subnet that it shares with the service.
    place: Interface


class StaticRoute(NamedTuple):
    """Of several to one `target`, the lowest `metric` is used. No gateway means unreachable."""

    target: str
    gateway: Gateway | None
    metric: int

    @property
    def via(self) -> str | None:
        return self.gateway and (
            self.gateway.place.address6 if ":" in self.target else self.gateway.place.address
        )


def gateways(service: Service, routing: Routing) -> list[Gateway]:
    return [
        Gateway(router, place)
        for own in service.subnets
        for router in routing.routers[own.network]
        for place in router.subnets
        if place.network == own.network
    ]


def routes(service: Service, lab: Lab, routing: Routing) -> list[StaticRoute]:
    choices = gateways(service, routing)
    # One with a way out keeps its default route, which must never lead to a subnet's real owner.
    is_sealed = service.isolated
    result = [route for target in _DEFAULTS if is_sealed for route in _ranked(target, choices)]
    if len(choices) > 1 or not is_sealed:
        for target, subnets in _targets(service, lab, routing):
            result += _ranked(target, _nearest_first(choices, subnets, routing))
            if not is_sealed and (service.ip6 or ":" not in target):
                result.append(StaticRoute(target, None, _FAR))
    return result


def _ranked(target: str, choices: Sequence[Gateway]) -> list[StaticRoute]:
    ranked = (StaticRoute(target, gateway, metric) for metric, gateway in enumerate(choices, 1))
    return [route for route in ranked if route.via]


def _targets(service: Service, lab: Lab, routing: Routing) -> Iterator[tuple[str, list[str]]]:
    """Each network or address that is not on the service's own links, and the subnets where it is."""
    own = {place.network for place in service.subnets}
    for name, subnet in lab.subnets.items():
        yield from ((str(network), [name]) for network in subnet.networks if name not in own)
    for address, holders in routing.anycast.items():
        if address not in service.anycast:
            yield str(ip_network(address)), [place.network for holder in holders for place in holder.subnets]


def _nearest_first(choices: Sequence[Gateway], subnets: Sequence[str], routing: Routing) -> list[Gateway]:
    """Those that lead to any of these subnets."""
    measured = ((_distance(gateway, subnets, routing), gateway) for gateway in choices)
    return [gateway for distance, gateway in sorted(measured, key=itemgetter(0)) if distance < _FAR]


def _distance(gateway: Gateway, subnets: Sequence[str], routing: Routing) -> int:
    starts = map(routing.distances, onward(gateway.router, gateway.place.network))
    return min(distances.get(subnet, _FAR) for distances in starts for subnet in subnets)
