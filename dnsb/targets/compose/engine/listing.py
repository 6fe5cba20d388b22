"""Reads the engine's lists of containers and networks, and tells which containers are a lab's."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from docker import APIClient
from docker.errors import APIError

from dnsb.core.blueprint import Network, Pool, ProjectSpec
from dnsb.core.model import LAB_NETWORK
from dnsb.core.scratch import is_held
from dnsb.output.places import owner, places_of
from dnsb.runtime.base import Instance
from dnsb.targets.compose.engine.client import Engine, engine_errors, remove_container
from dnsb.targets.compose.engine.versions import EngineVersion, engine_version
from dnsb.targets.compose.project import ADDRESS, HELPS

PROJECT = "com.docker.compose.project"
# A helper container's labels: its lab's name, its purpose, and the id of the container that it is beside.
HELPER = "dnsb.helper"
PURPOSE = "dnsb.purpose"
BESIDE = "dnsb.beside"
# On one that ends with its command: a folder which that command holds.
COMMAND = "dnsb.command"
# On an engine that others may use too: the user and computer that made a container.
OWNER = "dnsb.owner"
_WORKING_DIR = "com.docker.compose.project.working_dir"
_TEST = "-dnsb-test"
_SERVICE = "com.docker.compose.service"


class Listed(NamedTuple):
    """Any container of the engine. `ours` says that it is this lab's."""

    instance: Instance
    labels: Mapping[str, str]
    ours: bool
    # The ids of the networks that it was attached to.
    network_ids: Collection[str] = ()
    image_id: str = ""
    # The names of its volumes, by their paths in it.
    volumes: Mapping[str, str] = {}

    @property
    def folder(self) -> str:
        """The Compose project's folder when the container was made."""
        return self.labels.get(_WORKING_DIR, "")


class Listing:
    """The engine, as the Compose project `name` in the folder `project` sees it."""

    def __init__(self, name: str, project: Path, engine: Engine | None = None) -> None:
        self.name = name
        self.project = Path(os.path.abspath(project))
        self.engine = engine or Engine()
        self.test_project = f"{name}{_TEST}"
        # Now, so that a copy of an output folder drops the original's notes before any is read.
        self._output_places = places_of(self.project)
        # While a test runs beside the lab: the ids of the containers that are set aside.
        self.aside: Collection[str] | None = None

    @cached_property
    def api(self) -> APIClient:
        return self.engine.api

    @cached_property
    def version(self) -> EngineVersion:
        return engine_version(self.api)

    def is_here(self, folder: str, made_by: str | None) -> bool:
        """Whether what has these labels was made from this output folder, wherever that was then."""
        real = os.path.realpath(folder or "/")
        return any(place.folder == real and made_by in (None, place.owner) for place in self._output_places)

    def everything(self) -> list[Listed]:
        """Without helpers, which Podman lists with the address and ports of their service."""
        return [container for container in self._containers([]) if HELPER not in container.labels]

    def project_containers(self, service: str | None = None) -> list[Listed]:
        """The containers of any Compose project with this name; in a test, with the test's own."""
        only = [f"{_SERVICE}={service}"] if service else []
        listed = self._containers([f"{PROJECT}={self.name}", *only])
        if self.aside is None:
            return listed
        staying = [container for container in listed if container.instance.id not in self.aside]
        return [*staying, *self.tested_containers(*only)]

    def tested_containers(self, *labels: str) -> list[Listed]:
        return self._containers([f"{PROJECT}={self.test_project}", *labels])

    def helpers(self, purpose: str) -> dict[str, Instance]:
        helpers = self._containers([f"{HELPER}={self.name}", f"{PURPOSE}={purpose}"])
        return {helper.labels[BESIDE]: helper.instance for helper in helpers if helper.instance.running}

    def helpers_beside(self, ids: Collection[str]) -> list[Instance]:
        helpers = self._containers([f"{HELPER}={self.name}"])
        return [helper.instance for helper in helpers if helper.labels[BESIDE] in ids]

    def abandoned_helpers(self) -> list[Instance]:
        """Those of this user's commands that were killed."""
        helpers = self._containers([f"{HELPER}={self.name}", f"{OWNER}={owner()}", COMMAND])
        return [helper.instance for helper in helpers if not is_held(helper.labels[COMMAND])]

    @engine_errors()
    def remove_helper(self, helper: Instance) -> None:
        remove_container(self.api, helper.id)

    def foreign_containers(self, network: str) -> list[str]:
        """The names of the containers on a network that are not the lab's."""
        return [
            listed_container.instance.name
            for listed_container in self.everything()
            if network in listed_container.instance.networks and not listed_container.ours
        ]

    @engine_errors()
    def networks(self) -> dict[str, Network]:
        listed_networks = self.api.networks(filters={"label": ["dnsb.lab", f"{PROJECT}={self.name}"]})
        return {network["Name"]: read_network(network) for network in listed_networks}

    @engine_errors()
    def _containers(self, labels: list[str]) -> list[Listed]:
        filters = {"label": labels} if labels else None
        return [self._read(listed) for listed in self.api.containers(all=True, filters=filters)]

    def _read(self, listed: Mapping[str, Any]) -> Listed:
        labels = listed["Labels"] or {}
        folder = labels.get(_WORKING_DIR, "")
        moved = os.path.realpath(folder or "/") != os.path.realpath(self.project)
        is_named = labels.get(PROJECT) in (self.name, self.test_project)
        ours = is_named and self.is_here(folder, labels.get(OWNER))
        instance = _instance(listed, labels)._replace(moved=moved, machine=self.engine.machine)
        if ours and instance.running and instance.health is None and self.version.podman:
            instance = instance._replace(health=self._health(instance.id))
        ids = [network.get("NetworkID") for network in _networks(listed).values()]
        volumes = {
            mount["Destination"]: mount["Name"] for mount in listed.get("Mounts") or () if mount.get("Name")
        }
        return Listed(instance, labels, ours, list(filter(None, ids)), listed.get("ImageID", ""), volumes)

    def _health(self, key: str) -> str | None:
        """Podman's list does not tell. Nor does it say "starting" at once."""
        try:
            details = self.api.inspect_container(key)
        except APIError as failure:
            # For a container that is just being removed, the status is not 404.
            if failure.status_code != 404 and "no such container" not in str(failure):
                raise
            return "starting"
        if (details["Config"].get("Healthcheck") or {}).get("Test") in (None, [], ["NONE"]):
            return None
        return (details["State"].get("Health") or {}).get("Status") or "starting"


