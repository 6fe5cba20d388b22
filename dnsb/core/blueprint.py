"""A built lab, as the commands that run it need it: what the engine should have once it is up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dnsb.core.model import Edge, Lab
from dnsb.core.workload import Origin


class Ports(NamedTuple):
    """Ports of the host, from `first` to `last`. `host` is its address, or empty for all of them."""

    host: str
    first: int
    last: int
    protocol: str


class Unit(NamedTuple):
    """A workload as the target wrote it out, with the user's own keys taken into account."""

    # The container's name. Empty if the engine chooses it.
    container: str
    image: str
    # Digests: of all that it reads only at start, and of the files that it can reload.
    config: str
    data: str | None = None
    address: str | None = None
    # Whether it has a healthcheck.
    checked: bool = False
    # As in `Container`.
    start_seconds: int = 60
    reload: Sequence[str] = ()
    flush: Sequence[str] = ()
    caches: bool = False
    cached: bool = False
    # It starts only if it is not scaled to zero, and has no profiles or an active one.
    scaled_to_zero: bool = False
    profiles: Sequence[str] = ()
    # The services whose network, process or IPC namespace it shares.
    hosts: Sequence[str] = ()
    ports: Sequence[Ports] = ()
    # Mounted paths of the host, absolute or from the project's folder, and whether each is read-only.
    mounts: Sequence[tuple[str, bool]] = ()
    # The volumes that its software writes, by their names on the engine.
    disks: Sequence[str] = ()
    # Like `mounts`, for its own files in the project.
    copies: Sequence[tuple[str, bool]] = ()
    # The networks that it joins, by their names on the engine. If it is `isolated`, it may be on no other.
    networks: Sequence[str] = ()
    isolated: bool = False
    # What others call it, and the DNS servers that the engine's own has to ask for it in an isolated lab.
    names: Sequence[str] = ()
    dns: Sequence[str] = ()
    # Its software's probe, unless the user has a say in the healthcheck.
    probe: str | None = None
    # If it is no service but a `Workload.holder`: the service's name.
    holds: str = ""
    origins: Sequence[Origin] = ()
    # The files of its configs and secrets, written as in `mounts`.
    given: Sequence[str] = ()
    # Whether dnsb makes its image, which then has Debian's basic programs.
    generated: bool = False
    # In a lab with `machines`: its own, and the units that it waits for, with Compose's condition for each.
    machine: str = ""
    waits: Mapping[str, str] = {}


class Pool(NamedTuple):
    subnet: str
    gateway: str | None = None
    # Where addresses that are left to the engine come from.
    dynamic: str | None = None


class Network(NamedTuple):
    internal: bool
    pools: Sequence[Pool]
    # A digest of all its settings, if it has more than a subnet. An engine does not list them all.
    config: str | None = None


class Wanted(NamedTuple):
    """`name` is the lab's name on the engine. Networks and volumes go by their names there too."""

    name: str
    units: Mapping[str, Unit]
    networks: Mapping[str, Network]
    volumes: Sequence[str] = ()
    # Those of the networks and volumes whose whole name the user chose.
    named: Sequence[str] = ()
    # The images to build: by tag, what the target builds it with.
    images: Mapping[str, str] = {}


class Blueprint(NamedTuple):
    lab: Lab
    edges: Sequence[Edge]
    wanted: Wanted

    def forwarders(self) -> set[str]:
        return {edge.source for edge in self.edges if edge.kind == "forward"}
