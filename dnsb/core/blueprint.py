"""A built lab, as the commands that run it need it: what the engine should have once it is up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dnsb.core.container import ContainerSpec
from dnsb.core.model import Edge, Lab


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


class ProjectSpec(NamedTuple):
    """`name` is the lab's name on the engine. Networks and volumes go by their names there too."""

    name: str
    # By service, with the network helpers.
    containers: Mapping[str, ContainerSpec]
    networks: Mapping[str, Network]
    volumes: Sequence[str] = ()
    # Those of the networks and volumes whose whole name the user chose.
    named: Sequence[str] = ()
    # The images to build: by tag, what the target builds it with.
    images: Mapping[str, str] = {}
    # Those that Compose's `build` key makes. Their tags do not change with what they are made from.
    own_images: Sequence[str] = ()
    # The tags of those that checks take a tool from, by its name.
    tools: Mapping[str, str] = {}


class Blueprint(NamedTuple):
    lab: Lab
    edges: Sequence[Edge]
    wanted: ProjectSpec

    def forwarders(self) -> set[str]:
        return {edge.source for edge in self.edges if edge.kind == "forward"}
