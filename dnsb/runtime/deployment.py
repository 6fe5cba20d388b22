"""A lab as the engine has it. Nothing here reads the lab file, so all of it works while that is broken."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from dnsb.core.problems import error, suggest
from dnsb.output.atomic import locked
from dnsb.output.project import KEPT
from dnsb.runtime.base import Action, Instance, Result, Runtime, by_service
from dnsb.runtime.progress import Reporter, uninterrupted
from dnsb.runtime.up_record import UpRecord


class Deployment:
    """The containers of the lab that the engine knows as `name`, whose files are in `project`."""

    def __init__(self, name: str, project: Path, runtime: Runtime, reporter: Reporter) -> None:
        self.name = name
        self.project = project
        self.runtime = runtime
        self.reporter = reporter
        self._has_lock = False

    def containers(self) -> dict[str, Instance]:
        """With the network helpers."""
        return by_service(self.runtime.instances())

    def instances(self) -> dict[str, Instance]:
        """The services' containers. One that has a network helper is given its place on the network."""
        containers = self.containers()
        for helper in [container for container in containers.values() if container.helps]:
            del containers[helper.service]
            if helper.helps in containers:
                place = {key: getattr(helper, key) for key in ("address", "addresses", "networks", "ports")}
                containers[helper.helps] = containers[helper.helps]._replace(**place)
        return containers

    def select(self, globs: Sequence[str]) -> list[Instance]:
        """The containers of the services that match any glob, or all of them if there is no glob."""
        instances = self.instances()
        if not instances:
            raise error(f"the lab '{self.name}' is not up", hint="start it with 'dnsb up'")
        for glob in globs:
            if not any(fnmatchcase(name, glob) for name in instances):
                raise error(
                    f"no service of the lab '{self.name}' matches '{glob}'", glob, suggest(glob, instances)
                )
        return [
            container
            for name, container in instances.items()
            if any(fnmatchcase(name, glob) for glob in globs or "*")
        ]

    def running(self, service: str) -> Instance:
        # Asking for the one service keeps a command on each of many from listing them all each time.
        named = by_service(self.runtime.instances(service))
        first, *others = named.values() or self.select([service])
        if others:
            raise error(
                f"'{service}' matches {len(others) + 1} services",
                service,
                f"name one, such as {first.service}",
            )
        if not first.running:
            hint = "'dnsb logs' shows what it printed, and 'dnsb up' starts it"
            raise error(
                f"the service '{first.service}' is not running: its state is {first.state}", hint=hint
            )
        return first

    def exec(
        self, service: str, argv: Sequence[str], *, stdin: bytes | None = None, timeout: float | None = None
    ) -> Result:
        """Runs a command in a service. One that outlasts `timeout` is killed, and has the code 124."""
        return self.runtime.exec(self.running(service), argv, stdin=stdin, timeout=timeout)

    def logs(self, service: str, tail: int | None = None) -> str:
        return self.log_of(self.select([service])[0], tail)

    def log_of(self, instance: Instance, tail: int | None) -> str:
        return b"".join(self.runtime.logs(instance, tail, follow=False, timed=False)).decode(errors="replace")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps two commands from changing the lab at once, such as `watch` and `dig`."""
        lock = self.project / KEPT / "up.lock"
        if self._has_lock or not lock.parent.is_dir():
            yield
            return
        lock.touch()
        waiting = "waiting for another dnsb command that is changing this lab"
        try:
            with locked(lock, lambda: self.reporter.status(waiting)):
                self._has_lock = True
                # A test holds the lock to its end, so whatever is still aside is from one that was killed.
                self.put_back()
                yield
        finally:
            self._has_lock = False
            self.reporter.status("")

    def put_back(self) -> None:
        if returned := self.runtime.put_back():
            record = UpRecord(self.project)
            record.reattached(instance for instance in self.runtime.instances() if instance.id in returned)
            record.save()

    def down(self, volumes: bool = False) -> int:
        """Removes the lab's containers and networks, and returns how many containers there were."""
        with self.locked(), uninterrupted(self.reporter, "the removal"):
            return self.runtime.down(volumes)

    @contextmanager
    def borrowed(self, *, keep: bool = False) -> Iterator[None]:
        """After the block, a lab that was down goes down again, and one that was stopped stops again."""
        before = self.runtime.survey()
        containers = by_service(before.instances).values()
        keep = keep or any(container.running for container in containers)
        try:
            yield
        finally:
            if not keep and containers:
                self._stop()
            elif not keep:
                self.down(volumes=not before.volumes)

    def _stop(self) -> None:
        with self.locked(), uninterrupted(self.reporter, "the stop"):
            containers = self.containers().items()
            self.runtime.apply(
                [Action("stop", name, "it was stopped", container) for name, container in containers]
            )
