"""The nftables rules that enforce cuts in a lab with subnets.

Behind NAT, or with anycast, a packet's addresses do not say whose it is. So its first router marks it with a
number for its sender, and routers pass that on as the source port of the VXLAN packet. The last router knows
whom it hands the packet to, and drops it there. Between neighbours, the service drops the VXLAN packets.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from typing import NamedTuple
from zlib import crc32

from dnsb.core.link import Link
from dnsb.core.model import Interface, Lab, Service
from dnsb.core.problems import error, suggest
from dnsb.core.routing import VXLAN_PORT

# A router that is about to restart leaves its rules here, and loads them before it forwards again.
SAVED_RULES = "/var/tmp/dnsb-cuts.nft"
SAVE = f"nft list table inet dnsb-cuts >{SAVED_RULES}"
_FIRST_MARK = 20000
_VXLAN = f"udp dport {VXLAN_PORT}"


class Duty(NamedTuple):
    """What one service does for the cuts of one owner. Each of `rules` begins with its chain."""

    rules: Sequence[str]
    # A router's subnets, to which it must find another path.
    unplugged: Sequence[str]
    # Whether the service is a router.
    routes: bool


class _Endpoint(NamedTuple):
    service: Service
    interface: Interface
    mark: int


def vxlan_id(subnet: str) -> int:
    return crc32(subnet.encode()) % (1 << 24)


def split(lab: Lab, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The subnets among these, and the rest: globs, which match only services."""
    for name in names:
        if lab.subnets and not any(
            name in lab.subnets or fnmatchcase(service, name) for service in lab.services
        ):
            hint = suggest(name, [*lab.services, *lab.subnets])
            raise error(f"no service or subnet matches '{name}'", name, hint)
    subnets = [name for name in dict.fromkeys(names) if name in lab.subnets]
    return subnets, [name for name in names if name not in lab.subnets]


def check(lab: Lab, subnets: Sequence[str], peers: Sequence[str], measures: Mapping[str, object]) -> None:
    """Raises if these subnets cannot take the change. `peers` are the subnets to cut them from."""
    routers = [service for service in lab.services.values() if service.is_router and service.starts]
    for subnet in subnets:
        if given := next((key for key, value in measures.items() if value is not None), None):
            near = (router.name for router in routers if subnet in _subnets(router))
            hint = f"give it to its router, '{name}'" if (name := next(near, "")) else "give it to a service"
            raise error(f"'{subnet}' is a subnet, which takes no {given}", subnet, hint)
        if peers and not routers:
            raise error(f"no router joins '{subnet}' to another subnet, so there is nothing to cut", subnet)


def _subnets(service: Service) -> list[str]:
    return [interface.network for interface in service.subnets]


def broken_links(lab: Lab, links: Mapping[str, Link]) -> set[tuple[str, str]]:
    """The ends of each dead link whose loss or return can move a route."""
    routers = {name for name, service in lab.services.items() if service.is_router}
    holders = {name for name, service in lab.services.items() if service.anycast}
    if len(routers) < 2 and not holders:
        return set()

    def subnets(name: str) -> set[str]:
        return set(_subnets(lab.services[name])) if name in lab.services else {name}

    return {
        (owner, peer)
        for owner, link in links.items()
        for peer in [*link.cut, *([owner] if link.loss == 100 else [])]
        if subnets(owner) & subnets(peer) and {owner, peer} & (routers | holders)
    }


