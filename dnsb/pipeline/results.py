"""What the stages hand to each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ipaddress import IPv6Network
from pathlib import Path
from typing import NamedTuple

from dnsb.context import Context
from dnsb.core.blueprint import Blueprint
from dnsb.core.container import ContainerSpec
from dnsb.core.model import Edge, Interface, Lab, Subnet
from dnsb.core.problems import Problem
from dnsb.core.secrets import LabSecrets
from dnsb.core.values import Map
from dnsb.output.project import Output
from dnsb.output.state import State
from dnsb.pipeline.image_catalog import ImageCatalog
from dnsb.pipeline.job import Job


def builds_of(doc: Map) -> Map:
    builds: Map = doc.get("builds") or Map()
    return builds


class Addresses(NamedTuple):
    # The address that the engine gives each container, and the range that the engine may choose from.
    real: Mapping[str, str]
    dynamic_range: str | None
    inet6: IPv6Network | None = None
    real6: Mapping[str, str] = {}
    # In a lab with subnets: those, and each service's places on them.
    subnets: Mapping[str, Subnet] = {}
    places: Mapping[str, tuple[Interface, ...]] = {}


class UnresolvedLab(NamedTuple):
    """The lab from stage 4 to stage 7: still a document, with what is known about it so far."""

    doc: Map
    images: ImageCatalog
    # Services with `build: false`, which variables may still read.
    templates: Map = Map()
    # Services whose refs or image failed, so that what follows from that is not reported as well.
    broken: frozenset[str] = frozenset()
    # For `explain`: each service's refs, the weakest first.
    ancestry: Mapping[str, list[tuple[str, Map]]] = {}
    addresses: Addresses | None = None

    @property
    def builds(self) -> Map:
        return builds_of(self.doc)

    def put(self, key: str, value: object) -> UnresolvedLab:
        return self._replace(doc=self.doc.put(key, value))


class OutputDir(NamedTuple):
    """The project's folder, and what earlier builds kept there."""

    project: Path
    state: State


class ConnectedLab(NamedTuple):
    lab: Lab
    edges: Sequence[Edge]
    context: Context


class Resolved(NamedTuple):
    """The lab after stage 9: checked and typed, with nothing generated yet."""

    job: Job
    # The lab file and its includes, the weakest first.
    files: Sequence[Map]
    unresolved: UnresolvedLab
    output_dir: OutputDir
    lab: Lab
    edges: Sequence[Edge]
    context: Context

    @property
    def warnings(self) -> list[Problem]:
        return list(self.job.problems)


class Compiled(NamedTuple):
    """The lab after stage 11: its whole output, in memory."""

    resolved: Resolved
    output: Output
    secrets: LabSecrets

    @property
    def lab(self) -> Lab:
        return self.resolved.lab

    @property
    def project(self) -> Path:
        return self.resolved.output_dir.project

    @property
    def warnings(self) -> list[Problem]:
        return self.resolved.warnings

    @property
    def blueprint(self) -> Blueprint:
        specs = {name: spec.without_contents() for name, spec in self.containers.items()}
        return Blueprint(self.lab, self.resolved.edges, self.output.wanted._replace(containers=specs))

    @property
    def containers(self) -> Mapping[str, ContainerSpec]:
        return self.output.wanted.containers