def _networks(listed: Mapping[str, Any]) -> dict[str, Any]:
    return (listed.get("NetworkSettings") or {}).get("Networks") or {}


def _instance(listed: Mapping[str, Any], labels: Mapping[str, str]) -> Instance:
    health = re.search(r"\((?:health: )?(starting|healthy|unhealthy)\)", listed["Status"])
    ended = re.match(r"(?:Exited|Restarting) \((-?\d+)\)", listed["Status"])
    networks = _networks(listed)
    addresses = {name: network.get("IPAddress") for name, network in networks.items()}
    name = min(listed["Names"] or ["/"], key=lambda name: name.count("/")).lstrip("/")
    return Instance(
        id=listed["Id"],
        name=name,
        service=labels.get(_SERVICE, name),
        state=listed["State"],
        health=health[1] if health else None,
        exit_code=int(ended[1]) if ended else None,
        created=listed["Created"],
        config_hash=labels.get("dnsb.config"),
        data_hash=labels.get("dnsb.data"),
        subnet_address=labels.get(ADDRESS),
        address=addresses.get(f"{labels.get(PROJECT, '').removesuffix(_TEST)}_{LAB_NETWORK}")
        or next(filter(None, addresses.values()), None),
        networks=tuple(addresses),
        ports=[
            (port.get("IP", ""), port["PublicPort"], port["PrivatePort"], port["Type"])
            for port in listed["Ports"] or ()
            if port.get("PublicPort")
        ],
        one_off=labels.get("com.docker.compose.oneoff") == "True",
        addresses=tuple(addresses.values()),
        links={name: network.get("EndpointID") or "" for name, network in networks.items()},
        helps=labels.get(HELPS, ""),
    )


def is_labs(network: Mapping[str, Any], project: str, wanted: ProjectSpec | None) -> bool:
    """Compose's default network has no label of dnsb's if it was made before the lab had to declare it."""
    labels = network.get("Labels") or {}
    declared = (
        wanted is not None and network["Name"] == f"{project}_default" and network["Name"] in wanted.networks
    )
    return labels.get(PROJECT) == project and ("dnsb.lab" in labels or declared)


def read_network(listed: Mapping[str, Any]) -> Network:
    pools = (listed.get("IPAM") or {}).get("Config") or ()
    return Network(
        bool(listed.get("Internal")),
        [Pool(str(pool.get("Subnet")), pool.get("Gateway"), pool.get("IPRange") or None) for pool in pools],
        (listed.get("Labels") or {}).get("dnsb.config"),
    )
