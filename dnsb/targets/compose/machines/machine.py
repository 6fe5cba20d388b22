"""One engine's share of a lab, with the files that it must be sent since it cannot see them."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from docker.errors import APIError

from dnsb.core.blueprint import Blueprint, Network, ProjectSpec
from dnsb.core.problems import LabError
from dnsb.core.words import plural
from dnsb.images.platforms.debian import BOOKWORM
from dnsb.output import atomic
from dnsb.output.places import owner
from dnsb.runtime.base import Action, EngineState
from dnsb.runtime.progress import Reporter
from dnsb.targets.compose.engine import conflicts, versions
from dnsb.targets.compose.engine.client import Engine, Unreachable, engine_errors
from dnsb.targets.compose.engine.images import has_image
from dnsb.targets.compose.engine.listing import OWNER
from dnsb.targets.compose.engine.program import docker_command, read_project, run_program, scratch_of
from dnsb.targets.compose.engine.runtime import ComposeRuntime
from dnsb.targets.compose.machines import mounted_files
from dnsb.targets.compose.machines.store import MARK, Store, has_path, sees_folder
from dnsb.targets.compose.project import file_of

# Swarm frees a stopped container's address, and drops a network that nothing uses, a moment later. A start
# in that moment fails with one of these.
_RACES = (
    "failed to get network during CreateEndpoint",
    "not attach to network",
    "attaching to network failed",
)
_TRIES = 3


class MachineRuntime(ComposeRuntime):
    def __init__(
        self, name: str, project: Path, reporter: Reporter, engine: Engine, *, alone: bool = False
    ) -> None:
        """`alone` says that no `Cluster` is above it."""
        super().__init__(name, project, reporter, engine)
        self.machine = engine.machine
        self._is_alone = alone
        self._store = Store(engine, name)
        # As in `MountedFiles`. None while the engine mounts the output where it is.
        self._places: dict[str, str] | None = None

    @contextmanager
    def naming_machine(self) -> Iterator[None]:
        """Errors of the block name the machine."""
        try:
            with self.engine.watched():
                yield
        except LabError as failure:
            if not self.machine or isinstance(failure, Unreachable):
                raise
            said = (
                problem._replace(message=f"on '{self.machine}', {problem.message}")
                for problem in failure.problems
            )
            raise LabError(said) from None

    def share_of(self, wanted: ProjectSpec) -> ProjectSpec:
        specs = {
            name: spec for name, spec in wanted.containers.items() if spec.service.machine == self.machine
        }
        return wanted._replace(containers=specs)

    @engine_errors()
    def survey(self, wanted: ProjectSpec | None = None, elsewhere: Collection[str] = ()) -> EngineState:
        engine_state = super().survey(wanted, elsewhere)
        if wanted is None:
            return engine_state
        stale, volume = dict(engine_state.stale), self._store.find()
        mark = volume["Labels"][MARK] if volume else "" if self.machine else None
        for listed_container in self.project_containers():
            if not (spec := wanted.containers.get(listed_container.instance.service)):
                continue
            if spec.service.machine != self.machine:
                stale[listed_container.instance.id] = f"it moves to '{spec.service.machine}'"
            elif listed_container.labels.get(MARK) != mark:
                stale[listed_container.instance.id] = "the machine does not have the files that it mounts"
        return engine_state._replace(stale=stale)

    @engine_errors()
    def prepare(self, blueprint: Blueprint, actions: Sequence[Action]) -> None:
        if full := list(conflicts.full_bridges(blueprint)):
            raise LabError(full)
        super().prepare(blueprint, actions)
        if blueprint.wanted.networks.keys() - self.networks().keys():
            for problem in conflicts.route_conflicts(self, blueprint):
                self._reporter.step(f"warning: {problem.message}; {problem.hint}")

    def images_for(self, wanted: ProjectSpec, starting: Collection[str]) -> set[str]:
        """Compose pulls one that is named by its digest, since that would not survive the trip."""
        specs = self.share_of(wanted).containers
        if not self.machine or not specs:
            return set()
        tags = {spec.image for name, spec in specs.items() if name in starting and "@" not in spec.image}
        return tags if self._store.is_open() else {*tags, self.tool_image(wanted)}

    def tool_image(self, wanted: ProjectSpec) -> str:
        """One with Debian's basic programs, and if possible one that the machine needs anyway."""
        made = (
            spec.image for spec in self.share_of(wanted).containers.values() if spec.service.image.generated
        )
        return next(made, BOOKWORM)

    @engine_errors()
    def deliver(self, blueprint: Blueprint, starting: Collection[str]) -> None:
        specs, image = self.share_of(blueprint.wanted).containers, self.tool_image(blueprint.wanted)
        if not (self.machine or self._needs_store(blueprint.wanted, starting)):
            return
        if not specs:
            self._store.remove()
            return
        versions.direct_dns(self.version, blueprint.wanted, self.project, self.machine)
        if not self._store.is_open():
            self._store.open(self._pulled(image))
        probe = cache(lambda path: has_path(self.engine, self.name, image, path))
        sent_before = cache(lambda path: self._store.holds(mounted_files.place_of(path)))

        def is_there(name: str, path: str) -> bool:
            # A container that runs shows that the question was settled, and asking takes a container.
            return not sent_before(path) and (name not in starting or probe(path))

        files, self._places = mounted_files.gather(
            blueprint, specs, self.project, self.engine.title, is_there, on_socket=self.engine.is_local
        )
        if sent := self._store.sync(files, set(self._places.values())):
            size = sum(len(file.data) for file in sent) / 1024
            where = self.machine or self.engine.address
            self._reporter.step(f"sent {plural(len(sent), 'file')} ({size:,.1f} KiB) to {where}")

    def _needs_store(self, wanted: ProjectSpec, starting: Collection[str]) -> bool:
        """For the user's own engine, whose address does not tell.

        A remote one may see the output, as in a virtual machine; and a socket may be handed into a container.
        """
        if self._store.find():
            return True
        specs = (spec for name, spec in wanted.containers.items() if name in starting)
        if not any(spec.project_mounts or spec.user_mounts or spec.config_files for spec in specs):
            return False
        return not sees_folder(self.engine, self.name, self.project, lambda: self._any_image(wanted))

    def _any_image(self, wanted: ProjectSpec) -> str:
        """For a container that never starts."""
        tags = dict.fromkeys(spec.image for spec in wanted.containers.values())
        if tag := next((tag for tag in tags if has_image(self.api, tag)), None):
            return tag
        return next(iter(self.api.images(quiet=True)), None) or self._pulled(next(iter(tags)))

    def _pulled(self, image: str) -> str:
        if not has_image(self.api, image):
            self._reporter.step(f"pulling {image}")
            pull = [*self.engine.route(), docker_command(), "pull", "--", image]
            run_program(self.project, pull, f"pulling {image}")
        return image

    def create(self, services: Sequence[str], meanwhile: Callable[[], object]) -> None:
        arguments = ["up", "--no-start", "--no-deps", "--", *services]
        self._compose(arguments, f"making the containers of '{self.name}'", meanwhile, self._additions())

    def start(self, services: Sequence[str], *, whole: bool, meanwhile: Callable[[], object]) -> None:
        start = super().start
        self._retrying(lambda: start(services, whole=whole, meanwhile=meanwhile))

    def _retrying(self, work: Callable[[], None]) -> None:
        for left in reversed(range(_TRIES)):
            try:
                return work()
            except (LabError, APIError) as failure:
                if not left or not any(words in str(failure) for words in _RACES):
                    raise
                time.sleep(1)
        return None

    def _additions(self) -> list[Path]:
        more = super()._additions()
        if self._places is None or not (volume := self._store.find()):
            return more
        projects = [read_project(file) for file in (self.project / file_of(self.machine), *more)]
        labels = {MARK: volume["Labels"][MARK], OWNER: owner()}
        specs = self.share_of(self._wanted).containers
        override = mounted_files.override(projects, specs, self._places, volume["Mountpoint"], labels)
        file = scratch_of(self.project, self.machine) / "files.yml"
        atomic.replace(str(file), json.dumps(override, ensure_ascii=False).encode())
        return [*more, file]

    def networks(self) -> dict[str, Network]:
        """An overlay is not this machine's to remove."""
        if self._is_alone:
            return super().networks()
        spanning = {network["Name"] for network in self.api.networks(filters={"scope": "swarm"})}
        return {name: network for name, network in super().networks().items() if name not in spanning}

    @engine_errors()
    def down(self, volumes: bool, *, orderly: bool = True) -> int:
        count = super().down(volumes, orderly=orderly)
        # It holds keys, so it goes whatever `volumes` says; but not from under another lab of this name.
        if self.aside is None and not self.project_containers():
            self._store.remove()
        return count

    def apply_own(self, actions: Sequence[Action]) -> None:
        """Those of the actions that are about what is on this machine."""
        here_actions = [
            action for action in actions if action.instance and action.instance.machine == self.machine
        ]
        if others := [action for action in actions if not action.instance]:
            here = {*self.networks(), *self.volumes()}
            here_actions += (action for action in others if action.subject in here)
        self.apply(here_actions)
