"""Compares the containers with the output, and says what each one needs. It changes nothing."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.runtime import compose, conflicts
from dnsb.runtime.deployment import Instance
from dnsb.runtime.memory import Memory
from dnsb.runtime.ready import finished

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


class Drift(NamedTuple):
    # The services that should run, and those of them that have a healthcheck.
    wanted: list[str]
    checked: set[str]
    # What must be removed first, and the containers that stay, by service.
    networks: list[dict[str, Any]]
    doomed: list[Instance]
    kept: dict[str, Instance]
    to_reload: list[Instance]
    # The services that Compose must start or recreate.
    to_start: list[str]


def find_drift(running: RunningLab, everything: Sequence[Instance], memory: Memory) -> Drift:
    current = running.instances(everything)
    wanted = _wanted_services(running)
    checked = {name for name in wanted if _has_healthcheck(running.entries[name])}
    networks = _outdated_networks(running)
    names = {network["Name"] for network in networks}
    doomed = {
        one.id: one for one in everything if running.owns(one) and _must_go(running, one, current, names)
    }
    kept = {name: one for name, one in current.items() if one.id not in doomed}
    needs = {name: _need(running, name, kept.get(name), name in checked, memory) for name in wanted}
    while guests := [name for name in wanted if name in kept and _loses_host(running.entries[name], needs)]:
        for name in guests:
            one = kept.pop(name)
            doomed[one.id] = one
            needs[name] = "compose"
    to_reload = [kept[name] for name in wanted if needs[name] == "reload"]
    to_start = [name for name in wanted if needs[name] == "compose"]
    return Drift(wanted, checked, networks, list(doomed.values()), kept, to_reload, to_start)


def _loses_host(entry: Mapping[str, Any], needs: Mapping[str, str | None]) -> bool:
    """Whether it shares a namespace with a service that starts anew, and would be left in the old one."""
    shared = (str(entry.get(key, "")).partition(":") for key in ("network_mode", "ipc", "pid"))
    return any(kind == "service" and needs.get(host) == "compose" for kind, _, host in shared)


def _wanted_services(running: RunningLab) -> list[str]:
    """The services that a plain `docker compose up` starts."""
    active = set(os.environ.get("COMPOSE_PROFILES", "").split(","))

    def starts(entry: Mapping[str, Any]) -> bool:
        if str(entry.get("scale", (entry.get("deploy") or {}).get("replicas"))) == "0":
            return False
        return not entry.get("profiles") or bool(active & {"*", *entry["profiles"]})

    return [name for name in running.lab.services if starts(running.entries[name])]


def _has_healthcheck(entry: Mapping[str, Any]) -> bool:
    check = entry.get("healthcheck") or {}
    return bool(check) and not check.get("disable") and check.get("test") not in (["NONE"], "NONE")


def _outdated_networks(running: RunningLab) -> list[dict[str, Any]]:
    """The lab's networks that differ from the output. Docker cannot change a network, only replace it."""
    wanted = conflicts.declared(running, "networks")

    def fits(network: Mapping[str, Any], entry: Mapping[str, Any]) -> bool:
        actual = {pool.get("Subnet"): pool for pool in network["IPAM"].get("Config") or ()}
        return bool(entry.get("internal")) == network["Internal"] and all(
            (found := actual.get(pool.get("subnet"))) is not None
            and (found.get("IPRange") or None) == pool.get("ip_range")
            and pool.get("gateway") in (None, found.get("Gateway"))
            for pool in (entry.get("ipam") or {}).get("config") or ()
        )

    return [
        network
        for network in running.networks()
        if network["Name"] not in wanted or not fits(network, wanted[network["Name"]])
    ]


def _must_go(running: RunningLab, one: Instance, current: Mapping[str, Instance], networks: set[str]) -> bool:
    """Whether it has to be removed, because Compose would keep it or trip over it."""
    if networks.intersection(one.addresses):
        return True
    if "dnsb.service" not in one.labels or one.one_off:
        return False
    if one.service not in running.entries or current[one.service] != one or not running.made_here(one):
        return True
    # Compose was stopped in the middle of a recreation, and left the new container under a passing name.
    if one.name != running.entries[one.service].get("container_name", one.name):
        return True
    # An output folder that was deleted and built again looks the same, but the mounts lead to the old one.
    return (running.project / ".gitignore").stat().st_mtime > one.created + 1


def _need(running: RunningLab, name: str, one: Instance | None, checked: bool, memory: Memory) -> str | None:
    """'compose', 'reload', or None for a service that is as it should be."""
    labels = running.entries[name]["labels"]
    if one is None or one.labels.get("dnsb.config") != labels["dnsb.config"]:
        return "compose"
    same_data = one.labels.get("dnsb.data") == labels.get("dnsb.data")
    if same_data and finished(one, checked):
        return None
    # What an override file changes shows in no label.
    if not one.running or one.health == "unhealthy" or (running.project / compose.OVERRIDE).exists():
        return "compose"
    if one.id in memory.reloaded:
        same_data = memory.reloaded[one.id] == [running.started_at(one.id), labels.get("dnsb.data")]
    if same_data:
        return None
    return "reload" if one.ready and running.compiled.output.containers[name].reload else "compose"
