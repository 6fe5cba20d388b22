"""The parts of the hierarchy: a server, its zones and its upstreams."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from dnsb.core.model import Edge, Service
from dnsb.core.problems import Pos
from dnsb.images.dns.zones.names import ancestors, spelled
from dnsb.images.dns.zones.rules import Rule
from dnsb.images.dns.zones.written import WrittenFile

# Where a record was written; None if it was generated.
Origin = Rule | Pos | None


class Record(NamedTuple):
    name: str
    kind: str
    ttl: int
    data: str
    at: Origin = None


class Zone:
    """One server's own copy of a zone. Two servers may hold different zones of one name."""

    def __init__(self, name: str, server: str, at: Origin) -> None:
        self.name = name
        self.server = server
        self.at = at
        # owner -> type -> data -> record
        self.nodes: dict[str, dict[str, dict[str, Record]]] = {name: {}}
        # Each delegated name, with the addresses of its servers as far as the lab knows them.
        self.cuts: dict[str, list[str]] = {}
        # False if the zone is so odd that a server may refuse to load it.
        self.sound = True
        # The file that the server gets, under the rule `verbatim`. `nodes` then has what could be read of it.
        self.verbatim: bytes | None = None
        # What its `file` rules name, and the file in which one of them has an SOA record.
        self.files: list[Path] = []
        self.soa_file: Path | None = None
        # The user's file that is a whole zone, then those that it includes. Its server's checker judges them.
        self.written: list[WrittenFile] = []
        # The name servers that other rules give that file, and their addresses, as text.
        self.completion = ""

    @property
    def has_own_serial(self) -> bool:
        return any(soa.at for soa in self.get(self.name, "SOA").values())

    @property
    def came_signed(self) -> bool:
        """Whether the user's own records hold signatures."""
        return "RRSIG" in self.nodes[self.name]

    def add(self, record: Record) -> None:
        self.nodes.setdefault(record.name, {}).setdefault(record.kind, {}).setdefault(record.data, record)
        if record.kind == "NS" and record.name != self.name:
            self.cuts.setdefault(record.name, [])

    def get(self, name: str, kind: str) -> dict[str, Record]:
        node = self.nodes.get(name)
        return node.get(kind, {}) if node else {}

    def cut_above(self, name: str) -> str | None:
        """The delegation that `name` lies strictly below, if any."""
        return next((above for above in ancestors(name) if above in self.cuts), None) if self.cuts else None

    def records(self) -> Iterator[Record]:
        """All records, the SOA first. A set has the TTL of its first record, as RFC 2181 demands."""
        yield from self.get(self.name, "SOA").values()
        for node in self.nodes.values():
            for kind, records in node.items():
                if kind == "SOA":
                    continue
                if len(records) == 1 or kind == "RRSIG":
                    yield from records.values()
                else:
                    ttl = next(iter(records.values())).ttl
                    yield from (record._replace(ttl=ttl) for record in records.values())


def address_record(name: str, address: str, ttl: int) -> Record:
    return Record(name, "AAAA" if ":" in address else "A", ttl, address)


def as_text(records: Iterable[Record]) -> str:
    lines = []
    for name, kind, ttl, data, _ in records:
        if data.startswith("\\#"):
            import dns.rdatatype

            # PowerDNS reads the generic form only after a type's number.
            kind = f"TYPE{dns.rdatatype.from_text(kind):d}"
        lines.append(f"{spelled(name)} {ttl} IN {kind} {spelled(data)}\n")
    return "".join(lines)


class Target(NamedTuple):
    """A server that a rule names. `service` is None for an address that no service has.

    An anycast address gives one for each of its holders.
    """

    service: Service | None
    address: str
    word: str
    rule: Rule

    @property
    def name(self) -> str:
        return self.service.name if self.service else self.address

    @property
    def reach(self) -> str:
        """The address to connect to, which differs from `address` if that is outside `inet`."""
        return (
            self.service.rip if self.service and self.address == self.service.ip else None
        ) or self.address

    @property
    def also(self) -> list[str]:
        """A service's name stands for its IPv6 address too."""
        return _with_ipv6(self.service, self.address)[1:] if self.service and self.word == self.name else []


def _with_ipv6(service: Service, address: str) -> list[str]:
    """One of its addresses; and if that is its first on a network, its IPv6 one there."""
    places = filter(None, service.subnets or [service.lab_interface])
    twins = (place.address6 for place in places if address in (place.address, place.advertised))
    return [address, *filter(None, twins)]


