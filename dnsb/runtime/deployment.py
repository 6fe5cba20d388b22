"""A lab as the engine has it. Nothing here reads the lab file, so all of it works while that is broken."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from dnsb.core import scratch
from dnsb.core.container import FORWARDER
from dnsb.core.problems import LabError, error, suggest
from dnsb.output import secrets
from dnsb.output.atomic import locked
from dnsb.output.project import KEPT
from dnsb.runtime.base import Action, Instance, Result, Runtime, by_service
from dnsb.runtime.progress import Reporter, uninterrupted
from dnsb.runtime.sharing import Before, Loan, Lock
from dnsb.runtime.up_record import UpRecord

# How long a lab that is due to go down waits for `exec` or `shell`, before it is left up.
_VISIT_SECONDS = 30


class _Locks:
    """All builds of a lab that one command works with share these."""

    def __init__(self, use: Lock, visits: Lock) -> None:
        self.use, self.visits = use, visits
        self.is_changing = False


class Deployment:
    """The containers of the lab that the engine knows as `name`, whose files are in `project`."""

    def __init__(self, name: str, project: Path, runtime: Runtime, reporter: Reporter) -> None:
        self.name = name
        self.project = project
        self.runtime = runtime
        self.reporter = reporter
        self.locks = _Locks(Lock(project, "use"), Lock(project, "visit"))
        # Off for a command that only asks: a restart would end the outage or the cut that it asks about.
        self.may_restart = True

    def containers(self) -> dict[str, Instance]:
        """With the network helpers."""
        return by_service(self.runtime.instances())

    def instances(self) -> dict[str, Instance]:
        """The services' containers. One that has a network helper is given its place on the network."""
        containers = self.containers()
        for helper in [container for container in containers.values() if container.helps]:
            del containers[helper.service]
            if service := containers.get(helper.helps):
                keys = () if helper.service.startswith(FORWARDER) else ("address", "addresses", "networks")
                place = {key: getattr(helper, key) for key in keys}
                containers[helper.helps] = service._replace(**place, ports=[*service.ports, *helper.ports])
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
        if self.locks.is_changing or not lock.parent.is_dir():
            yield
            return
        lock.touch()
        waiting = "waiting for another dnsb command that is changing this lab"
        try:
            with locked(lock, lambda: self.reporter.status(waiting)):
                self.locks.is_changing = True
                scratch.sweep()
                # A test holds the lock to its end, so whatever is still aside is from one that was killed.
                self.put_back()
                self.runtime.remove_abandoned_helpers()
                yield
        finally:
            self.locks.is_changing = False
            self.reporter.status("")

    def last_locked(self) -> float:
        """The Unix time at which a command last set out to change the lab."""
        with suppress(OSError):
            return (self.project / KEPT / "up.lock").stat().st_mtime
        return 0

    def put_back(self) -> None:
        if returned := self.runtime.put_back():
            record = UpRecord(self.project)
            record.reattached(instance for instance in self.runtime.instances() if instance.id in returned)
            record.save()

    def tidy(self) -> None:
        """Clears what a killed command left, for a command that otherwise only looks. It waits for none."""
        if scratch.sweep() or any((self.project / KEPT / "running").glob("aside-*")):
            # A machine that does not answer must not keep the others out of reach.
            with Lock(self.project, "up").if_free() as is_free, suppress(LabError):
                if is_free:
                    self.put_back()
                self.runtime.remove_abandoned_helpers()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """In the block, no other command takes the lab down or sets its containers aside."""
        try:
            with self.locks.use.held(shared=True, waiting=self._waiting):
                yield
        finally:
            if Loan.load(self.project):
                with self.locks.use.if_free() as is_last:
                    if is_last:
                        self._end_loan()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Waits until no other command uses the lab, and keeps them out. Take it before `locked`."""
        is_first = not self.locks.use.is_inherited
        with self.locks.use.held(shared=False, waiting=self._waiting), self.locked():
            try:
                # Such a loan is that of a command that was killed.
                if is_first:
                    self._end_loan()
                yield
            finally:
                if is_first:
                    self._end_loan()

    @contextmanager
    def visited(self) -> Iterator[None]:
        """For work that may never end, such as a shell. Others do not wait for its end."""
        self.tidy()
        self.adopt()
        with self.locks.visits.bequeathed():
            yield

    def is_up(self) -> bool:
        """Whether anything runs, once a start that is under way has ended."""
        with self.locked():
            return any(container.running for container in self.runtime.instances())

    def keep_up(self) -> None:
        """The lab stays up, even if another command started it only for a while."""
        Loan.cancel(self.project)

    def adopt(self) -> None:
        """A lab that a killed command left up is the user's, once they work in it."""
        if Loan.load(self.project):
            with self.locks.use.if_free() as is_abandoned:
                if is_abandoned:
                    self.keep_up()

    def _waiting(self) -> None:
        self.reporter.status("waiting for another dnsb command that is using this lab")

    def down(self, volumes: bool = False) -> int:
        """Removes the lab's containers and networks, and returns how many containers there were."""
        is_first = not self.locks.use.is_inherited
        with self.locks.use.held(shared=False, waiting=self._waiting):
            count = self._remove(volumes)
            if is_first:
                Loan.cancel(self.project)
            return count

    def _remove(self, volumes: bool) -> int:
        with self.locked(), uninterrupted(self.reporter, "the removal"):
            count = self.runtime.down(volumes)
            secrets.forget(self.project)
            return count

    @contextmanager
    def borrowed(self, *, keep: bool = False) -> Iterator[None]:
        """A lab that was down goes down again, and one that was stopped stops, when its last user ends."""
        is_nested = self.locks.use.is_inherited
        with self.in_use():
            with self.locked():
                before, earlier = self.runtime.survey(), Loan.load(self.project)
                containers = by_service(before.instances).values()
                starts = not (keep or any(container.running for container in containers))
                if keep:
                    self.keep_up()
                elif starts and (is_nested or not earlier):
                    had: Before = "volumes" if before.volumes else "nothing"
                    Loan("stopped containers" if containers else had).save(self.project)
            try:
                yield
            finally:
                with self.locked():
                    if loan := Loan.load(self.project):
                        # This command has lived to vouch for whatever containers there are now.
                        loan._replace(containers=()).save(self.project)
                        # The command around this one had no use for the lab, as it had taken it down.
                        if starts and is_nested:
                            self._end_loan()
                            if earlier:
                                earlier.save(self.project)

    def _end_loan(self) -> None:
        if not (loan := Loan.load(self.project)):
            return
        with self.locks.visits.if_free(_VISIT_SECONDS, self._waiting) as is_free, self.locked():
            containers = self.containers()
            ids = {container.id for container in containers.values()}
            # After a kill, plain Compose may have put a lab of the user's in its place.
            is_same = not (loan.containers and ids.isdisjoint(loan.containers))
            if not is_free:
                self.reporter.step(f"{self.name} stays up, since another dnsb command is still using it")
            elif is_same and loan.before == "stopped containers":
                with uninterrupted(self.reporter, "the stop"):
                    self.runtime.apply(
                        [Action("stop", name, "it was stopped", c) for name, c in containers.items()]
                    )
            elif is_same:
                self._remove(volumes=loan.before == "nothing")
            Loan.cancel(self.project)
