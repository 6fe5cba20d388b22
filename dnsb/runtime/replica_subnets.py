"""The subnets of a `Replica`, as commands for `ip -batch` and rules for `nft`.

The helper has a bridge for each subnet, and stands in for all routers. It joins every subnet to every other.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from itertools import permutations
from math import inf

from dnsb.core import nat
from dnsb.core.model import Interface, Lab, Service
from dnsb.core.routing import Routing

_GATEWAY6 = "fe80::1"
_FIRST_TABLE = 1000
# Each has the routing table of its number.
_FIRST_USER = 20000


class CopiedSubnets:
    def __init__(self, lab: Lab, services: Sequence[Service]) -> None:
        self._lab, self._services, self._routing = lab, services, Routing(lab)
        self._bridges = {name: f"net{number}" for number, name in enumerate(lab.subnets)}
        used = dict.fromkeys(place.network for service in services for place in service.subnets)
        ways = ((pair, nat.masks(self._routing, *pair)) for pair in permutations(used, 2))
        self._masks = {pair: masks[0] for pair, masks in ways if masks and masks[0]}

    def sysctls(self) -> dict[str, str]:
        off = ("rp_filter", "send_redirects")
        values = {f"ipv4.conf.{scope}.{key}": "0" for key in off for scope in ("all", "default")}
        if any(subnet.network6 for subnet in self._lab.subnets.values()):
            values |= {"ipv6.conf.all.disable_ipv6": "0", "ipv6.conf.default.accept_dad": "0"}
            values["ipv6.conf.all.forwarding"] = "1"
        return {f"net.{key}": value for key, value in (values | {"ipv4.ip_forward": "1"}).items()}

    def switch(self) -> Iterator[str]:
        gateway = self._lab.gateway
        yield f"address add {gateway}/32 dev lo"
        for name, bridge in self._bridges.items():
            subnet = self._lab.subnets[name]
            yield f"link add {bridge} up type bridge mcast_snooping 0"
            yield f"route add {subnet.network} dev {bridge} src {gateway}"
            if subnet.network6:
                yield f"address add {_GATEWAY6}/64 dev {bridge} nodad"
                yield f"route add {subnet.network6} dev {bridge}"
        for mask in dict.fromkeys(self._masks.values()):
            for address in filter(None, (mask.address, mask.address6)):
                yield f"address add {address} dev {self._bridges[mask.network]}"

    def anycast(self, version: int) -> Iterator[str]:
        """From each subnet to the nearest copy that has the address; from the helper, see `user_for`."""
        holders: dict[str, list[Interface]] = {}
        for service in self._services:
            for address in map(str, service.anycast):
                if ip_address(address).version == version:
                    holders.setdefault(address, []).extend(
                        place for place in service.subnets if version == 4 or place.address6
                    )
        for table, (name, bridge) in enumerate(self._bridges.items() if holders else (), _FIRST_TABLE):
            yield f"rule add iif {bridge} table {table}"
            for address, places in holders.items():
                nearest = min(places, key=lambda place: self._distance(name, place.network))
                yield f"{self._route(address, nearest)} table {table}"
        for service in self._services if version == 4 else ():
            if shared := [address for address in service.anycast if ":" not in address]:
                user = self.user_for(service.name)
                yield f"rule add uidrange {user}-{user} table {user}"
                for address in shared:
                    yield f"{self._route(address, service.subnets[0])} src {self._lab.gateway} table {user}"

    def user_for(self, name: str) -> int:
        """The user on the helper whose packets to an anycast address go to this copy."""
        return _FIRST_USER + [service.name for service in self._services].index(name)

    def _route(self, address: str, holder: Interface) -> str:
        via = holder.address6 if ":" in address else holder.address
        return f"route add {address} via {via} dev {self._bridges[holder.network]} onlink"

    def _distance(self, start: str, goal: str) -> float:
        return self._routing.distances(start).get(goal, inf)

    def nat(self) -> str:
        """Empty if no NAT lies between the copies."""
        rules = "".join(
            f'iifname "{self._bridges[start]}" oifname "{self._bridges[goal]}" '
            f"snat {'ip6' if ':' in address else 'ip'} to {address}\n"
            for (start, goal), mask in self._masks.items()
            for address in filter(None, (mask.address, mask.address6))
        )
        hook = "type nat hook postrouting priority srcnat"
        return rules and f"table inet lab {{\nchain hide {{\n{hook}\n{rules}}}\n}}\n"

    def plug(self, service: Service, port: str) -> Iterator[str]:
        """For the copy. The helper gets the other end of each link, under a name that starts with `port`."""
        for number, place in enumerate(service.subnets):
            subnet = self._lab.subnets[place.network]
            yield f"link add name {place.network} up type veth peer name {port}-{number} netns 1"
            for address in place.addresses:
                yield f"address add {subnet.with_length(address)} dev {place.network}{_flags(address, place)}"
        for address in service.anycast:
            yield f"address add {address} dev lo{_flags(address, service.subnets[0])}"
        yield from self._routes(service)

    def _routes(self, service: Service) -> Iterator[str]:
        """The way that it takes decides the address that it sends from."""
        routed = sorted(service.subnets, key=lambda place: not self._routing.routers[place.network])
        own = {place.network for place in routed}
        goals = [("", "0.0.0.0/0"), ("", "::/0")]
        others = (name for name in self._lab.subnets if name not in own and len(own) > 1)
        goals += [(name, str(net)) for name in others for net in self._lab.subnets[name].networks]
        for name, network in goals:
            if places := [place for place in routed if place.address6 or ":" not in network]:
                way = min(places, key=lambda place: self._distance(place.network, name))
                via = _GATEWAY6 if ":" in network else f"{self._lab.gateway} onlink src {way.address}"
                yield f"route add {network} via {via} dev {way.network}"

    def attach(self, service: Service, port: str) -> Iterator[str]:
        for number, place in enumerate(service.subnets):
            yield f"link set {port}-{number} master {self._bridges[place.network]} up"


def _flags(address: str, place: Interface) -> str:
    """Of a place's IPv6 addresses, it sends from the first."""
    return f" nodad{' preferred_lft 0' * (address != place.address6)}" if ":" in address else ""
