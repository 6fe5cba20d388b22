"""Decides what to remove, reload and start, and says why. It is pure: it neither looks nor acts."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from dnsb.core.blueprint import Blueprint, Network, ProjectSpec
from dnsb.core.container import ContainerSpec
from dnsb.runtime.base import Action, EngineState, Instance, by_service

_RESET = "it is reset"


def decide(
    wanted: ProjectSpec,
    engine_state: EngineState,
    loaded: Mapping[str, str | None],
    fresh: Collection[str] = (),
) -> list[Action]:
    """The least that brings the lab in line, in the order in which it is to be done.

    `loaded` has, by container id, the data that a container was made to load since it was created.
    The services in `fresh` lose their container, its unnamed volumes, and those that their software writes.
    """
    current = by_service(engine_state.instances)
    outdated = {
        name: reason
        for name, network in engine_state.networks.items()
        if (reason := _outdated(network, wanted.networks.get(name)))
    }
    removals = {
        container.id: Action("remove", container.service, reason, container)
        for container in engine_state.instances
        if (
            reason := _RESET
            if container.service in fresh
            else _must_go(container, wanted, engine_state, current, outdated)
        )
    }
    needs = {}
    for name in active(wanted, engine_state.profiles):
        instance = current.get(name)
        if instance is None or instance.id in removals:
            needs[name] = Action(
                "start", name, removals[instance.id].reason if instance else "it has no container"
            )
        elif need := _need(wanted.containers[name], instance, engine_state.overridden, loaded):
            needs[name] = need
    while sharers := list(_namespace_sharers(wanted, engine_state, current, removals, needs)):
        for instance, reason in sharers:
            removals[instance.id] = Action("remove", instance.service, reason, instance)
            needs[instance.service] = Action("start", instance.service, reason)
    ordered = [needs[name] for name in wanted.containers if name in needs]
    starts = [action for action in ordered if action.verb == "start"]
    again = [(wanted.containers[action.subject], action.instance) for action in starts if action.instance]
    disks = [disk for name in fresh for disk in wanted.containers[name].disks]
    disks += (volume for volume, service in engine_state.unnamed.items() if service in fresh)
    return [
        *removals.values(),
        *(Action("remove network", name, reason) for name, reason in outdated.items()),
        *(Action("remove volume", disk, _RESET) for disk in disks if disk in engine_state.volumes),
        *(action for action in ordered if action.verb == "reload"),
        *(
            Action("resume", container.service, "it is paused", container)
            for _, container in again
            if container.state == "paused"
        ),
        *(
            Action("stop", container.service, why, container)
            for spec, container in again
            if (why := _stops_first(spec, container))
        ),
        *starts,
    ]


def without_restarts(actions: Sequence[Action]) -> tuple[list[Action], list[Action]]:
    """Those that leave every container as it is, and the others. A new service may need one of the others."""
    disturbs = any(
        action.verb != "reload" and (action.verb != "start" or action.instance) for action in actions
    )
    if not disturbs:
        return list(actions), []
    reloads = [action for action in actions if action.verb == "reload"]
    return reloads, [action for action in actions if action.verb != "reload"]


def active(wanted: ProjectSpec, profiles: Collection[str]) -> list[str]:
    """The services that should run."""
    return [
        name
        for name, spec in wanted.containers.items()
        if spec.service.starts and (not spec.profiles or not {"*", *spec.profiles}.isdisjoint(profiles))
    ]


def with_dependents(blueprint: Blueprint, names: Collection[str]) -> set[str]:
    """With those that cannot stay while these are made anew: secondaries, and all that share anything."""
    pairs = [(edge.target, edge.source) for edge in blueprint.edges if edge.kind == "transfer"]
    for name, spec in blueprint.wanted.containers.items():
        for other in (*spec.shares_with, *spec.service.compose.borrows_from):
            pairs += [(str(other), name), (name, str(other))]
    chosen = set(names)
    while more := {second for first, second in pairs if first in chosen} - chosen:
        chosen |= more
    return chosen


# Each of the following gives a reason, or "" if there is none.


def _outdated(network: Network, wanted: Network | None) -> str:
    """An engine cannot change a network, only replace it."""
    if wanted is None:
        return "it is no longer in the lab"
    if wanted.internal != network.internal:
        return "its isolation changed"
    actual = {pool.subnet: pool for pool in network.pools}
    for pool in wanted.pools:
        same = actual.get(pool.subnet)
        if (
            same is None
            or same.dynamic not in (None, pool.dynamic)
            or pool.gateway not in (None, same.gateway)
        ):
            return "its addresses changed"
    return "" if wanted.config == network.config else "its settings changed"


def _must_go(
    container: Instance,
    wanted: ProjectSpec,
    engine_state: EngineState,
    current: Mapping[str, Instance],
    outdated: Collection[str],
) -> str:
    """Why it has to be removed: a start would keep it, or trip over it."""
    if any(name in outdated for name in container.networks):
        return "its network is replaced"
    if container.config_hash is None or container.one_off:
        return ""
    if container.service not in wanted.containers:
        return "it is no longer in the lab"
    if container.moved:
        return "the output folder was moved"
    # A recreation that is stopped halfway leaves two containers, or the new one under a passing name.
    if current[container.service] != container or wanted.containers[container.service].name not in (
        "",
        container.name,
    ):
        return "its recreation was interrupted"
    return engine_state.stale.get(container.id) or (
        "" if engine_state.overridden else _network_drift(container, wanted.containers[container.service])
    )


def _network_drift(container: Instance, spec: ContainerSpec) -> str:
    if container.config_hash != spec.config_hash or not spec.networks or not container.running:
        return ""
    if missing := [name for name in spec.networks if name not in container.networks]:
        return f"it was taken off the network {missing[0]}"
    if spec.address and spec.address not in container.addresses:
        return "it was given another address"
    others = (
        [name for name in container.networks if name not in spec.networks] if spec.service.isolated else []
    )
    return f"it was put on the network {others[0]}, and the lab is isolated" if others else ""


def _stops_first(spec: ContainerSpec, container: Instance) -> str:
    if container.health == "unhealthy" or container.state == "restarting":
        return "a start would leave it as unhealthy as it is"
    if container.state == "paused" and spec.has_healthcheck:
        return "it would count as unhealthy until its next probe, which may be far off"
    if (
        container.running
        and container.config_hash != spec.config_hash
        and (container.ports or spec.address != container.address)
    ):
        return "another service may need its address or ports"
    return ""


def _need(
    spec: ContainerSpec, container: Instance, overridden: bool, loaded: Mapping[str, str | None]
) -> Action | None:
    def start(reason: str) -> Action:
        return Action("start", container.service, reason, container)

    if container.config_hash != spec.config_hash:
        return start("its settings or files changed")
    if container.data_hash == spec.data_hash and container.finished(spec.has_healthcheck):
        return None
    if not container.running:
        return start(f"it is {container.state}")
    if container.health == "unhealthy":
        return start("it is unhealthy")
    if overridden:
        return start("an override file may change it")
    if loaded.get(container.id, container.data_hash) == spec.data_hash:
        return None
    if container.ready and spec.reload:
        return Action("reload", container.service, "its data changed", container)
    return start("its data changed, and it cannot reload")


def _namespace_sharers(
    wanted: ProjectSpec,
    engine_state: EngineState,
    current: Mapping[str, Instance],
    removals: Collection[str],
    needs: Mapping[str, Action],
) -> Iterator[tuple[Instance, str]]:
    """Those that share a namespace with a service that starts anew, and would stay in the old one."""
    for name in active(wanted, engine_state.profiles):
        anew = [
            host
            for host in wanted.containers[name].shares_with
            if host in needs and needs[host].verb == "start"
        ]
        if anew and name in current and current[name].id not in removals:
            yield current[name], f"it shares a namespace with '{anew[0]}', which starts again"
