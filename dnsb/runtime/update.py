"""Brings the containers in line with the output, doing as little as that takes."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.problems import LabError, Problems, error
from dnsb.runtime import compose, conflicts
from dnsb.runtime.caches import dns_data, flush
from dnsb.runtime.deployment import Instance, in_parallel
from dnsb.runtime.drift import Drift, find_drift
from dnsb.runtime.execute import execute
from dnsb.runtime.images import build_missing
from dnsb.runtime.memory import Memory
from dnsb.runtime.progress import some, uninterrupted
from dnsb.runtime.ready import Readiness

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_RELOAD_SECONDS = 120


class Changes(NamedTuple):
    """What `up` did, by service."""

    started: list[str]
    recreated: list[str]
    reloaded: list[str]
    removed: list[str]
    flushed: list[str]


def update(running: RunningLab) -> Changes:
    everything = running.listed(everything=True)
    before = running.instances(everything)
    memory = Memory(running.project)
    drift = find_drift(running, everything, memory)
    if drift.to_start:
        _prepare(running, everything, drift.networks)
    readiness = Readiness(
        running, {name: running.lab.services[name].pos for name in drift.wanted}, drift.checked
    )
    containers = running.compiled.output.containers
    readiness.patience = {name: containers[name].start_seconds / 4 for name in drift.checked}
    reloaded = []
    if before:
        reloaded = _change(running, drift, readiness, memory)
    else:
        _first_start(running, drift, readiness)

    after = running.instances()
    same = {name for name, one in after.items() if name in before and before[name].id == one.id}
    data = dns_data(running, after)
    stale = data != memory.flushed and any(one.running for one in drift.kept.values())
    changes = Changes(
        started=[
            name for name in drift.to_start if name not in before or (name in same and not before[name].ready)
        ],
        recreated=[name for name in drift.wanted if name in before and name not in same],
        reloaded=reloaded,
        removed=[name for name in before if name not in after],
        flushed=flush(running) if stale else [],
    )
    memory.flushed = data
    memory.keep_only(one.id for one in after.values())
    memory.save()
    return changes


def _first_start(running: RunningLab, drift: Drift, readiness: Readiness) -> None:
    """Ctrl-C undoes it."""
    fresh = not running.volumes()
    try:
        _clear(running, drift)
        _start(running, drift.to_start, readiness)
        readiness.wait(settle=not drift.checked.issuperset(drift.to_start))
    except KeyboardInterrupt:
        with uninterrupted(running.reporter, "the removal"):
            running.reporter.step("removing what was started")
            # The engine may still be making a container that Compose had asked for.
            time.sleep(0.5)
            running.sweep(volumes=fresh)
        raise


def _change(running: RunningLab, drift: Drift, readiness: Readiness, memory: Memory) -> list[str]:
    """Ctrl-C lets it finish, since it cannot be undone. Returns the services that were reloaded."""
    reloaded: list[str] = []
    to_start = list(drift.to_start)
    with uninterrupted(running.reporter, "the update"):
        _clear(running, drift)
        results = in_parallel(lambda one: _reload(running, one, memory), drift.to_reload)
        for one, done in zip(drift.to_reload, results, strict=True):
            (reloaded if done else to_start).append(one.service)
        memory.save()
        _start(running, to_start, readiness)
    readiness.wait(settle=not drift.checked.issuperset(to_start))
    return reloaded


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


def _clear(running: RunningLab, drift: Drift) -> None:
    if drift.networks:
        running.reporter.step(
            f"replacing the network {some([network['Name'] for network in drift.networks])}"
        )
    if drift.doomed:
        running.reporter.status(f"removing {some([one.service for one in drift.doomed])}")
        running.remove(drift.doomed)
    for network in drift.networks:
        if not running.remove_network(network):
            hint = "restart Docker, or give the lab another 'name' and 'inet'"
            raise error(f"the network {network['Name']} must be replaced, but Docker keeps it", hint=hint)


def _reload(running: RunningLab, one: Instance, memory: Memory) -> bool:
    started = running.started_at(one.id)
    command = running.compiled.output.containers[one.service].reload
    result = execute(running.api, one.id, command, timeout=_RELOAD_SECONDS)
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
    # Docker counts a container as unhealthy from its pause until its next probe, which may be far off.
    if one.state == "paused":
        return "healthcheck" in running.entries[one.service]
    changed = one.labels.get("dnsb.config") != running.entries[one.service]["labels"]["dnsb.config"]
    moves = bool(one.ports) or running.lab.services[one.service].rip != one.address
    return one.running and changed and moves
