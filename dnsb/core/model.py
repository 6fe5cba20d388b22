"""The lab once it is resolved: what software and the runtime work from."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv4Network, IPv6Network, ip_address
from typing import Literal, NamedTuple

from dnsb.core.link import Link
from dnsb.core.problems import Pos, error, position, suggest
from dnsb.core.values import Map, Seq, Text, flag

# The service that `package_cache` adds, the volume that all labs share, and the variable that names another.
PACKAGE_CACHE = "package-cache"
CACHE_VOLUME = "dnsb-package-cache"
CACHE_VARIABLE = "DNSB_PACKAGE_VOLUME"
# The network that `inet` describes, by its name in the Compose project.
LAB_NETWORK = "app_net"
# What a service's `subnets` calls that network.
INET = "inet"
ROUTER = "router"
# What `--list` and `--variant` call a lab with no matrix: an empty list would give a CI system no job.
ONLY_VARIANT = "default"
# The folder that DNSB's images start in.
WORKDIR = "/usr/local/etc"

EdgeKind = Literal["hint", "delegation", "forward", "stub", "transfer", "resolver", "agent", "database"]


class Mirror(NamedTuple):
    """Where an image build gets packages, whom it trusts, and on which network it runs."""

    apt: Text | None = None
    pip: Text | None = None
    ca_bundle: Text | None = None
    network: Text | None = None


class Image(NamedTuple):
    """What a service runs on: `registry`, a user's `dockerfile`, or else an image made for `software`."""

    name: str
    software: str | None = None
    version: str | None = None
    base: str | None = None
    dependency: tuple[str, ...] = ()
    util: tuple[str, ...] = ()
    mirror: Mirror = Mirror()
    source: Text | None = None
    sha256: str | None = None
    registry: str | None = None
    dockerfile: Text | None = None
    pip: tuple[str, ...] = ()
    gems: tuple[str, ...] = ()
    workdir: str | None = None

    @property
    def generated(self) -> bool:
        return self.registry is None and self.dockerfile is None


class Interface(NamedTuple):
    """A service's place on one network. An address is None where the engine chooses it."""

    network: str
    address: str | None = None
    address6: str | None = None
    # What DNS data gives. It differs from `address` only where the user's address is outside `inet`.
    advertised: str | None = None
    aliases: tuple[str, ...] = ()
    # On a subnet: its further addresses, of either family.
    more: tuple[str, ...] = ()

    @property
    def addresses(self) -> list[str]:
        return list(filter(None, (self.address, self.address6, *self.more)))


class Subnet(NamedTuple):
    network: IPv4Network
    network6: IPv6Network | None = None
    pos: Pos | None = None

    @property
    def networks(self) -> list[IPv4Network | IPv6Network]:
        return [self.network, self.network6] if self.network6 else [self.network]

    def with_length(self, address: str) -> str:
        """As `ip address add` takes it."""
        lengths = {network.version: network.prefixlen for network in self.networks}
        return f"{address}/{lengths[ip_address(address).version]}"


class ComposeKeys(NamedTuple):
    """The user's Compose keys, from beside dnsb's and from under `compose`. None means absent.

    Values keep their place in the lab file, so that a message can point at them.
    """

    container_name: Text | None = None
    hostname: Text | None = None
    network_mode: Text | None = None
    pid: Text | None = None
    user: Text | None = None
    command: Text | Seq | None = None
    entrypoint: Text | Seq | None = None
    cap_add: Seq | None = None
    cap_drop: Seq | None = None
    extends: Text | Map | None = None
    # These three are None if they are false, too.
    init: Text | None = None
    privileged: Text | None = None
    read_only: Text | None = None
    environment: Mapping[str, str | None] = {}
    dns: Sequence[Text] = ()
    ports: Sequence[Text | Map] = ()
    volumes: Sequence[Text | Map] = ()
    security_opt: Sequence[Text] = ()
    # The services of `depends_on`, and those whose namespaces, names or volumes it takes.
    depends_on: Sequence[str] = ()
    borrows_from: Sequence[Text] = ()
    # The keys with `!override` or `!reset`, which replace what dnsb would generate.
    replaced: Collection[str] = ()
    # All of the keys, the weakest first. Only the target opens them.
    layers: Sequence[Map] = ()

    @property
    def shares_network(self) -> bool:
        """Whether it uses another container's network stack."""
        return (self.network_mode or "").startswith(("service:", "container:"))


