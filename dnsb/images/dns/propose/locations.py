"""Finds where each server is in production, and so which one is meant by an address in a config.

A config seldom says where its own machine is. So what it leaves open is guessed, and the user is told.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from dnsb.core.words import some
from dnsb.images.dns.config.addresses import covers, single
from dnsb.images.dns.propose.clients import STRANGERS, addresses_in
from dnsb.images.dns.propose.networks import Networks
from dnsb.images.dns.propose.setup import Setup, real_addresses
from dnsb.images.dns.propose.zones import ZoneContent

_CORRECT = "correct its 'address' and its subnet"


class Locations:
    def __init__(self, setups: Sequence[Setup]) -> None:
        self._setups = setups
        # Unless its config says otherwise, each sends from the first.
        self.addresses = {setup: self._stated(setup) for setup in setups}
        # By secondary, the servers that it copies from.
        self.primaries: dict[Setup, list[Setup]] = {}
        # The addresses by which the configs name other servers.
        pointers = (pointer for setup in setups for view in setup.views for pointer in view.pointers)
        catalogs = (catalog for setup in setups for view in setup.views for catalog in view.catalogs)
        lists = [*(pointer.addresses for pointer in pointers), *(catalog.primaries for catalog in catalogs)]
        self.named = {address for words in lists for address in real_addresses(words)}

    def _stated(self, setup: Setup) -> list[str]:
        """Where the machine's addresses are known, one that only its config has is a mistake."""
        machine = setup.machine
        if not (assigned := real_addresses(machine.addresses)):
            return sorted(
                dict.fromkeys([*setup.addresses, *setup.sources]), key=lambda address: ":" in address
            )
        # Each server of a machine is a service of its own, and the one that listens there gets an address.
        beside = [other for other in self._setups if other.machine.files.top == machine.files.top]
        own = [a for a in assigned if max(beside, key=lambda other: other.access.listens(a)) is setup]
        return sorted(own, key=lambda address: ":" in address)

    def owner(self, words: Sequence[str], asker: Setup | None = None) -> Setup | None:
        owners = (s for a in real_addresses(words) for s, known in self.addresses.items() if a in known)
        return next((setup for setup in owners if setup is not asker), None)

    def holder(self, zone: str, asker: Setup) -> Setup | None:
        return next((setup for setup in self._setups if setup is not asker and setup.holds(zone)), None)

    def locate_holder(self, asker: Setup, zone: str, words: Sequence[str]) -> None:
        """If no server is known to be at those addresses, one that has the zone may be."""
        free = self._free(real_addresses(words))
        holder = self.holder(zone, asker)
        if self.owner(words, asker) or not free or not holder or holder.machine.addresses:
            return
        content = holder.holds(zone)[0]
        # A server that says where it listens can have another address only by NAT, as its zone would show.
        named = [address for address in free if address in _glue(content, holder.machine.name)]
        first = [address for address in free if address in _addresses(content, _first_server(content))]
        if choices := [*named, *first, *(() if holder.addresses else free)]:
            self._guess(holder, choices[0], f"as {asker.machine.name} asks for its zone there")
            if holder.addresses and not holder.listens(choices[0]):
                self._add_listener(holder, choices[0], "which takes a NAT in production")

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
        if fitting(secondary.sources) or (secondary.machine.addresses and not fitting(known)):
            return
        if choices := fitting(known):
            # Of several, the routes choose, and whoever wrote the primary's list knew them.
            source = next(
                (a for a in choices if any(covers(word, a) for word in primary.allowed)), choices[0]
            )
            known.sort(key=lambda address: (":" in address, address != source))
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
            (listed, f"only as {name} lets that copy; if it is elsewhere, {_CORRECT}"),
            (addresses_in(primary.allowed, offset=53), f"for want of any sign; {_CORRECT}"),
            (STRANGERS if is_ipv6 else (), f"for want of any sign; {_CORRECT}"),
        ):
            if free := self._free(fitting(real_addresses(list(addresses)))):
                self._guess(secondary, free[0], why)
                return

    def settle(self) -> Networks:
        """Gives each server that still lacks one an address, and each address a subnet."""
        for setup in self._setups:
            if not setup.machine.addresses and all(":" in address for address in self.addresses[setup]):
                self._guess_from_itself(setup)
        given = (network for setup in self._setups for network in setup.machine.networks)
        networks = Networks(given, [word for setup in self._setups for word in setup.access.entries])
        for address in dict.fromkeys(address for own in self.addresses.values() for address in own):
            _, *others = (setup for setup, own in self.addresses.items() if address in own)
            for setup in others if others and not networks.share(address) else ():
                self._drop(setup, address, "another machine on its subnet has that too")
        # One that is no host of the usual network needs a wider one, so it goes first.
        every = [
            (setup, a) for setup, own in self.addresses.items() for a in own if a not in networks.anycast
        ]
        for setup, address in sorted(every, key=lambda pair: not pair[1].endswith((".0", ".255"))):
            if not networks.add(address):
                self._drop(setup, address, "no subnet can hold that beside the other addresses")
        for setup, own in self.addresses.items():
            is_relied_on = bool(own) and (bool(setup.machine.addresses) or not self.named.isdisjoint(own))
            # A config that names only IPv6 addresses does not say that the machine has no others.
            if all(a in networks.anycast or (":" in a and not setup.machine.addresses) for a in own):
                own.insert(0, networks.invent())
                setup.guessed.append(f"nothing tells its own IPv4 address, so it is at {own[0]}; {_CORRECT}")
            elif own[0] in networks.anycast:
                own.sort(key=networks.anycast.__contains__)
            if any(map(setup.listens, own)):
                continue
            if is_relied_on and (setup.access.is_local or set(setup.addresses) - set(own)):
                setup.lacks(None, f"it is at {some(own)} and does not listen there, so the test fails")
            else:
                self._add_listener(setup, own[0], "so no check shows a mistake in where it listens")
        return networks

    def _guess_from_itself(self, setup: Setup) -> None:
        contents = [content for view in setup.views for content in view.zones.values()]
        named = [address for content in contents for address in _glue(content, setup.machine.name)]
        first = [address for content in contents for address in _addresses(content, _first_server(content))]
        for addresses, why in (
            (named, "as its zone has a name server of that name there"),
            (first, "as its zone has its first name server there"),
            ([a for content in contents for a in _glue(content)], "as its zone has a name server there"),
            (addresses_in(setup.access.places, offset=53), f"as it listens in that network; {_CORRECT}"),
        ):
            free = [a for a in self._free(real_addresses(list(addresses))) if a not in self.named]
            by_family = {":" in address: address for address in reversed(free) if setup.listens(address)}
            if False in by_family:
                for _, address in sorted(by_family.items()):
                    self._guess(setup, address, why)
                return

    def _drop(self, setup: Setup, address: str, why: str) -> None:
        self.addresses[setup].remove(address)
        setup.lacks(None, f"it cannot have the address {address}, since {why}")

    def _add_listener(self, setup: Setup, address: str, remark: str) -> None:
        setup.options.append(setup.access.listener(address))
        setup.lacks(None, f"the lab has it listen at {address}, port 53, {remark}")

    def _free(self, addresses: Iterable[str]) -> list[str]:
        return [address for address in addresses if not self.owner([address])]

    def _guess(self, setup: Setup, address: str, why: str) -> None:
        self.addresses[setup].append(address)
        self.addresses[setup].sort(key=lambda known: ":" in known)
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
