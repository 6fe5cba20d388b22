"""Cuts a lab's Compose project into one for each machine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dnsb.core.blueprint import ProjectSpec
from dnsb.core.model import LAB_NETWORK, Lab
from dnsb.core.values import listed
from dnsb.targets.compose.generate.mounts import volume_name
from dnsb.targets.compose.generate.user_keys import plain, taken_from
from dnsb.targets.compose.layout import MachineLayout
from dnsb.targets.compose.project import FILE, file_of, project_name

Project = dict[str, Any]
_STARTS_NOTHING = {"pull_policy": "never", "network_mode": "none", "deploy": {"replicas": 0}}


def layout_of(lab: Lab, compose: Project) -> MachineLayout:
    services: dict[str, list[str]] = {name: [] for name in lab.machines}
    for name, service in lab.services.items():
        services[service.machine].append(name)
    return MachineLayout(lab.machines, services, _overlay(compose, project_name(lab.name)))


def _overlay(compose: Project, name: str) -> dict[str, Any]:
    network = compose["networks"][LAB_NETWORK]
    return {"name": f"{name}_{LAB_NETWORK}", **network} if network.get("driver") == "overlay" else {}


def projects(compose: Project, wanted: ProjectSpec) -> dict[str, Project]:
    """By file name. The usual file is left with building the images."""
    services = compose["services"]
    builders = {
        name: {"image": tag, "build": services[name]["build"], **_STARTS_NOTHING}
        for tag, name in wanted.images.items()
    }
    shares: dict[str, dict[str, Any]] = {}
    for name, spec in wanted.containers.items():
        share = shares.setdefault(spec.service.machine, {})
        entry = share[name] = dict(services[name])
        if waits := plain(entry.pop("depends_on", None)):
            share.update((other, services[other]) for other in waits if other not in wanted.containers)
            # dnsb itself waits for those on other machines.
            far = (
                other
                for other in spec.waits
                if wanted.containers[other].service.machine != spec.service.machine
            )
            entry["depends_on"] = dict(waits)
            for other in far:
                del entry["depends_on"][other]
    secrets = {key: compose[key] for key in ("secrets",) if key in compose}
    parts = {file_of(machine): _part(compose, share, wanted.name) for machine, share in shares.items()}
    return {FILE: {"services": builders, **secrets}, **parts}


def _part(compose: Project, services: Mapping[str, Any], name: str) -> Project:
    used: dict[str, set[object]] = {"networks": set(), "volumes": set(), "configs": set(), "secrets": set()}
    for entry in services.values():
        used["networks"].update(() if entry.get("network_mode") else entry.get("networks") or ["default"])
        used["volumes"].update(map(volume_name, listed(entry.get("volumes"))))
        for section in ("configs", "secrets"):
            used[section].update(taken_from(section, entry), taken_from(section, plain(entry.get("build"))))
    part = {**compose, "services": services}
    for section, names in used.items():
        if kept := {key: item for key, item in part.pop(section, {}).items() if key in names}:
            part[section] = kept
    if LAB_NETWORK in used["networks"] and (overlay := _overlay(compose, name)):
        part["networks"][LAB_NETWORK] = {"external": True, "name": overlay["name"]}
    return part
