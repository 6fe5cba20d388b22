"""One machine's share of a lab."""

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
from dnsb.runtime.base import Action, EngineState
from dnsb.runtime.progress import Reporter
from dnsb.targets.compose.engine import versions
from dnsb.targets.compose.engine.client import Engine, Unreachable
from dnsb.targets.compose.engine.images import has_image
from dnsb.targets.compose.engine.listing import OWNER, owner
from dnsb.targets.compose.engine.program import read_project, scratch_of
from dnsb.targets.compose.engine.runtime import ComposeRuntime
from dnsb.targets.compose.machines import mounted_files
from dnsb.targets.compose.machines.store import MARK, Store, has_path
from dnsb.targets.compose.project import FILE, file_of

# Swarm frees a stopped container's address, and drops a network that nothing uses, a moment later. A start
# in that moment fails with one of these.
_RACES = (
    "failed to get network during CreateEndpoint",
    "not attach to network",
    "attaching to network failed",
)
_TRIES = 3


class MachineRuntime(ComposeRuntime):
    def __init__(self, name: str, project: Path, reporter: Reporter, engine: Engine) -> None:
        super().__init__(name, project, reporter, engine)
        self.machine = engine.machine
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

    def survey(self, wanted: ProjectSpec | None = None, elsewhere: Collection[str] = ()) -> EngineState:
        engine_state = super().survey(wanted, elsewhere)
        if wanted is None or self.engine.is_local:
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

    def deliver(self, blueprint: Blueprint, starting: Collection[str]) -> None:
        specs, image = self.share_of(blueprint.wanted).containers, self.tool_image(blueprint.wanted)
        if self.engine.is_local or not (self.machine or self._needs_store(blueprint.wanted)):
            return
        if not specs:
            self._store.remove()
            return
        if self.version.drops_dns:
            versions.direct_dns(blueprint.wanted, self.project, self.machine)
        if not self._store.is_open():
            self._store.open(image)
        probe = cache(lambda path: has_path(self.engine, self.name, image, path))
        sent_before = cache(lambda path: self._store.holds(mounted_files.place_of(path)))

        def is_there(name: str, path: str) -> bool:
            # A container that runs shows that the question was settled, and asking takes a container.
            return not sent_before(path) and (name not in starting or probe(path))

        files, self._places = mounted_files.gather(
            blueprint, specs, self.project, self.engine.title, is_there
        )
        if sent := self._store.sync(files, set(self._places.values())):
            size = sum(len(file.data) for file in sent) / 1024
            where = self.machine or self.engine.address
            self._reporter.step(f"sent {plural(len(sent), 'file')} ({size:,.1f} KiB) to {where}")

    def _needs_store(self, wanted: ProjectSpec) -> bool:
        """For the user's own engine, which may be remote and yet see the output, as in a virtual machine."""
        if self._store.find():
            return True
        if not any(
            spec.project_mounts or spec.user_mounts or spec.config_files
            for spec in wanted.containers.values()
        ):
            return False
        image = self.tool_image(wanted)
        if not has_image(self.api, image):
            self.api.pull(image)
        return not has_path(self.engine, self.name, image, str(self.project / FILE))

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
        spanning = {network["Name"] for network in self.api.networks(filters={"scope": "swarm"})}
        return {name: network for name, network in super().networks().items() if name not in spanning}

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
