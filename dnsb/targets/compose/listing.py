"""Reads the engine's lists of containers and networks, and tells which containers are a lab's."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from docker import APIClient

from dnsb.core.blueprint import Network, Pool
from dnsb.runtime.base import Instance
from dnsb.targets.compose.engine import connect, engine_errors
from dnsb.targets.compose.project import FILE, NETWORK

PROJECT = "com.docker.compose.project"
_WORKING_DIR = "com.docker.compose.project.working_dir"
_SERVICE = "com.docker.compose.service"


class Listed(NamedTuple):
    """Any container of the engine. `ours` says that it is this lab's."""

    instance: Instance
    labels: Mapping[str, str]
    ours: bool

    @property
    def folder(self) -> str:
        """The Compose project's folder when the container was made."""
        return self.labels.get(_WORKING_DIR, "")


class Listing:
    """The engine, as the Compose project `name` in the folder `project` sees it."""

    def __init__(self, name: str, project: Path) -> None:
        self.name = name
        self.project = Path(os.path.abspath(project))

    @cached_property
    def api(self) -> APIClient:
        return connect()

    def everything(self) -> list[Listed]:
        return self._containers([])

    def namesakes(self, service: str | None = None) -> list[Listed]:
        """The containers of any Compose project with this name."""
        return self._containers([f"{PROJECT}={self.name}", *([f"{_SERVICE}={service}"] if service else [])])

    def guests(self, network: str) -> list[str]:
        """The names of the containers on a network that are not the lab's."""
        return [
            one.instance.name
            for one in self.everything()
            if network in one.instance.networks and not one.ours
        ]

    @engine_errors()
    def networks(self) -> dict[str, Network]:
        found = self.api.networks(filters={"label": ["dnsb.lab", f"{PROJECT}={self.name}"]})
        return {network["Name"]: read_network(network) for network in found}

    @engine_errors()
    def volumes(self) -> list[str]:
        found = self.api.volumes(filters={"label": ["dnsb.lab", f"{PROJECT}={self.name}"]})
        return [volume["Name"] for volume in found["Volumes"] or ()]

    @engine_errors()
    def _containers(self, labels: list[str]) -> list[Listed]:
        filters = {"label": labels} if labels else None
        return [self._read(listed) for listed in self.api.containers(all=True, filters=filters)]

    def _read(self, listed: Mapping[str, Any]) -> Listed:
        labels = listed["Labels"] or {}
        folder = labels.get(_WORKING_DIR, "")
        moved = os.path.realpath(folder or "/") != os.path.realpath(self.project)
        # One of the same name whose output lives on elsewhere is another lab.
        ours = labels.get(PROJECT) == self.name and (
            not moved or ("dnsb.lab" in labels and not os.path.exists(Path(folder, FILE)))
        )
        return Listed(_instance(listed, labels)._replace(moved=moved), labels, ours)


def _instance(listed: Mapping[str, Any], labels: Mapping[str, str]) -> Instance:
    health = re.search(r"\((?:health: )?(starting|healthy|unhealthy)\)", listed["Status"])
    ended = re.match(r"(?:Exited|Restarting) \((-?\d+)\)", listed["Status"])
    networks = (listed.get("NetworkSettings") or {}).get("Networks") or {}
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
        config=labels.get("dnsb.config"),
        data=labels.get("dnsb.data"),
        address=addresses.get(f"{labels.get(PROJECT)}_{NETWORK}")
        or next(filter(None, addresses.values()), None),
        networks=tuple(addresses),
        ports=[
            (port.get("IP", ""), port["PublicPort"], port["PrivatePort"], port["Type"])
            for port in listed["Ports"] or ()
            if port.get("PublicPort")
        ],
        one_off=labels.get("com.docker.compose.oneoff") == "True",
    )


def read_network(listed: Mapping[str, Any]) -> Network:
    pools = (listed.get("IPAM") or {}).get("Config") or ()
    return Network(
        bool(listed.get("Internal")),
        [Pool(str(pool.get("Subnet")), pool.get("Gateway"), pool.get("IPRange") or None) for pool in pools],
    )
