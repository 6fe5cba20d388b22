"""The `Runtime` of a lab on remote engines: its `machines`, or the user's own engine if remote."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from dnsb.core.blueprint import Blueprint, ProjectSpec
from dnsb.core.inputs import display
from dnsb.core.parallel import as_ready
from dnsb.core.problems import LabError, Problem, Problems, error
from dnsb.core.words import plural, some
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
from dnsb.targets.compose.engine.client import Engine, Unreachable
from dnsb.targets.compose.engine.listing import read_network
from dnsb.targets.compose.engine.program import find_compose
from dnsb.targets.compose.engine.versions import numbers
from dnsb.targets.compose.layout import MachineLayout
from dnsb.targets.compose.machines import packets, swarm
from dnsb.targets.compose.machines.image_transfer import ImageTransfer
from dnsb.targets.compose.machines.machine import MachineRuntime
from dnsb.targets.compose.machines.removed_machines import RemovedMachines
from dnsb.targets.compose.machines.start_order import StartScheduler
from dnsb.targets.compose.project import OVERRIDE

T = TypeVar("T")
# Each is two or three processes on the user's computer, and a login.
_MOST_STREAMS = 64


def attempts(members: Sequence[MachineRuntime], work: Callable[[MachineRuntime], T]) -> list[T | LabError]:
    """On all at once, so that those that do not answer are waited for only once."""

    def attempt(member: MachineRuntime) -> T | LabError:
        try:
            with member.naming_machine():
                return work(member)
        except LabError as failure:
            return failure

    return list(as_ready(attempt, members, len(members)) if len(members) > 1 else map(attempt, members))


class Cluster:
    def __init__(self, name: str, project: Path, reporter: Reporter, layout: MachineLayout) -> None:
        engines = [Engine(str(machine), str(at)) for machine, at in layout.engines.items()] or [Engine()]
        self.members = {engine.machine: MachineRuntime(name, project, reporter, engine) for engine in engines}
        self.images = ImageTransfer(name, project, engines, reporter)
        self._name = name
        self._project = project
        self._reporter = reporter
        self._layout = layout
        self._homes = {name: machine for machine, names in layout.services.items() for name in names}
        self._removed = RemovedMachines(name, project, reporter, engines)
        self._wanted = ProjectSpec(name, {}, {})

    def _each(self, work: Callable[[MachineRuntime], T]) -> list[T]:
        results = attempts(list(self.members.values()), work)
        if failures := [result for result in results if isinstance(result, LabError)]:
            raise LabError(dict.fromkeys(problem for failure in failures for problem in failure.problems))
        return [result for result in results if not isinstance(result, LabError)]

    @contextmanager
    def _at(self, instance: Instance) -> Iterator[MachineRuntime]:
        with (member := self.members[instance.machine]).engine.watched():
            yield member

    @cached_property
    def _infos(self) -> dict[Engine, swarm.Info]:
        return dict(self._each(lambda member: (member.engine, member.api.info())))

    def instances(self, service: str | None = None) -> list[Instance]:
        # Asking only its machine keeps a service within reach while another machine is not.
        if member := self.members.get(self._homes.get(service or "", "?")):
            with member.engine.watched():
                if containers := member.instances(service):
                    return containers
        return [
            container for share in self._each(lambda member: member.instances(service)) for container in share
        ]

    def survey(self, wanted: ProjectSpec | None = None) -> EngineState:
        self._wanted = wanted or self._wanted
        overlays = [
            overlay
            for share in self._each(lambda m: swarm.overlays(m.engine, self._name))
            for overlay in share
        ]
        keys = [name for network in overlays for name in (network["Id"], network["Name"])]
        parts = self._each(lambda member: member.survey(wanted, keys))
        spanning = {network["Name"]: read_network(network) for network in overlays}
        # A bridge from before there were several machines must be seen, to be replaced.
        local = (item for part in parts for item in part.networks.items() if item not in spanning.items())
        return parts[0]._replace(
            instances=[container for part in parts for container in part.instances],
            networks=spanning | dict(local),
            volumes=sorted({name for part in parts for name in part.volumes}),
            stale={key: reason for part in parts for key, reason in part.stale.items()},
            aside=[key for part in parts for key in part.aside],
            unnamed={name: service for part in parts for name, service in part.unnamed.items()},
        )

    def inspect(self, instance: Instance) -> ContainerDetails:
        with self._at(instance) as member:
            return member.inspect(instance)

    def capacity(self) -> Capacity:
        infos = self._infos.values()
        cores, memory = (sum(int(info[key]) for info in infos) for key in ("NCPU", "MemTotal"))
        return Capacity(cores, memory >> 20, _MOST_STREAMS)

    def clock(self) -> float:
        """That of the machine which is furthest ahead, by which a container is sooner made anew."""
        return max(self._each(MachineRuntime.clock))

    def logs(self, instance: Instance, tail: int | None, *, follow: bool, timed: bool) -> Iterator[bytes]:
        with self._at(instance) as member:
            yield from member.logs(instance, tail, follow=follow, timed=timed)

    def obstacles(self) -> list[Problem]:
        """What keeps these machines from running any lab together."""
        problems = Problems()
        if self._layout.engines and (self._project / OVERRIDE).exists():
            message = f"'{display(self._project / OVERRIDE)}' cannot apply to a lab with 'machines'"
            problems.error(message, hint="move its keys into the lab file")
        if len(self.members) > 1:
            if numbers(find_compose().version)[:1] == (1,):
                problems.error("Compose 1 cannot join a swarm's network", hint="install the Compose plugin")
            problems.extend([*swarm.unlike(self._infos)] or swarm.outside_swarm(self._infos))
        return list(problems)

    def prepare(self, blueprint: Blueprint, actions: Sequence[Action]) -> None:
        if obstacles := self.obstacles():
            raise LabError(obstacles)
        self._each(lambda m: m.prepare(blueprint._replace(wanted=m.share_of(blueprint.wanted)), actions))

    def build(self, wanted: ProjectSpec, again: Collection[str] = ()) -> None:
        self.images.build(wanted, again)

    def deliver(self, blueprint: Blueprint, starting: Collection[str]) -> None:
        chosen = set(starting)
        self.images.send(dict(self._each(lambda m: (m.engine, m.images_for(blueprint.wanted, chosen)))))
        if chosen:
            packets.require_encryption(list(self.members.values()), self.images, blueprint)
        self._removed.note()
        self._each(lambda member: member.deliver(blueprint, chosen))
        self._removed.clear(lambda: self._infos, volumes=False)

    def apply(self, actions: Sequence[Action]) -> None:
        for _, group in groupby(actions, lambda action: action.verb):
            alike = list(group)
            self._each(lambda member, alike=alike: member.apply_own(alike))  # type: ignore[misc]
            for name in (action.subject for action in alike if action.verb == "remove network"):
                if self._remove_overlays(self._infos, name):
                    hint = "remove the containers on it, on every machine of the swarm"
                    raise error(f"the network {name} must be replaced, but Swarm keeps it", hint=hint)

    def _remove_overlays(self, infos: Mapping[Engine, swarm.Info], name: str | None = None) -> list[str]:
        """Returns the names of those that stay."""
        if not (manager := swarm.manager_among({**infos, **self._removed.managers})):
            return []
        with manager.watched():
            overlays = [
                overlay for overlay in swarm.overlays(manager, self._name) if name in (None, overlay["Name"])
            ]
            return [
                overlay["Name"]
                for overlay in overlays
                if not swarm.remove_overlay(manager, overlay["Id"], list(infos))
            ]

    def start(self, services: Sequence[str], *, whole: bool, meanwhile: Callable[[], object]) -> None:
        first, *others = members = list(self.members.values())
        if not others:
            if self._removed.managers:
                self._remove_overlays(self._infos)
            with first.engine.watched():
                first.start(services, whole=whole, meanwhile=meanwhile)
            return
        manager = swarm.manager_among(self._infos)
        assert manager, "`prepare` has looked"
        with manager.watched():
            if not swarm.overlays(manager, self._name):
                swarm.make_overlay(manager, self._name, self._layout.overlay)
        StartScheduler(self._wanted.containers, services).run(members, self.instances, meanwhile)

    def set_aside(self, instances: Sequence[Instance]) -> None:
        self._each(
            lambda m: m.set_aside([instance for instance in instances if instance.machine == m.machine])
        )

    def put_back(self) -> list[str]:
        return [key for share in self._each(MachineRuntime.put_back) for key in share]

    def down(self, volumes: bool, *, orderly: bool = True) -> int:
        members = list(self.members.values())
        results = attempts(members, lambda m: (m.down(volumes, orderly=orderly), m.api.info()))
        done = {m.engine: r for m, r in zip(members, results, strict=True) if not isinstance(r, LabError)}
        count = sum(count for count, _ in done.values())
        if len(done) < len(members):
            raise LabError(self._left(members, results, count))
        infos = {engine: info for engine, (_, info) in done.items()}
        count += self._removed.clear(lambda: infos, volumes=volumes)
        if not any(self._each(lambda member: member.project_containers())):
            for name in self._remove_overlays(infos):
                self._reporter.step(f"the network {name} stays, since Swarm counts it as in use")
        return count

    def _left(
        self, members: Sequence[MachineRuntime], results: Sequence[object], count: int
    ) -> Iterator[Problem]:
        left = []
        for member, result in zip(members, results, strict=True):
            if isinstance(result, LabError):
                yield from result.problems
                if isinstance(result, Unreachable) and (names := self._layout.services.get(member.machine)):
                    left.append(f"{some(names)} and their files on '{member.machine}'")
        if left:
            left += [f"the network {self._layout.overlay['name']}"] if self._layout.overlay else []
            message = f"removed {plural(count, 'container')}; what may be left is {'; '.join(left)}"
            yield Problem("error", message, None, "run 'dnsb down' again once every machine answers")

    def exec(
        self,
        instance: Instance,
        argv: Sequence[str],
        *,
        stdin: bytes | None = None,
        timeout: float | None = None,
    ) -> Result:
        with self._at(instance) as member:
            return member.exec(instance, argv, stdin=stdin, timeout=timeout)

    def succeed(
        self, commands: Mapping[str, tuple[Instance, Sequence[str]]], timeout: float
    ) -> dict[str, bool]:
        def on(member: MachineRuntime) -> dict[str, bool]:
            share = {
                name: command for name, command in commands.items() if command[0].machine == member.machine
            }
            return member.succeed(share, timeout)

        return {name: ok for part in self._each(on) for name, ok in part.items()}

    def attach(
        self,
        instance: Instance,
        argv: Sequence[str],
        *,
        terminal: bool,
        user: str | None,
        alone: bool = False,
    ) -> list[str]:
        return self.members[instance.machine].attach(
            instance, argv, terminal=terminal, user=user, alone=alone
        )

    def route(self, instance: Instance) -> list[str]:
        return self.members[instance.machine].route(instance)

    @contextmanager
    def _with_image(self, instance: Instance, image: str) -> Iterator[MachineRuntime]:
        with self._at(instance) as member:
            self.images.send({member.engine: [image]})
            yield member

    def start_helper(self, helper: Helper) -> Instance:
        machine = helper.machine if helper.machine in self.members else next(iter(self.members))
        place = helper.beside or Instance("", "", helper.purpose, "running", machine=machine)
        with self._with_image(place, helper.image) as member:
            return member.start_helper(helper)

    def remove_helper(self, helper: Instance) -> None:
        with self._at(helper) as member:
            member.remove_helper(helper)

    def remove_abandoned_helpers(self) -> None:
        """A machine that does not answer keeps its own for now, and keeps no command from the others."""
        attempts(list(self.members.values()), MachineRuntime.remove_abandoned_helpers)

    def helpers(self, purpose: str) -> dict[str, Instance]:
        parts = self._each(lambda member: member.helpers(purpose))
        return {key: helper for part in parts for key, helper in part.items()}

    def stream(self, instance: Instance, argv: Sequence[str], image: str = "") -> ProgramStream:
        with self._with_image(instance, image) if image else self._at(instance) as member:
            return member.stream(instance, argv, image)

    def usage(self, instance: Instance) -> Usage:
        with self._at(instance) as member:
            return member.usage(instance)

    def capture(self, instance: Instance, image: str, capture: Capture) -> int:
        with self._with_image(instance, image) as member:
            return member.capture(instance, image, capture)
