"""Starts services on all machines side by side, each once those that it waits for are ready."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence

from dnsb.core.container import ContainerSpec
from dnsb.core.problems import error
from dnsb.runtime.base import Instance, by_service
from dnsb.targets.compose.machines.machine import MachineRuntime

_POLL_SECONDS = 0.2


class _Cancelled(Exception):
    """Something failed on another machine."""


def _meets(container: Instance, spec: ContainerSpec, condition: str) -> bool:
    if condition == "service_completed_successfully":
        return container.state == "exited" and container.exit_code == 0
    if condition == "service_healthy":
        return (container.running and container.health == "healthy") or container.finished(
            spec.has_healthcheck
        )
    return True


class StartScheduler:
    """Compose is never left to wait, since that would hold up the machine's other services."""

    def __init__(self, specs: Mapping[str, ContainerSpec], services: Sequence[str]) -> None:
        self._specs = specs
        starting = set(services)
        # By service: what it still waits for. Only the main thread takes from these.
        self._waits = {
            name: {other: how for other, how in specs[name].waits.items() if other in starting}
            for name in services
        }
        self._started: set[str] = set()
        self._over = threading.Event()

    def run(
        self,
        members: Sequence[MachineRuntime],
        instances: Callable[[], list[Instance]],
        meanwhile: Callable[[], object],
    ) -> None:
        from concurrent import futures

        with futures.ThreadPoolExecutor(len(members)) as pool:
            jobs = [pool.submit(self._start_on, member) for member in members]
            try:
                while True:
                    done, busy = futures.wait(jobs, _POLL_SECONDS, futures.FIRST_EXCEPTION)
                    if busy or any(job.exception() for job in done):
                        # First, since a service's own log says more than Compose's failure.
                        meanwhile()
                    for job in done:
                        job.result()
                    if not busy:
                        return
                    self._release(instances)
            finally:
                self._over.set()

    def _release(self, instances: Callable[[], list[Instance]]) -> None:
        # Taken before the listing, which might otherwise show the container that a start has replaced.
        started = self._started.copy()
        if not any(started.intersection(waits) for waits in self._waits.values()):
            return
        by_name = by_service(instances())
        for name, waits in self._waits.items():
            for other in started.intersection(waits):
                container, how = by_name.get(other), waits[other]
                if container and _meets(container, self._specs[other], how):
                    del waits[other]
                elif container is None or (
                    how == "service_healthy" and container.running and not container.health
                ):
                    lacks = "has no healthcheck" if container else "was removed"
                    raise error(f"'{name}' waits for '{other}', which {lacks}")

    def _start_on(self, member: MachineRuntime) -> None:
        pending = [name for name in self._waits if self._specs[name].service.machine == member.machine]
        made = False
        with member.naming_machine():
            while pending and not self._over.is_set():
                if free := [name for name in pending if not self._waits[name]]:
                    member.start(free, whole=False, meanwhile=self._check)
                    self._started.update(free)
                    pending = [name for name in pending if name not in self._started]
                elif not made:
                    member.create(pending, self._check)
                    made = True
                else:
                    self._over.wait(_POLL_SECONDS / 4)

    def _check(self) -> None:
        if self._over.is_set():
            raise _Cancelled
