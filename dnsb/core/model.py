"""The lab once it is resolved: what software and the runtime work from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv4Network, IPv6Network
from typing import Literal, NamedTuple

from dnsb.core.doc import Map, Text, flag
from dnsb.core.problems import Pos, error, suggest

# The service that `package_cache` adds, the volume that all labs share, and the variable that names another.
PACKAGE_CACHE = "package-cache"
CACHE_VOLUME = "dnsb-package-cache"
CACHE_VARIABLE = "DNSB_PACKAGE_VOLUME"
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


class Service(NamedTuple):
    """One container. `config` holds its keys, checked, with refs merged and variables filled in."""

    name: str
    pos: Pos | None
    config: Map
    image: Image
    software: str | None
    roles: tuple[str, ...]
    hostname: str
    # `ip` is the address that DNS data gives; `rip` is the container's own. They differ only where the
    # user's address is outside `inet`. Both are None for `address: ""`, and off the lab's network.
    ip: str | None
    rip: str | None
    # Whether it is cut off: the lab is isolated, and the service has not asked for a way out.
    isolated: bool = False
    # False if it is scaled to no container.
    starts: bool = True
    # In a lab with `inet6`, if it has `rip`.
    ip6: str | None = None
    # In a lab with `machines`: the one that it runs on.
    machine: str = ""

    @property
    def systemd(self) -> bool:
        return flag(self.config.get("systemd"))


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


class Lab(NamedTuple):
    name: str
    inet: IPv4Network
    isolated: bool
    domain: str | None
    services: Mapping[str, Service]
    doc: Map
    inet6: IPv6Network | None = None

    @property
    def gateway(self) -> IPv4Address:
        return IPv4Address(self.doc.get("gateway") or self.inet.network_address + 1)

    @property
    def package_cache(self) -> Literal["online", "offline"] | None:
        return cache_mode(self.doc.get("package_cache"))

    @property
    def machines(self) -> dict[str, Text]:
        """Each machine's engine. Empty if the lab runs on the user's own."""
        entries = self.doc.get("machines") or {}
        return {name: (entry or Map()).get("engine", "") for name, entry in entries.items()}

    @property
    def like_dnsb(self) -> bool:
        """Whether the lab asks for DNSB's behaviour, where dnsb's own differs."""
        return "compat" in self.doc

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
        return str(service.config.get("container_name") or f"{self.name}-{service.name}")
