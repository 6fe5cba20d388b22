"""The `Runtime` of a Compose project on one Docker engine."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound

from dnsb.core.blueprint import Blueprint, ProjectSpec
from dnsb.core.inputs import display
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import LabError, Problems, error
from dnsb.runtime.base import (
    Action,
    Capacity,
    Capture,
    ContainerDetails,
    EngineState,
    Helper,
    Instance,
    ProgramStream,
    Result,
    Usage,
)
from dnsb.runtime.progress import Reporter
from dnsb.targets.compose.engine import aside, conflicts, versions
from dnsb.targets.compose.engine.capture import record_packets
from dnsb.targets.compose.engine.client import (
    Engine,
    engine_errors,
    grace_period,
    remove_container,
    stop_container,
)
from dnsb.targets.compose.engine.execute import docker_exec, execute, exit_with_zero
from dnsb.targets.compose.engine.helpers import start_helper
from dnsb.targets.compose.engine.images import build_missing, image_id
from dnsb.targets.compose.engine.listing import PROJECT, Listed, Listing, is_labs, read_network
from dnsb.targets.compose.engine.program import compose_argv, find_compose, run_program
from dnsb.targets.compose.engine.streams import exec_stream, helper_stream
from dnsb.targets.compose.engine.volumes import Volumes
from dnsb.targets.compose.project import OVERRIDE, file_of

# When many containers stop at once, an engine can lose count of a network's members until it restarts.
_MISCOUNTED = "has active endpoints"
# Podman removes no container before those that share its namespaces.
_SHARED = "has dependent containers"
# How many connections start commands side by side: to a local engine, and for each so many to a remote one.
_LANES, _COMMANDS_A_LANE = 8, 25


def _unix_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


class ComposeRuntime(Listing):
    def __init__(self, name: str, project: Path, reporter: Reporter, engine: Engine | None = None) -> None:
        super().__init__(name, project, engine)
        self._reporter = reporter
        self._wanted = ProjectSpec(name, {}, {})

    def instances(self, service: str | None = None) -> list[Instance]:
        return [
            listed_container.instance
            for listed_container in self.project_containers(service)
            if listed_container.ours
        ]

    @engine_errors()
    def survey(self, wanted: ProjectSpec | None = None, elsewhere: Collection[str] = ()) -> EngineState:
        """`elsewhere` has the ids of networks that exist, though this engine may not list them."""
        self._wanted = wanted or self._wanted
        listed = self.project_containers()
        ours = [listed_container for listed_container in listed if listed_container.ours]
        volumes = self._volumes(listed)
        networks, existing = {}, set(elsewhere)
        for network in self.api.networks():
            existing |= {network["Id"], network["Name"]}
            if is_labs(network, self.name, wanted):
                networks[network["Name"]] = read_network(network)
        # The engine keeps a stopped container's link to a network that is removed, and then cannot start it.
        stale = {
            listed_container.instance.id: "its network was removed"
            for listed_container in ours
            if not existing.issuperset(listed_container.network_ids)
        }
        if wanted and any(map(self.version.needs_direct_dns, wanted.containers.values())):
            label = versions.hosts_label(wanted)
            for container in ours:
                spec = wanted.containers.get(container.instance.service)
                if (
                    spec
                    and self.version.needs_direct_dns(spec)
                    and container.labels.get(versions.HOSTS) != label
                ):
                    stale[container.instance.id] = (
                        "the lab's names changed, which this engine's DNS cannot give it"
                    )
        for tag in wanted.own_images if wanted else ():
            built = image_id(self.api, tag)
            for container in ours:
                spec = self._wanted.containers.get(container.instance.service)
                if spec and spec.image == tag and built not in (None, container.image_id):
                    stale[container.instance.id] = "its image was built anew"
        return EngineState(
            [listed_container.instance for listed_container in ours],
            networks,
            [*volumes.named(), *volumes.unnamed()],
            stale,
            (self.project / OVERRIDE).exists(),
            os.environ.get("COMPOSE_PROFILES", "").split(","),
            self.aside or (),
            volumes.unnamed(),
        )

    @engine_errors()
    def volumes(self) -> list[str]:
        volumes = self._volumes()
        return [*volumes.named(), *volumes.unnamed()]

    def _volumes(self, listed: Sequence[Listed] | None = None) -> Volumes:
        return Volumes(self, self.project_containers() if listed is None else listed, self._reporter.step)

    @engine_errors()
    def inspect(self, instance: Instance) -> ContainerDetails:
        try:
            state = self.api.inspect_container(instance.id)["State"]
        except NotFound:
            return ContainerDetails()
        probes = (state.get("Health") or {}).get("Log") or [{}]
        return ContainerDetails(
            state["StartedAt"],
            bool((state.get("Health") or {}).get("Status")),
            probes[-1].get("Output", ""),
            bool(state.get("OOMKilled")),
            _unix_time(state["StartedAt"]),
        )

    @engine_errors()
    def usage(self, instance: Instance) -> Usage:
        stats: Any = self.api.stats(instance.id, stream=False, one_shot=True)
        memory = stats["memory_stats"]
        # As `docker stats` counts, under either version of cgroups.
        parts = memory.get("stats") or {}
        cached = parts.get("total_inactive_file", parts.get("inactive_file", 0))
        return Usage(stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9, memory.get("usage", 0) - cached)

    @engine_errors()
    def clock(self) -> float:
        return _unix_time(self.api.info()["SystemTime"])

    @engine_errors()
    def capacity(self) -> Capacity:
        info = self.api.info()
        return Capacity(int(info["NCPU"]), int(info["MemTotal"]) >> 20)

    def logs(self, instance: Instance, tail: int | None, *, follow: bool, timed: bool) -> Iterator[bytes]:
        with engine_errors():
            yield from self.api.logs(
                instance.id,
                stream=True,
                follow=follow,
                timestamps=timed,
                tail="all" if tail is None else tail,
            )

    @engine_errors()
    def prepare(self, blueprint: Blueprint, actions: Sequence[Action]) -> None:
        find_compose()
        everything = self.everything()
        problems = Problems()
        problems.extend(conflicts.name_conflicts(self, blueprint, everything))
        problems.check()
        problems.extend(conflicts.unmountable(blueprint, self.project))
        problems.extend(conflicts.subnet_conflicts(self, blueprint))
        problems.extend(conflicts.port_conflicts(self, blueprint, everything))
        problems.extend(conflicts.address_conflicts(blueprint, everything))
        for network in (action.subject for action in actions if action.verb == "remove network"):
            for guest in self.foreign_containers(network):
                problems.error(
                    f"the network {network} must be replaced, but the container '{guest}' is on it",
                    hint=f"run 'docker network disconnect {network} {guest}'",
                )
        problems.check()

    @engine_errors()
    def build(self, wanted: ProjectSpec, again: Collection[str] = ()) -> None:
        build_missing(self, wanted, self._reporter, again)

    def deliver(self, blueprint: Blueprint, starting: Collection[str]) -> None:
        """This engine mounts the output where it is."""

    @engine_errors()
    def apply(self, actions: Sequence[Action]) -> None:
        for verb, alike in groupby(actions, lambda action: action.verb):
            if verb == "remove":
                self._remove([action.instance for action in alike if action.instance])
            elif verb == "remove volume":
                volumes = self._volumes()
                for action in alike:
                    volumes.remove(action.subject)
            else:
                in_parallel(self._act, list(alike))

    @engine_errors()
    def start(self, services: Sequence[str], *, whole: bool, meanwhile: Callable[[], object]) -> None:
        # Naming the services keeps Compose from recreating those that were reloaded, whose labels are behind.
        whole = whole and self.aside is None
        # Compose 1 would recreate each stopped container, since the builder that it depends on is always new.
        if whole and versions.numbers(find_compose().version)[:1] == (1,):
            whole = not self.instances()
        arguments = ["up", "--detach", *([] if whole else ["--no-deps", "--", *services])]
        try:
            self._compose(arguments, f"starting '{self.name}'", meanwhile, self._additions())
        except LabError:
            # Compose says only that a dependency failed. A last look finds the service, whose log says why.
            meanwhile()
            raise

    @engine_errors()
    def set_aside(self, instances: Sequence[Instance]) -> None:
        self.aside = {instance.id for instance in instances}
        aside.set_aside(self, instances)

    @engine_errors()
    def put_back(self) -> list[str]:
        self.aside = None
        return aside.put_back(self, self._retrying)

    def remove_abandoned_helpers(self) -> None:
        in_parallel(self.remove_helper, self.abandoned_helpers())

    def _retrying(self, work: Callable[[], None]) -> None:
        """For what attaches a container to a network. On one engine, that needs no second try."""
        work()

    def _additions(self) -> list[Path]:
        """The Compose files that this engine needs on top of the generated one."""
        return versions.direct_dns(self.version, self._wanted, self.project, self.engine.machine)

    def _hand_over(self, services: Collection[str]) -> list[Path]:
        """Before Compose makes or recreates these. Returns the files that give them their volumes."""
        specs, listed = self._wanted.containers, self.project_containers()
        outdated = [
            container
            for container in (c.instance for c in listed if c.ours and not c.instance.one_off)
            if container.service in services
            and (container.config_hash, container.data_hash)
            != (specs[container.service].config_hash, specs[container.service].data_hash)
        ]
        if outdated and self.version.cannot_recreate(find_compose().version):
            self._remove(outdated)
            listed = self.project_containers()
        if self.aside is not None:
            return []
        volumes = self._volumes(listed)
        # Compose 1 overlooks the volumes that most images declare.
        volumes.note({container.service for container in outdated})
        return volumes.provide(declared=bool(self._wanted.volumes))

    def _compose(
        self,
        arguments: Sequence[str],
        doing: str,
        meanwhile: Callable[[], object] = lambda: None,
        more: Sequence[Path] = (),
    ) -> None:
        if arguments[0] == "up":
            named = arguments[arguments.index("--") + 1 :] if "--" in arguments else self._wanted.containers
            more = [*more, *self._hand_over(named)]
        if self.aside is None:
            compose = compose_argv(self.project, self.name, more, file_of(self.engine.machine))
        else:
            networks = self.api.networks()
            others = [n["Name"] for n in networks if (n["Labels"] or {}).get(PROJECT) != self.test_project]
            compose = compose_argv(self.project, self.test_project, more, aside.test_file(self, others))
        run_program(self.project, [*self.engine.route(), *compose, *arguments], doing, meanwhile=meanwhile)

    @engine_errors()
    def down(self, volumes: bool, *, orderly: bool = True) -> int:
        if self.aside is not None or self.tested_containers():
            aside.remove_tested(self)
        if self.aside is not None:
            # An interrupted start removes what it made, and in a test that is all.
            return 0
        listed = self.project_containers()
        ours = {listed_container.instance.id for listed_container in listed if listed_container.ours}
        count = len(ours)
        in_parallel(self.remove_helper, self.helpers_beside(ours))
        # Compose goes by the project's name alone, so it would stop a namesake's containers too.
        if orderly and 0 < count == len(listed) and (self.project / file_of(self.engine.machine)).is_file():
            self._reporter.status(f"stopping {self.name}")
            # Whatever stops Compose, such as a damaged file, the sweep does the rest or says why it cannot.
            # Its `down` would remove networks and volumes by their names, whoever made them.
            with suppress(LabError):
                self._compose(["stop"], f"stopping '{self.name}'")
        self._sweep(listed, volumes)
        return count

    def exec(
        self,
        instance: Instance,
        argv: Sequence[str],
        *,
        stdin: bytes | None = None,
        timeout: float | None = None,
    ) -> Result:
        return execute(self.engine, instance.id, argv, stdin, timeout)

    def succeed(
        self, commands: Mapping[str, tuple[Instance, Sequence[str]]], timeout: float
    ) -> dict[str, bool]:
        # To a remote engine, a connection costs as much as many commands.
        lanes = min(len(commands), _LANES if self.engine.is_local else 1 + len(commands) // _COMMANDS_A_LANE)

        def run(names: list[str]) -> dict[str, bool]:
            jobs = [(commands[name][0].id, commands[name][1]) for name in names]
            return dict(zip(names, exit_with_zero(self.api, jobs, timeout), strict=True))

        parts = in_parallel(run, [list(commands)[lane::lanes] for lane in range(lanes)])
        return {name: ok for part in parts for name, ok in part.items()}

    def stream(self, instance: Instance, argv: Sequence[str], image: str = "") -> ProgramStream:
        if not image:
            return exec_stream(self.api, instance, argv)
        helper = Helper("capture", image, argv, instance, ["NET_RAW"], processes_of=instance)
        return helper_stream(self.api, self.name, helper)

    def attach(
        self,
        instance: Instance,
        argv: Sequence[str],
        *,
        terminal: bool,
        user: str | None,
        alone: bool = False,
    ) -> list[str]:
        options = ["-it" if terminal else "-i", *(["--user", user] if user else [])]
        return docker_exec(self.engine.route(alone=alone), *options, instance.id, *argv)

    def route(self, instance: Instance) -> list[str]:
        return self.engine.route()

    @engine_errors()
    def start_helper(self, helper: Helper) -> Instance:
        key = start_helper(self.api, self.name, helper)
        service = helper.beside.service if helper.beside else ""
        return Instance(key, key, service, "running", machine=self.engine.machine)

    def capture(self, instance: Instance, image: str, capture: Capture) -> int:
        return record_packets(self.api, self.name, instance, image, capture)

    def _act(self, action: Action) -> None:
        if action.instance:
            ways: dict[str, Callable[[str], object]] = {
                "resume": self.api.unpause,
                "stop": lambda key: stop_container(self.api, key),
                "restart": self._restart,
            }
            ways[action.verb](action.instance.id)
        elif not self._remove_network(action.subject):
            hint = "restart Docker, or give the lab another 'name' and 'inet'"
            raise error(f"the network {action.subject} must be replaced, but Docker keeps it", hint=hint)

    def _restart(self, key: str) -> None:
        self._retrying(lambda: self.api.restart(key, grace_period(self.api, key)))

    def _remove(self, containers: Sequence[Instance], volumes: Volumes | None = None) -> None:
        """The unnamed volumes of a service stay for its next container."""
        own = {c.id: c.service for c in containers if not c.one_off} if self.aside is None else {}
        if own:
            (volumes or self._volumes()).note(set(own.values()))

        def refusal(container: Instance) -> APIError | None:
            try:
                remove_container(self.api, container.id, stop_first=True, volumes=container.id not in own)
            except APIError as failure:
                if _SHARED not in str(failure):
                    raise
                return failure
            return None

        while containers:
            refusals = in_parallel(refusal, containers)
            if refusals[0] and all(refusals):
                raise refusals[0]
            containers = [container for container, again in zip(containers, refusals, strict=True) if again]

    def _sweep(self, listed: Sequence[Listed], with_volumes: bool) -> None:
        """Removes what is the lab's by its labels, also if the Compose file no longer names it."""
        joined = {name for container in listed if container.ours for name in container.instance.networks}
        volumes = self._volumes(listed)
        for attempt in range(50):
            listed = self.project_containers()
            if not (ours := [container.instance for container in listed if container.ours]):
                break
            time.sleep(0.1 if attempt else 0)
            self._remove(ours, volumes)
        if with_volumes:
            volumes.remove_all()
        if twin := next((c for c in listed if "dnsb.lab" in c.labels and not c.ours), None):
            self._reporter.step(f"another lab named '{self.name}' is left up: {display(Path(twin.folder))}")
            return
        # Compose's default network, and one from an override file, have only the project's label.
        implied = self.api.networks(filters={"label": f"{PROJECT}={self.name}"})
        for network in sorted(
            {*self.networks(), *joined.intersection(n["Name"] for n in implied if n.get("Scope") != "swarm")}
        ):
            self._remove_network(network)

    def _remove_network(self, name: str) -> bool:
        """Returns whether it is gone, and says why if it is not."""
        if foreign_containers := self.foreign_containers(name):
            self._reporter.step(
                f"the network {name} stays, since {', '.join(foreign_containers)} is attached to it"
            )
            return False
        try:
            with suppress(NotFound):
                self.api.remove_network(name)
        except APIError as failure:
            if _MISCOUNTED not in str(failure):
                raise
            self._reporter.step(
                f"the network {name} stays: it is empty, but Docker counts it as in use "
                "until Docker restarts. This lab can use it again."
            )
            return False
        return True