class Cuts:
    def __init__(self, lab: Lab, engine_addresses: Mapping[str, Collection[str]]) -> None:
        self._lab, self._engine_addresses = lab, engine_addresses
        services = [service for service in lab.services.values() if service.starts]
        pairs = ((service, interface) for service in services for interface in service.subnets)
        self._places = [_Endpoint(*pair, mark) for mark, pair in enumerate(pairs, _FIRST_MARK)]
        self._routers = [service for service in services if service.is_router]

    def duties(self, owner: str, peers: Iterable[str]) -> dict[str, Duty]:
        """By service. `owner` and `peers` are services or subnets."""
        rules: dict[str, list[str]] = {}
        unplugged: dict[str, list[str]] = {}
        for peer in peers:
            # A service, if there is one, comes first.
            near, far = (peer, owner) if owner in self._lab.subnets else (owner, peer)
            if service := self._lab.services.get(near):
                rules.setdefault(near, []).extend(self._between_neighbours(service, far))
                if service.is_router and far in _subnets(service):
                    unplugged.setdefault(near, []).append(far)
            ours = self._end(near)
            theirs = [place for place in self._end(far) if place not in ours]
            for router in self._routers:
                rules.setdefault(router.name, []).extend(
                    chain(self._one_way(router, ours, theirs), self._one_way(router, theirs, ours))
                )
        return {
            name: Duty(
                list(dict.fromkeys(lines)), unplugged.get(name, []), self._lab.services[name].is_router
            )
            for name, lines in rules.items()
        }

    def _end(self, name: str) -> list[_Endpoint]:
        if name in self._lab.subnets:
            return [place for place in self._places if place.interface.network == name]
        return [place for place in self._places if place.service.name == name]

    def _between_neighbours(self, service: Service, peer: str) -> Iterator[str]:
        if peer in _subnets(service):
            yield from (f"{hook} {_on(peer)} drop" for hook in ("prerouting", "postrouting"))
            return
        if peer in self._lab.services:
            others = [self._lab.services[peer]]
        else:
            # Only one on no subnet, such as the package cache, reaches them by the engine's network.
            others = [] if service.subnets else [place.service for place in self._end(peer)]
        addresses = {
            address
            for other in others
            for address in (other.carrier, *self._engine_addresses.get(other.name, ()))
            if address
        }
        # On `inet`, a carrier address is also an address within the subnet.
        inner = _set(f'"{name}"' for name in ["lo", *_subnets(service)])
        for address in sorted(addresses):
            yield f"prerouting iifname != {inner} {_family(address)} saddr {address} drop"
            yield f"postrouting oifname != {inner} {_family(address)} daddr {address} drop"

    def _one_way(
        self, router: Service, senders: list[_Endpoint], receivers: list[_Endpoint]
    ) -> Iterator[str]:
        if not (senders and receivers):
            return
        own, routers = _subnets(router), _set(str(other.carrier) for other in self._routers)
        inner = _set(f'"{name}"' for name in own)
        for service, interface, mark in senders:
            if service.name == router.name:
                # The search for a neighbour serves all who send through the router.
                yield "output icmpv6 type nd-neighbor-solicit accept"
                for address in interface.addresses:
                    yield f"output oifname {inner} {_family(address)} saddr {address} meta mark set {mark}"
            elif interface.network in own and not service.is_router:
                yield f"prerouting ip saddr {service.carrier} {_on(interface.network)} meta mark set {mark}"
            yield f"prerouting {_VXLAN} udp sport {mark} meta mark set {mark}"
            yield f"postrouting meta mark {mark} {_VXLAN} ip daddr {routers} udp sport set {mark}"
        marked = f"meta mark {_set(str(place.mark) for place in senders)}"
        for service, interface, _ in receivers:
            if service.name == router.name:
                for address in interface.addresses:
                    yield f"input {marked} iifname {inner} {_family(address)} daddr {address} drop"
            elif interface.network in own and not service.is_router:
                yield f"postrouting {marked} ip daddr {service.carrier} {_on(interface.network)} drop"


def _on(subnet: str) -> str:
    """Matches the VXLAN packets of a subnet."""
    return f"{_VXLAN} @th,96,24 {vxlan_id(subnet)}"


def _family(address: str) -> str:
    return "ip6" if ":" in address else "ip"


def _set(members: Iterable[str]) -> str:
    return "{ " + ", ".join(members) + " }"
