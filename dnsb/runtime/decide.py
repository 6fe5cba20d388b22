"""Decides what to remove, reload and start, and says why. It is pure: it neither looks nor acts."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from dnsb.core.blueprint import Network, ProjectSpec
from dnsb.core.container import ContainerSpec
from dnsb.runtime.base import Action, Found, Instance, by_service

_RESET = "it is reset"


def decide(
    wanted: ProjectSpec, found: Found, loaded: Mapping[str, str | None], fresh: Collection[str] = ()
) -> list[Action]:
    """The least that brings the lab in line, in the order in which it is to be done.

    `loaded` has, by container id, the data that a container was made to load since it was created.
    The services in `fresh` lose their container, and the volumes that their software writes.
    """
    current = by_service(found.instances)
    outdated = {
        name: reason
        for name, network in found.networks.items()
        if (reason := _outdated(network, wanted.networks.get(name)))
    }
    doomed = {
        one.id: Action("remove", one.service, reason, one)
        for one in found.instances
        if (reason := _RESET if one.service in fresh else _must_go(one, wanted, found, current, outdated))
    }
    needs = {}
    for name in active(wanted, found.profiles):
        one = current.get(name)
        if one is None or one.id in doomed:
            needs[name] = Action("start", name, doomed[one.id].reason if one else "it has no container")
        elif need := _need(wanted.containers[name], one, found.overridden, loaded):
            needs[name] = need
    while guests := list(_left_behind(wanted, found, current, doomed, needs)):
        for one, reason in guests:
            doomed[one.id] = Action("remove", one.service, reason, one)
            needs[one.service] = Action("start", one.service, reason)
    ordered = [needs[name] for name in wanted.containers if name in needs]
    starts = [action for action in ordered if action.verb == "start"]
    again = [(wanted.containers[action.subject], action.instance) for action in starts if action.instance]
    disks = [disk for name in fresh for disk in wanted.containers[name].disks]
    return [
        *doomed.values(),
        *(Action("remove network", name, reason) for name, reason in outdated.items()),
        *(Action("remove volume", disk, _RESET) for disk in disks if disk in found.volumes),
        *(action for action in ordered if action.verb == "reload"),
        *(Action("resume", one.service, "it is paused", one) for _, one in again if one.state == "paused"),
        *(Action("stop", one.service, why, one) for unit, one in again if (why := _stops_first(unit, one))),
        *starts,
    ]


def active(wanted: ProjectSpec, profiles: Collection[str]) -> list[str]:
    """The services that should run."""
    return [
        name
        for name, unit in wanted.containers.items()
        if unit.service.starts and (not unit.profiles or not {"*", *unit.profiles}.isdisjoint(profiles))
    ]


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
    one: Instance,
    wanted: ProjectSpec,
    found: Found,
    current: Mapping[str, Instance],
    outdated: Collection[str],
) -> str:
    """Why it has to be removed: a start would keep it, or trip over it."""
    if any(name in outdated for name in one.networks):
        return "its network is replaced"
    if one.config_hash is None or one.one_off:
        return ""
    if one.service not in wanted.containers:
        return "it is no longer in the lab"
    if one.moved:
        return "the output folder was moved"
    # A recreation that is stopped halfway leaves two containers, or the new one under a passing name.
    if current[one.service] != one or wanted.containers[one.service].name not in ("", one.name):
        return "its recreation was interrupted"
    return found.stale.get(one.id) or (
        "" if found.overridden else _astray(one, wanted.containers[one.service])
    )


def _astray(one: Instance, unit: ContainerSpec) -> str:
    if one.config_hash != unit.config_hash or not unit.networks or not one.running:
        return ""
    if missing := [name for name in unit.networks if name not in one.networks]:
        return f"it was taken off the network {missing[0]}"
    if unit.address and unit.address not in one.addresses:
        return "it was given another address"
    others = [name for name in one.networks if name not in unit.networks] if unit.service.isolated else []
    return f"it was put on the network {others[0]}, and the lab is isolated" if others else ""


def _stops_first(unit: ContainerSpec, one: Instance) -> str:
    if one.health == "unhealthy" or one.state == "restarting":
        return "a start would leave it as sick as it is"
    if one.state == "paused" and unit.has_healthcheck:
        return "it would count as unhealthy until its next probe, which may be far off"
    if one.running and one.config_hash != unit.config_hash and (one.ports or unit.address != one.address):
        return "another service may need its address or ports"
    return ""


def _need(
    unit: ContainerSpec, one: Instance, overridden: bool, loaded: Mapping[str, str | None]
) -> Action | None:
    def start(reason: str) -> Action:
        return Action("start", one.service, reason, one)

    if one.config_hash != unit.config_hash:
        return start("its settings or files changed")
    if one.data_hash == unit.data_hash and one.finished(unit.has_healthcheck):
        return None
    if not one.running:
        return start(f"it is {one.state}")
    if one.health == "unhealthy":
        return start("it is unhealthy")
    if overridden:
        return start("an override file may change it")
    if loaded.get(one.id, one.data_hash) == unit.data_hash:
        return None
    if one.ready and unit.reload:
        return Action("reload", one.service, "its data changed", one)
    return start("its data changed, and it cannot reload")


def _left_behind(
    wanted: ProjectSpec,
    found: Found,
    current: Mapping[str, Instance],
    doomed: Collection[str],
    needs: Mapping[str, Action],
) -> Iterator[tuple[Instance, str]]:
    """Those that share a namespace with a service that starts anew, and would stay in the old one."""
    for name in active(wanted, found.profiles):
        anew = [
            host
            for host in wanted.containers[name].shares_with
            if host in needs and needs[host].verb == "start"
        ]
        if anew and name in current and current[name].id not in doomed:
            yield current[name], f"it shares a namespace with '{anew[0]}', which starts anew"
