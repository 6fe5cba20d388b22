"""Finds which of the lab's servers is meant by each address that a secondary or its primary names.

A config seldom says where its own machine is. So what it leaves open is guessed, and the user is told.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from dnsb.images.dns.config.addresses import covers, single
from dnsb.images.dns.propose.clients import candidates
from dnsb.images.dns.propose.setup import Setup, real_addresses
from dnsb.images.dns.propose.zones import ZoneContent


class Transfers:
    def __init__(self, setups: Sequence[Setup]) -> None:
        self._setups = setups
        # Each one's addresses in production. It sends from the first.
        self.addresses: dict[Setup, list[str]] = {}
        for setup in setups:
            given = dict.fromkeys([*setup.sources, *setup.machine.addresses, *setup.addresses])
            self.addresses[setup] = [address for address in given if not self.owner([address])]
        # By secondary, the servers that it copies from.
        self.primaries: dict[Setup, list[Setup]] = {}

    def owner(self, words: Sequence[str], asker: Setup | None = None) -> Setup | None:
        owners = (s for a in real_addresses(words) for s, known in self.addresses.items() if a in known)
        return next((setup for setup in owners if setup is not asker), None)

    def holder(self, zone: str, asker: Setup) -> Setup | None:
        return next((setup for setup in self._setups if setup is not asker and setup.holds(zone)), None)

    def locate_primary(self, secondary: Setup, zone: str, words: Sequence[str]) -> None:
        """If no server is known to be at those addresses, one that has the zone may be."""
        free = self._free(real_addresses(words))
        if self.owner(words, secondary) or not free or not (holder := self.holder(zone, secondary)):
            return
        content = holder.holds(zone)[0]
        # A server that says where it listens can have another address only by NAT, as its zone would show.
        named = [address for address in free if address in _glue(content, holder.machine.name)]
        first = [address for address in free if address in _addresses(content, _first_server(content))]
        is_open = not (holder.addresses or holder.machine.addresses)
        if choices := [*named, *first, *(free if is_open else ())]:
            self._guess(holder, choices[0], f"as {secondary.machine.name} copies its zone from there")

    def follow(self, secondary: Setup, zone: str, words: Sequence[str]) -> Setup | None:
        """The primary, if it is in the lab. The secondary then gets the address that it asks from."""
        if not (primary := self.owner(words, secondary)):
            return None
        if secondary not in self.primaries:
            target = next(a for a in real_addresses(words) if a in self.addresses[primary])
            self._choose_source(secondary, primary, zone, ":" in target)
        if primary not in self.primaries.setdefault(secondary, []):
            self.primaries[secondary].append(primary)
        return primary

    def _choose_source(self, secondary: Setup, primary: Setup, zone: str, is_ipv6: bool) -> None:
        def fitting(addresses: Iterable[str]) -> list[str]:
            return [address for address in addresses if (":" in address) == is_ipv6]

        known = self.addresses[secondary]
        if choices := fitting(a for a in secondary.sources if a in known) or fitting(known):
            # Of several, the routes choose, and whoever wrote the primary's list knew them.
            source = next(
                (a for a in choices if any(covers(word, a) for word in primary.allowed)), choices[0]
            )
            known.sort(key=lambda address: address != source)
            return
        contents, name = primary.holds(zone), primary.machine.name
        listed = [address for address in map(single, primary.allowed) if address]
        glue = [address for content in contents for address in _glue(content)]
        named = [address for content in contents for address in _glue(content, secondary.machine.name)]
        first = [address for content in contents for address in _addresses(content, _first_server(content))]
        others = [address for address in glue if address not in first]
        # If the primary is asked at its public address, the secondary will ask from its own public one.
        is_public = not set(glue).isdisjoint(self.addresses[primary])
        let_in = [address for address in glue if any(covers(word, address) for word in primary.allowed)]
        for addresses, why in (
            (named, "as the zone has a name server of that name there"),
            (primary.notified, f"as {name} notifies that"),
            ([address for address in let_in if address in others], f"as {name} lets that name server copy"),
            (others if is_public else [], "as the zone has a name server there"),
            (listed, f"only as {name} lets that copy; if it is elsewhere, correct its 'stands_for'"),
            (candidates(primary.allowed), "for want of any sign; correct its 'stands_for'"),
        ):
            if free := self._free(fitting(real_addresses(list(addresses)))):
                self._guess(secondary, free[0], why)
                known.sort(key=lambda address: address != free[0])
                return

    def _free(self, addresses: Iterable[str]) -> list[str]:
        return [address for address in addresses if not self.owner([address])]

    def _guess(self, setup: Setup, address: str, why: str) -> None:
        self.addresses[setup].append(address)
        setup.guessed.append(f"it is at {address} in production, {why}")

    def awaited(self) -> dict[Setup, list[Setup]]:
        """Whom each starts after, with no circle. A failed transfer is tried again only minutes later."""
        waits: dict[Setup, list[Setup]] = {setup: [] for setup in self._setups}

        def reaches(first: Setup, last: Setup) -> bool:
            return first is last or any(reaches(other, last) for other in waits[first])

        for secondary, primaries in self.primaries.items():
            for primary in primaries:
                waits[secondary] += [] if reaches(primary, secondary) else [primary]
        return waits


def _first_server(content: ZoneContent) -> list[str]:
    return [data.split()[0].lower() for data in content.sets.get((content.zone, "SOA"), ())]


def _glue(content: ZoneContent, label: str = "") -> list[str]:
    """The addresses of the zone's name servers, or of those whose name is or starts with `label`."""
    servers = (server.lower() for server in content.sets.get((content.zone, "NS"), ()))
    return _addresses(content, (s for s in servers if s.replace(".", "-").startswith(label and f"{label}-")))


def _addresses(content: ZoneContent, hosts: Iterable[str]) -> list[str]:
    return [
        address for host in hosts for kind in ("A", "AAAA") for address in content.sets.get((host, kind), ())
    ]
