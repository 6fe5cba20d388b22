"""The addresses at which a zone's primaries and secondaries know each other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from dnsb.core import nat
from dnsb.core.model import Service
from dnsb.core.problems import error
from dnsb.images.dns.config import tsig
from dnsb.images.dns.zones.zone import Hierarchy, NameServer, Target
from dnsb.images.subnets.bgp import routing_of

if TYPE_CHECKING:
    from dnsb.context import Context


class TransferPeers:
    """Those of one server. A peer may send from any of its subnets, or through NAT."""

    def __init__(self, server: NameServer, hierarchy: Hierarchy, context: Context) -> None:
        self._server, self._service, self._hierarchy = server, server.service, hierarchy
        self._routing = context.shared(routing_of)

    def notified(self, zone: str) -> list[str]:
        """One address of each secondary that it can reach."""
        addresses = []
        for other, target in self._secondaries(zone):
            own = (one for one in _like(target, other.addresses) if one not in other.anycast)
            addresses += [one for one in own if not other.subnets or self._reaches(one)][:1]
        return list(dict.fromkeys(addresses))

    def fetchers(self, zone: str) -> list[str]:
        """The secondaries' other addresses."""
        seen = (one for other, target in self._secondaries(zone) for one in self._sources(other, target))
        notified = self.notified(zone)
        return [address for address in dict.fromkeys(seen) if address not in notified]

    def notifiers(self, zone: str) -> list[str]:
        """The primaries' other addresses."""
        targets = self._server.copies[zone]
        seen = (one for target in targets if target.service for one in self._sources(target.service, target))
        return [one for one in dict.fromkeys(seen) if all(one != target.reach for target in targets)]

    def keys(self, zone: str) -> dict[str, str]:
        """By each address of a primary that asks for one, its TSIG key."""
        keys: dict[str, str] = {}
        asked: dict[str, str] = {}
        for target in self._server.copies[zone]:
            if target.service is None:
                continue
            key, at = tsig.keys_of(target.service).transfers, target.rule.at(target.word)
            if key and not tsig.takes(self._service):
                software = self._service.software
                message = f"'{target.name}' asks for a TSIG key, and {software} cannot sign a transfer"
                raise error(message, at, "these can: bind, knot, nsd, pdns")
            if asked.setdefault(target.reach, key) != key:
                raise error(
                    f"the servers at {target.reach} ask for different keys", at, "give them the same 'tsig'"
                )
            if key:
                keys |= dict.fromkeys([target.reach, *self._sources(target.service, target)], key)
        return keys

    def _reaches(self, address: str) -> bool:
        return self._routing.reaches(self._service, address)

    def _secondaries(self, zone: str) -> Iterator[tuple[Service, Target]]:
        """Each with the target of its rule that is this server."""
        for other in {one.name: one for one in self._server.secondaries.get(zone, ())}.values():
            for target in self._hierarchy.servers[other.name].copies[zone]:
                if target.name == self._service.name:
                    yield other, target

    def _sources(self, peer: Service, target: Target) -> list[str]:
        return _like(target, nat.sources(self._routing, peer, self._service))


def _like(target: Target, addresses: Iterable[str]) -> list[str]:
    """Those in the family of the address that the rule names."""
    return [address for address in addresses if (":" in address) == (":" in target.address)]
