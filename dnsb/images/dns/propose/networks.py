"""The subnets that hold production's addresses in the lab."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from dnsb.core import routes
from dnsb.images.dns.config.addresses import address_range

Network = IPv4Network | IPv6Network
# By IP version, the lengths to try for a network that no file gives: the usual one, narrower, then wider.
_LENGTHS = {4: (*range(24, 31), *range(23, 15, -1)), 6: tuple(range(64, 105))}
# It is set aside for tests, so hardly any config names it.
_SPARE = IPv4Network("198.18.0.0/15")


class Networks:
    def __init__(self, given: Iterable[Network], listed: Iterable[str]) -> None:
        """`given` are known from the machines. `listed` are the entries of their access lists."""
        self.given = list(given)
        spans = filter(None, map(address_range, listed))
        self._listed = [span for span in spans if int(span.last) - int(span.first) >= 7]
        self._hosts: dict[Network, set[str]] = {}
        self.anycast: list[str] = []

    def holding(self, address: str) -> Network | None:
        return next((network for network in self._hosts if ip_address(address) in network), None)

    def share(self, address: str) -> bool:
        """Makes it an anycast address, unless a known subnet holds it. No later subnet will."""
        if any(ip_address(address) in network for network in self.given):
            return False
        self.anycast.append(address)
        return True

    def add(self, address: str) -> bool:
        """Gives it a subnet, if one can hold it."""
        if network := self._network_for(address):
            self._hosts.setdefault(network, set()).add(address)
        return network is not None

    def has_room(self, address: str) -> bool:
        """Whether it can be added, and leaves an address for the router."""
        network = self._network_for(address)
        return network is not None and len({*self._hosts.get(network, ()), address}) < _size(network)

    def _network_for(self, text: str) -> Network | None:
        address = ip_address(text)
        if known := self.holding(text):
            return known if _is_host(text, known) else None
        # The widest first, since two machines may disagree.
        given = sorted((network for network in self.given if address in network), key=lambda n: n.prefixlen)
        # An access list that singles out a part of the usual network most likely names the link.
        sizes = [int(span.last) - int(span.first) for span in self._listed if span.covers(text)]
        listed = [address.max_prefixlen - size.bit_length() for size in sizes]
        usual = _LENGTHS[address.version]
        lengths = [*(length for length in sorted(listed) if length > usual[0] and length in usual), *usual]
        taken = [*self._hosts, *map(ip_network, self.anycast)]
        guessed = (ip_network((text, length), strict=False) for length in lengths)
        choices = [*given, *(network for network in guessed if not any(map(network.overlaps, self.given)))]
        return next((n for n in choices if _is_host(text, n) and not any(map(n.overlaps, taken))), None)

    def invent(self) -> str:
        """An address on a subnet of its own."""
        address = str(next(self._spare())[53])
        self.add(address)
        return address

    def _spare(self) -> Iterator[IPv4Network]:
        taken = [*self._hosts, *self.given, *map(ip_network, self.anycast)]
        return (network for network in _SPARE.subnets(new_prefix=24) if not any(map(network.overlaps, taken)))

    def subnets(self, addresses: Mapping[str, Sequence[str]]) -> dict[str, list[Network]]:
        """By name, for each service's `addresses`. A subnet has an IPv4 network, and perhaps an IPv6 one."""
        places = [set(filter(None, map(self.holding, own))) for own in addresses.values()]
        used = [network for network in self._hosts if any(network in own for own in places)]
        subnets: list[list[Network]] = [[network] for network in used if network.version == 4]
        spare = self._spare()
        for six in (network for network in used if network.version == 6):
            both = [own for own in places if len({network.version for network in own}) == 2]
            # Otherwise a machine would get an address that it lacks in production, and send from that.
            partners = (
                subnet
                for subnet in subnets
                if len(subnet) == 1
                and any(six in own for own in both)
                and all((six in own) == (subnet[0] in own) for own in both)
            )
            if partner := next(partners, None):
                partner.append(six)
            else:
                subnets.append([next(spare), six])
        return {f"net{number}": networks for number, networks in enumerate(subnets, 1)}

    def is_full(self, network: Network) -> bool:
        return len(self._hosts.get(network, ())) >= _size(network)

    def inet(self, like: IPv4Network, subnets: Iterable[Sequence[Network]]) -> IPv4Network:
        """The lab's own network: `like`, unless production has addresses there."""
        ours = [*(subnet[0] for subnet in subnets), *map(ip_network, self.anycast)]
        used = [network for network in ours if isinstance(network, IPv4Network)]
        if not any(map(like.overlaps, used)):
            return like
        return routes.free_subnet(like, [*used, *(route.network for route in routes.host_routes())]) or like


def _size(network: Network) -> int:
    return network.num_addresses - 2


def _is_host(address: str, network: Network) -> bool:
    return network.version == 6 or ip_address(address) not in (network[0], network[-1])