class Service(NamedTuple):
    """One entry of `builds`, checked, with refs merged and variables filled in."""

    name: str
    pos: Pos | None = None
    image: Image = Image("")
    software: str | None = None
    roles: tuple[str, ...] = ()
    hostname: str = ""
    # On the engine's networks, of which the lab's comes first. There is none with a `network_mode`.
    interfaces: tuple[Interface, ...] = ()
    # In a lab with subnets, its places on those, or else on `INET`. The lab's network then only carries them.
    subnets: tuple[Interface, ...] = ()
    # The addresses that it shares with other services; and for a router, the subnets that it hides.
    anycast: Sequence[Text] = ()
    nat: Sequence[Text] = ()
    # Whether it is cut off: the lab is isolated, and the service has not asked for a way out.
    isolated: bool = False
    # False if it is scaled to no container.
    starts: bool = True
    # Its number among the copies of a `count`.
    number: int | None = None
    # In a lab with `machines`: the one that it runs on, and the one that the lab file names.
    machine: str = ""
    pinned_to: Text | None = None
    resolver: Text | None = None
    systemd: bool = False
    # By how many seconds its time is shifted.
    clock: int | None = None
    link: Link | None = None
    files: Mapping[str, Text] = {}
    volumes: Sequence[Text | Map] = ()
    # Those that are not copied: of `mounts`, and of `volumes` under `compose`.
    mounts: Sequence[Text | Map] = ()
    compose: ComposeKeys = ComposeKeys()
    # Every key as written, from which a plugin or a software's typed options take theirs.
    config: Map = Map()

    @property
    def lab_interface(self) -> Interface | None:
        return self.interfaces[0] if self.interfaces and self.interfaces[0].network == LAB_NETWORK else None

    @property
    def is_router(self) -> bool:
        return self.software == ROUTER

    @property
    def carrier(self) -> str | None:
        """The address that the engine gives it on the lab's network. Without subnets, that is `rip`."""
        return interface.address if (interface := self.lab_interface) else None

    @property
    def addresses(self) -> list[str]:
        """All at which the lab can reach it, `rip` first and `anycast` last."""
        places = self.subnets or filter(None, [self.lab_interface])
        return [*(address for place in places for address in place.addresses), *map(str, self.anycast)]

    @property
    def has_ipv6(self) -> bool:
        return any(":" in address for address in self.addresses)

    @property
    def _first(self) -> Interface | None:
        return self.subnets[0] if self.subnets else self.lab_interface

    # As the variables of these names: the address in DNS data, the container's own, and its IPv6 one.

    @property
    def ip(self) -> str | None:
        return interface.advertised if (interface := self._first) else None

    @property
    def rip(self) -> str | None:
        return interface.address if (interface := self._first) else None

    @property
    def ip6(self) -> str | None:
        return interface.address6 if (interface := self._first) else None

    def key_pos(self, key: str) -> Pos | None:
        """Where a key is written, for a message."""
        return position(self._section_with(key).key(key)) or self.pos

    def value_pos(self, key: str) -> Pos | None:
        return position(self._section_with(key).get(key)) or self.pos

    def _section_with(self, key: str) -> Map:
        under_compose = self.config.get("compose")
        return under_compose if isinstance(under_compose, Map) and key in under_compose else self.config


class Edge(NamedTuple):
    """`source` relies on `target`, a service's name or an outside address. `label` is often a zone."""

    kind: EdgeKind
    source: str
    target: str
    label: str = ""
    pos: Pos | None = None


