"""Who can reach whom in a lab with subnets, while no link is cut. BIRD finds the same paths at run time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from ipaddress import ip_address

from dnsb.core.model import Lab, Service

# Subnets travel in UDP between the services' `carrier` addresses. It is not VXLAN's usual port, which
# belongs to whatever the user's own code sets up.
VXLAN_PORT = 14789
# Likewise for BGP, so that a router's own config can use port 179.
BGP_PORT = 1179
# The source of the probes that tell whether a service with `anycast` works.
PROBE_SOURCE = "127.0.0.179"


class Routing:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._distances: dict[str, dict[str, int]] = {}

    @cached_property
    def members(self) -> Mapping[str, Sequence[Service]]:
        """By subnet, in the lab's order. A service that starts no container is left out."""
        members: dict[str, list[Service]] = {name: [] for name in self._lab.subnets}
        for service in self._lab.services.values():
            for interface in service.subnets if service.starts else ():
                members[interface.network].append(service)
        return members

    @cached_property
    def routers(self) -> Mapping[str, Sequence[Service]]:
        """By subnet."""
        return {name: [one for one in members if one.is_router] for name, members in self.members.items()}

    @cached_property
    def anycast(self) -> Mapping[str, Sequence[Service]]:
        """The services that have each anycast address."""
        holders: dict[str, list[Service]] = {}
        for service in self._lab.services.values():
            for address in service.anycast if service.starts else ():
                holders.setdefault(str(address), []).append(service)
        return holders

    def subnet_of(self, address: str) -> str | None:
        parsed = ip_address(address)
        subnets = self._lab.subnets.items()
        return next((name for name, subnet in subnets if any(parsed in net for net in subnet.networks)), None)

    def distances(self, start: str) -> Mapping[str, int]:
        """The subnets to which one on `start` can open a connection, each with the routers on the way."""
        if start not in self._distances:
            distances, queue = {start: 0}, [start]
            for here in queue:
                for router in self.routers[here]:
                    for there in onward(router, here):
                        if there not in distances:
                            distances[there] = distances[here] + 1
                            queue.append(there)
            self._distances[start] = distances
        return self._distances[start]

    def reachable(self, service: Service) -> set[str]:
        """The subnets to which it can open a connection."""
        return {name for interface in service.subnets for name in self.distances(interface.network)}

    def reaches(self, service: Service, address: str) -> bool:
        """Whether a route leads to this address of a subnet, or to a service that has it as `anycast`."""
        holders = self.anycast.get(address, ())
        places = {interface.network for holder in holders for interface in holder.subnets}
        return address in service.addresses or not self.reachable(service).isdisjoint(
            places or [self.subnet_of(address)]
        )

    def hidden_by(self, service: Service, subnet: str) -> Service | None:
        """The router whose `nat` keeps `service` from `subnet`, though that can reach the service."""
        mine, theirs = self.reachable(service), self.distances(subnet).keys()
        if subnet in mine:
            return None
        hiding = (router for name in sorted(mine) for router in self.routers[name])
        return next((router for router in hiding if not theirs.isdisjoint(set(router.nat) - mine)), None)


def onward(router: Service, arrival: str) -> list[str]:
    """The subnets to which a router passes a new connection that arrives from the subnet `arrival`."""
    names = (interface.network for interface in router.subnets)
    return [name for name in names if arrival in router.nat or name not in router.nat]