class NameServer:
    """What one service does."""

    def __init__(self, service: Service, scripted: bool = False) -> None:
        self.service = service
        self.recursive = "recursor" in service.roles or "forwarder" in service.roles
        self.zones: dict[str, Zone] = {}
        # By zone: the targets of the rules hint, forward, stub and secondary.
        self.hints: dict[str, list[Target]] = {}
        self.forwards: dict[str, list[Target]] = {}
        self.stubs: dict[str, list[Target]] = {}
        self.copies: dict[str, list[Target]] = {}
        # By zone: the services that transfer it from here.
        self.secondaries: dict[str, list[Service]] = {}
        self.edges: list[Edge] = []
        # Whether it spoils a wildcard's own NSEC record when it expands the wildcard.
        self.spoils_wildcard_nsec = False
        # What messages call its software, and the traits of a zone that it cannot serve: see `refusals`.
        self.title = ""
        self.refuses: Collection[str] = ()
        # Whether the user's code answers, and so for any zone.
        self.scripted = scripted

    def serves(self, zone: str) -> bool:
        return self.scripted or zone in self.zones or zone in self.copies


class Hierarchy:
    """All DNS of the lab."""

    def __init__(self, services: Iterable[Service]) -> None:
        self.by_address: dict[str, Service] = {}
        # The services that share each anycast address. `by_address` has the first of them.
        self.anycast: dict[str, list[Service]] = {}
        for service in services:
            self.by_address |= dict.fromkeys(filter(None, (service.ip, *service.addresses)), service)
            for address in service.anycast if service.starts else ():
                self.anycast.setdefault(str(address), []).append(service)
        self.by_address |= {address: holders[0] for address, holders in self.anycast.items()}
        self.servers: dict[str, NameServer] = {}
        # By name: each server's copy of the zone, and the zones that delegate it.
        self.zones: dict[str, list[Zone]] = {}
        self.parents: dict[str, list[Zone]] = {}
        # The names and addresses of the root zone's servers, for a resolver that has no hint.
        self.roots: list[tuple[str, str]] = []
        # The servers that have zones and do not recurse.
        self.authorities: list[str] = []

    @cached_property
    def crowded(self) -> bool:
        """Whether a name comes near a hundred records of a type, or a hundred types with their signatures."""
        nodes = [node for zone in self.all_zones() for node in zone.nodes.values()]
        sets = chain.from_iterable(map(dict.values, nodes))
        return max(map(len, nodes), default=0) > 45 or max(map(len, sets), default=0) > 95

    def holders(self, address: str) -> list[Service]:
        return self.anycast.get(address) or list(filter(None, [self.by_address.get(address)]))

    def label(self, address: str) -> str:
        """What stands for the server at an address, in a name."""
        service = self.by_address.get(address)
        return service.name if service and address not in service.anycast else address

    def serves_at(self, address: str, zone: str) -> list[bool]:
        """For each service that has the address, whether its rules have it serve the zone."""
        servers = (self.servers.get(service.name) for service in self.holders(address))
        return [bool(server and server.serves(zone)) for server in servers]

    def public(self, service: Service, zone: str) -> list[str]:
        """Where a server offers a zone, unless a rule says: by anycast, if all the others there do too."""
        shared = [str(address) for address in service.anycast if all(self.serves_at(address, zone))]
        has_ipv4 = any(":" not in address for address in shared)
        return shared if has_ipv4 or not service.ip else [service.ip, *shared]

    def all_zones(self) -> Iterator[Zone]:
        return (zone for copies in self.zones.values() for zone in copies)

    def family(self, zone: Zone) -> list[Service]:
        """The zone's primary, then all that copy it, directly or not."""
        services = [self.servers[zone.server].service]
        seen = {zone.server}
        for member in services:
            for secondary in self.servers[member.name].secondaries.get(zone.name, ()):
                if secondary.name not in seen:
                    seen.add(secondary.name)
                    services.append(secondary)
        return services

    def holder(self, name: str) -> str | None:
        """The deepest zone of the lab that `name` lies in."""
        return next((zone for zone in (name, *ancestors(name)) if zone in self.zones), None)

    def addresses_of(self, name: str, zone: Zone) -> list[str]:
        """A name server's addresses, as `usual` gives them: by its glue in `zone`, else by its own zone."""
        addresses = self._addresses_in(zone, name)
        for copy in () if addresses else self.zones.get(self.holder(name) or "", ()):
            addresses += self._addresses_in(copy, name)
        return list(dict.fromkeys(addresses))

    def _addresses_in(self, zone: Zone, name: str) -> list[str]:
        own = (address for address in zone.get(name, "AAAA") if address in self.by_address)
        return [*zone.get(name, "A"), *map(self.usual, own)]

    def usual(self, address: str) -> str:
        """For a service's first addresses on a network, the IPv4 one of DNS data. Any other is itself."""
        service = self.by_address[address]
        for place in filter(None, service.subnets or [service.lab_interface]):
            if address in (place.address, place.address6):
                return place.advertised or place.address or address
        return address

    def both(self, address: str) -> list[str]:
        """An address, and the IPv6 one that goes with it."""
        service = self.by_address.get(address)
        return _with_ipv6(service, address) if service else [address]