def is_private(network: IPv4Network) -> bool:
    """Python does not count the space that RFC 6598 gives to providers, though it is not routed either."""
    return network.is_private or network.subnet_of(IPv4Network("100.64.0.0/10"))


def cache_mode(written: object) -> Literal["online", "offline"] | None:
    return "offline" if written == "offline" else "online" if flag(written) else None


class Variant(NamedTuple):
    """One of the `names` of a lab's matrix. Both are empty if it has none."""

    name: str = ""
    names: Sequence[str] = ()

    @property
    def number(self) -> int:
        return self.names.index(self.name) if self.names else 0

    @property
    def is_first(self) -> bool:
        return self.number == 0

    @property
    def suffix(self) -> str:
        """Ends the name of its lab, unless it is the first."""
        return "-" + re.sub(r"[^a-z0-9]", "-", self.name.lower())


class Lab(NamedTuple):
    name: str
    inet: IPv4Network
    gateway: IPv4Address
    services: Mapping[str, Service]
    # The whole file, resolved: for scripts, for `explain`, and for Compose's top-level sections.
    doc: Map
    inet6: IPv6Network | None = None
    isolated: bool = False
    domain: str | None = None
    package_cache: Literal["online", "offline"] | None = None
    package_sources: Sequence[Text] = ()
    # Each machine's engine. Empty if the lab runs on the user's own.
    machines: Mapping[str, Text] = {}
    # Whether it has several machines, and its packets between them are encrypted.
    encrypted: bool = False
    checks: Sequence[Map] = ()
    # Whether the lab asks for DNSB's behaviour, where dnsb's own differs.
    like_dnsb: bool = False
    # Empty, unless the lab file has some. Then `INET` is the first.
    subnets: Mapping[str, Subnet] = {}

    @property
    def networks(self) -> list[IPv4Network | IPv6Network]:
        """All in which its services have their own addresses."""
        subnets = self.subnets.values() or [Subnet(self.inet, self.inet6)]
        return [network for subnet in subnets for network in subnet.networks]

    def names_by_address(self) -> dict[str, str]:
        """Each service's name, by the addresses that it shares with no other."""
        return {
            address: service.name
            for service in self.services.values()
            for address in service.addresses
            if address not in service.anycast
        }

    def stack_owner(self, service: Service) -> Service:
        """The service whose network stack this one uses: by `network_mode` another's, or else its own."""
        kind, _, name = (service.compose.network_mode or "").partition(":")
        return self.services.get(name, service) if kind == "service" else service

    def resolver_address(self, service: Service) -> str | None:
        """Its `resolver` is a service's name, or an anycast address."""
        if service.resolver in self.services:
            return self.services[str(service.resolver)].rip
        return str(ip_address(service.resolver)) if service.resolver else None

    def resolvers(self, service: Service) -> list[Service]:
        """The service that its `resolver` names, or all that have that anycast address."""
        if service.resolver in self.services:
            return [self.services[str(service.resolver)]]
        address = self.resolver_address(service)
        return [other for other in self.services.values() if address in other.anycast] if address else []

    def service(self, name: str) -> Service:
        """The service that `name` names, or an error that points at `name`."""
        if name not in self.services:
            raise error(f"no service named '{name}'", name, suggest(name, self.services))
        return self.services[name]

    def select(self, globs: Iterable[str]) -> list[Service]:
        """The services that match any glob, in the lab's order. A glob that matches none is an error."""
        chosen: set[str] = set()
        for glob in globs:
            matches = [name for name in self.services if fnmatchcase(name, glob)]
            # A check on "*" must not change its meaning when the cache is turned on.
            if self.package_cache and PACKAGE_CACHE in matches and glob != PACKAGE_CACHE:
                matches.remove(PACKAGE_CACHE)
            if not matches:
                raise error(f"no service matches '{glob}'", glob, suggest(glob, self.services))
            chosen.update(matches)
        return [service for name, service in self.services.items() if name in chosen]

    def container(self, service: Service) -> str:
        return str(service.compose.container_name or f"{self.name}-{service.name}")
