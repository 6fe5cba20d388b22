"""Brings the containers in line with the output, doing as little as that takes."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.inputs import digest
from dnsb.problems import LabError, Problems, error
from dnsb.runtime import compose, conflicts
from dnsb.runtime.deployment import Instance, in_parallel
from dnsb.runtime.execute import execute
from dnsb.runtime.images import build_missing
from dnsb.runtime.memory import Memory
from dnsb.runtime.progress import some, uninterrupted
from dnsb.runtime.ready import Readiness, finished

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_COMMAND_SECONDS = 120
_DNS_EDGES = ("hint", "delegation", "forward", "stub", "transfer")


class Changes(NamedTuple):
    """What `up` did, by service."""

    started: list[str]
    recreated: list[str]
    reloaded: list[str]
    removed: list[str]
    flushed: list[str]


def wanted_services(running: RunningLab) -> list[str]:
    """The services that a plain `docker compose up` starts."""
    active = set(os.environ.get("COMPOSE_PROFILES", "").split(","))

    def starts(entry: Mapping[str, Any]) -> bool:
        if str(entry.get("scale", (entry.get("deploy") or {}).get("replicas"))) == "0":
            return False
        return not entry.get("profiles") or bool(active & {"*", *entry["profiles"]})

    return [name for name in running.lab.services if starts(running.entries[name])]


def has_healthcheck(entry: Mapping[str, Any]) -> bool:
    check = entry.get("healthcheck") or {}
    return bool(check) and not check.get("disable") and check.get("test") not in (["NONE"], "NONE")


def update(running: RunningLab) -> Changes:
    everything = running.listed(everything=True)
    before = running.instances(everything)
    memory = Memory(running.project)
    wanted = wanted_services(running)
    checked = {name for name in wanted if has_healthcheck(running.entries[name])}
    outdated = _outdated_networks(running)
    doomed = [
        one
        for one in everything
        if running.owns(one) and _must_go(running, one, before, {network["Name"] for network in outdated})
    ]
    kept = {name: one for name, one in before.items() if one not in doomed}
    needs = {name: _need(running, name, kept.get(name), name in checked, memory) for name in wanted}
    to_start = [name for name in wanted if needs[name] == "compose"]
    if to_start:
        _prepare(running, everything, outdated)
    changes = Changes([], [], [], [one.service for one in doomed if one.service not in running.entries], [])
    readiness = Readiness(running, {name: running.lab.services[name].pos for name in wanted}, checked)
    readiness.patience = {
        name: running.compiled.output.containers[name].start_seconds / 4 for name in checked
    }

    if not before:
        fresh = not running.volumes()
        try:
            _replace(running, doomed, outdated)
            _start(running, to_start, readiness)
            readiness.wait(settle=len(checked) < len(wanted))
        except KeyboardInterrupt:
            with uninterrupted(running.reporter, "the removal"):
                running.reporter.step("removing what was started")
                # The engine may still be making a container that Compose had asked for.
                time.sleep(0.5)
                running.sweep(volumes=fresh)
            raise
    else:
        with uninterrupted(running.reporter, "the update"):
            _replace(running, doomed, outdated)
            to_reload = [kept[name] for name in wanted if needs[name] == "reload"]
            for one, done in zip(
                to_reload, in_parallel(lambda one: _reload(running, one, memory), to_reload), strict=True
            ):
                (changes.reloaded if done else to_start).append(one.service)
            memory.save()
            _start(running, to_start, readiness)
        if to_start or not all(kept[name].ready for name in wanted):
            readiness.wait(settle=not checked.issuperset(to_start))

    after = running.instances() if to_start else kept
    for name in to_start:
        if name in before and before[name].id != after[name].id:
            changes.recreated.append(name)
        elif name not in before or not before[name].ready:
            changes.started.append(name)
    data = _dns_data(running, after)
    if data != memory.flushed and any(one.running for one in kept.values()):
        changes.flushed.extend(flush(running))
    memory.flushed = data
    present = {one.id for one in after.values()}
    memory.reloaded = {key: entry for key, entry in memory.reloaded.items() if key in present}
    memory.save()
    return changes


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


def _prepare(
    running: RunningLab, everything: Sequence[Instance], outdated: Sequence[Mapping[str, Any]]
) -> None:
    """All that can fail, or take long, before any container is touched."""
    compose.find_compose()
    problems = Problems()
    problems.extend(conflicts.name_conflicts(running, everything))
    problems.check()
    problems.extend(conflicts.subnet_conflicts(running))
    problems.extend(conflicts.port_conflicts(running, everything))
    for network in outdated:
        for guest in running.guests(network):
            problems.error(
                f"the network {network['Name']} must be replaced, but the container '{guest}' is on it",
                hint=f"run 'docker network disconnect {network['Name']} {guest}'",
            )
    problems.check()
    build_missing(running, running.entries)


def _replace(running: RunningLab, doomed: Sequence[Instance], outdated: Sequence[Mapping[str, Any]]) -> None:
    if outdated:
        running.reporter.step(f"replacing the network {some([network['Name'] for network in outdated])}")
    if doomed:
        running.reporter.status(f"removing {some([one.service for one in doomed])}")
        running.remove(doomed)
    for network in outdated:
        running.remove_network(network)


def _reload(running: RunningLab, one: Instance, memory: Memory) -> bool:
    started = running.started_at(one.id)
    command = running.compiled.output.containers[one.service].reload
    result = execute(running.api, one.id, command, timeout=_COMMAND_SECONDS)
    if result.code == 0:
        memory.reloaded[one.id] = [started, running.entries[one.service]["labels"].get("dnsb.data")]
    else:
        said = compose.quoted(result.output.strip().splitlines()[-5:])
        running.reporter.step(f"{one.service} could not reload, so it is recreated{said}")
        running.remove([one])
    return result.code == 0


def _start(running: RunningLab, names: Sequence[str], readiness: Readiness) -> None:
    if not names:
        return
    running.reporter.step(f"starting {some(names)}")
    existing = [one for name, one in running.instances().items() if name in names]
    for one in existing:
        if one.state == "paused":
            running.api.unpause(one.id)
    # Compose would leave a sick one as it is. And two services may trade addresses or ports.
    in_parallel(lambda one: running.api.stop(one.id), [one for one in existing if _stops_first(running, one)])
    readiness.excuse(existing)
    # Naming the services keeps Compose from recreating those that were reloaded, whose labels are behind.
    arguments = [
        "up",
        "--detach",
        *([] if len(names) == len(readiness.places) else ["--no-deps", "--", *names]),
    ]
    try:
        compose.run_compose(
            running.project, running.name, arguments, f"starting '{running.name}'", meanwhile=readiness.look
        )
    except LabError:
        # Compose says only that a dependency failed. The service's own log says why.
        readiness.look()
        raise


def _stops_first(running: RunningLab, one: Instance) -> bool:
    if one.health == "unhealthy" or one.state == "restarting":
        return True
    changed = one.labels.get("dnsb.config") != running.entries[one.service]["labels"]["dnsb.config"]
    moves = bool(one.ports) or running.lab.services[one.service].rip != one.address
    return one.running and changed and moves


def _dns_data(running: RunningLab, instances: Mapping[str, Instance]) -> str:
    """A digest of all that a caching server may have learnt from."""
    asked = {edge.target for edge in running.compiled.edges if edge.kind in _DNS_EDGES}
    containers = running.compiled.output.containers
    sources = [
        (instances[name].id, running.entries[name]["labels"].get("dnsb.data"))
        for name, service in running.lab.services.items()
        if name in instances and (name in asked or service.config.get("behavior") or containers[name].flush)
    ]
    return digest(repr(sorted(sources, key=str)).encode())


def flush(running: RunningLab) -> list[str]:
    """Empties the cache of each running DNS server that has one, and returns their names."""
    containers = running.compiled.output.containers
    caches = [
        one
        for name, one in running.instances().items()
        if one.ready and name in containers and containers[name].flush
    ]
    # A forwarder that is emptied first could fill again from a stale recursor.
    forwarders = {edge.source for edge in running.compiled.edges if edge.kind == "forward"}

    def flush_one(one: Instance) -> None:
        result = execute(running.api, one.id, containers[one.service].flush, timeout=_COMMAND_SECONDS)
        if result.code != 0:
            said = compose.quoted(result.output.strip().splitlines()[-5:])
            hint = "'dnsb restart' empties it too"
            raise error(
                f"'{one.service}' could not empty its cache, and may give old answers{said}", hint=hint
            )

    for later in (False, True):
        in_parallel(flush_one, [one for one in caches if (one.service in forwarders) == later])
    return [one.service for one in caches]
