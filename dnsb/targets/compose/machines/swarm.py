"""The swarm that joins a lab's machines, and the lab's overlay network on it. dnsb makes no swarm."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from docker.errors import APIError, NotFound

from dnsb.core.problems import Problem
from dnsb.targets.compose.engine.client import Engine
from dnsb.targets.compose.engine.listing import PROJECT
from dnsb.targets.compose.generate.user_keys import plain

Info = Mapping[str, Any]
_RELEASE_SECONDS = 15


def node_of(info: Info) -> str:
    """What tells one engine from another. Cloned machines share an engine's id, but never a node's."""
    return str(plain(info.get("Swarm")).get("NodeID") or f"{info.get('ID')} {info.get('Name')}")


def manager_among(infos: Mapping[Engine, Info]) -> Engine | None:
    return next((engine for engine, info in infos.items() if _swarm(info).get("ControlAvailable")), None)


def _swarm(info: Info) -> Mapping[str, Any]:
    return plain(info.get("Swarm"))


def unlike(infos: Mapping[Engine, Info]) -> Iterator[Problem]:
    """Each image is built once, so all must be able to run it."""
    kinds = {engine.machine: f"{info['OSType']}/{info['Architecture']}" for engine, info in infos.items()}
    if len(set(kinds.values())) > 1:
        said = ", ".join(f"'{name}' is {kind}" for name, kind in kinds.items())
        yield Problem("error", f"the machines differ in their architecture: {said}")
    seen: dict[str, Engine] = {}
    for engine, info in infos.items():
        if (other := seen.setdefault(node_of(info), engine)) is not engine:
            yield Problem("error", f"'{other.machine}' and '{engine.machine}' are the same engine")


def outside_swarm(infos: Mapping[Engine, Info]) -> Iterator[Problem]:
    """Why these machines cannot share an overlay network."""
    free = [engine for engine, info in infos.items() if not _swarm(info).get("NodeID")]
    manager = manager_among(infos)
    if manager is None:
        if len(free) == len(infos):
            yield Problem("error", "the machines are in no swarm", None, _commands(None, free))
        else:
            hint = "add a manager to 'machines', or run 'docker node promote NODE' on a manager"
            yield Problem("error", "none of the machines is a manager of a swarm", None, hint)
        return
    with manager.watched():
        states = {node["ID"]: node for node in manager.api.nodes()}
    if free:
        names = ", ".join(f"'{engine.machine}'" for engine in free)
        yield Problem("error", f"not in the swarm: {names}", None, _commands(manager, free, infos[manager]))
    for engine in (engine for engine in infos if engine not in free):
        node = states.get(node_of(infos[engine]))
        if node is None:
            hint = f"if nothing needs that one, run '{_docker(engine)} swarm leave'"
            yield Problem(
                "error", f"'{engine.machine}' is in another swarm than '{manager.machine}'", None, hint
            )
        elif node["Status"]["State"] != "ready":
            message = f"the swarm's manager '{manager.machine}' has no contact with '{engine.machine}'"
            yield Problem("error", message, None, "port 2377/tcp of the manager must be open to it")
        elif node["Spec"]["Availability"] == "drain":
            hint = f"run '{_docker(manager)} node update --availability active {node['ID']}'"
            yield Problem("error", f"'{engine.machine}' is drained, so Swarm gives it no address", None, hint)


def _docker(engine: Engine) -> str:
    return f"docker {engine.flag} {shlex.quote(engine.address)}"


def _commands(manager: Engine | None, free: Sequence[Engine], info: Info | None = None) -> str:
    lines, lead = [], "these commands add to it:"
    if manager is None:
        manager, *free = free
        lines.append(f"{_docker(manager)} swarm init --advertise-addr ADDRESS")
        lead = (
            f"these commands make one, where ADDRESS is that of '{manager.machine}' as the others reach it:"
        )
    known = (peer["Addr"] for peer in _swarm(info or {}).get("RemoteManagers") or ())
    address, token = next(known, "ADDRESS:2377"), f'"$({_docker(manager)} swarm join-token -q worker)"'
    lines += (f"{_docker(engine)} swarm join --token {token} {address}" for engine in free)
    return "\n    ".join([lead, *lines])


def overlays(engine: Engine, project: str) -> list[Mapping[str, Any]]:
    """The lab's. A worker lists one only while a container there uses it."""
    return list(
        engine.api.networks(filters={"scope": "swarm", "label": ["dnsb.lab", f"{PROJECT}={project}"]})
    )


def make_overlay(manager: Engine, project: str, declared: Mapping[str, Any]) -> None:
    pools = [
        {"Subnet": pool.get("subnet"), "Gateway": pool.get("gateway"), "IPRange": pool.get("ip_range")}
        for pool in declared["ipam"]["config"]
    ]
    manager.api.create_network(
        declared["name"],
        driver="overlay",
        options=declared.get("driver_opts"),
        ipam={"Driver": "default", "Config": pools},  # type: ignore[arg-type]
        internal=bool(declared.get("internal")),
        labels={**declared["labels"], PROJECT: project},
        attachable=True,
    )


def remove_overlay(manager: Engine, key: str, engines: Sequence[Engine]) -> bool:
    """Returns whether it is gone. Swarm lets go of it some time after its last container."""

    def removed() -> bool:
        try:
            with suppress(NotFound):
                manager.api.remove_network(key)
        except APIError as failure:
            if not any(words in str(failure) for words in ("in use", "has active endpoints")):
                raise
            return False
        return True

    def forgotten() -> bool:
        return not any(engine.api.networks(ids=[key]) for engine in engines)

    if not _soon(removed):
        return False
    # Until then, a network with the same subnet would be refused there.
    _soon(forgotten)
    return True


def _soon(happens: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _RELEASE_SECONDS
    while not (happened := happens()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return happened
