"""Clears a lab off the engines that it ran on, and that its file no longer names."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from dnsb.core.problems import Problem
from dnsb.core.words import plural
from dnsb.runtime.progress import Reporter
from dnsb.targets.compose.engine.client import Engine, Unreachable, local_engine_if_any
from dnsb.targets.compose.layout import UsedEngines
from dnsb.targets.compose.machines import swarm
from dnsb.targets.compose.machines.machine import MachineRuntime


class RemovedMachines:
    def __init__(self, name: str, project: Path, reporter: Reporter, engines: Sequence[Engine]) -> None:
        self._name = name
        self._project = project
        self._reporter = reporter
        self._present = {engine.address: engine.machine for engine in engines if engine.machine}
        self._visited = UsedEngines(project)
        # Before its first machine, the lab may have run on the user's own engine.
        self._at_home = not self._visited.engines and bool(self._present)
        # Those that `clear` has seen, if the present machines have none. Only these can remove the overlay.
        self.managers: dict[Engine, swarm.Info] = {}

    def note(self) -> None:
        """Call it before anything is put on a machine."""
        self._visited.note(self._visited.engines | self._present)

    def clear(self, infos: Callable[[], Mapping[Engine, swarm.Info]], *, volumes: bool) -> int:
        """Returns how many containers there were. `infos` gives those of the present machines."""
        known = self._visited.engines
        engines = [Engine(machine, at) for at, machine in known.items() if at not in self._present]
        if self._at_home and (local_engine := local_engine_if_any()):
            engines.append(local_engine)
        count = 0
        for engine in engines:
            try:
                with engine.watched():
                    count += self._leave(engine, infos(), volumes)
            except Unreachable:
                down = f"docker {engine.flag} {shlex.quote(engine.address)} compose -p {self._name} down"
                message = (
                    f"'{engine.machine}' is no longer in the lab and does not answer, so it keeps what it has"
                )
                hint = (
                    f"if it comes back, run '{down}', and remove the container and volume {self._name}-_files"
                )
                self._reporter.step(Problem("warning", message, None, hint).render())
        self._at_home = False
        self._visited.note(self._present)
        return count

    def _leave(self, engine: Engine, present: Mapping[Engine, swarm.Info], volumes: bool) -> int:
        info = engine.api.info()
        # It may be one of the present machines, by another address.
        if swarm.node_of(info) in map(swarm.node_of, present.values()):
            return 0
        if count := MachineRuntime(self._name, self._project, self._reporter, engine).down(
            volumes, orderly=False
        ):
            where = f"'{engine.machine}'" if engine.machine else "your own engine"
            self._reporter.step(f"removed {plural(count, 'container')} from {where}, which the lab has left")
        if swarm.manager_among({engine: info}) and not swarm.manager_among(present):
            self.managers[engine] = info
        return count
