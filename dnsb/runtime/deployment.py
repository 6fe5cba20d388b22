"""A lab as the engine has it. Nothing here reads the lab file, so all of it works while that is broken."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from docker import APIClient
from docker.errors import APIError, NotFound

from dnsb.inputs import display
from dnsb.problems import LabError, error, suggest
from dnsb.runtime import compose
from dnsb.runtime.engine import connect, engine_errors
from dnsb.runtime.execute import Result, execute
from dnsb.runtime.progress import Reporter, uninterrupted

PROJECT = "com.docker.compose.project"
_FOLDER = "com.docker.compose.project.working_dir"
_SERVICE = "com.docker.compose.service"
_MOST_THREADS = 16
# When many containers stop at once, an engine can lose count of a network's members until it restarts.
_MISCOUNTED = "has active endpoints"
T = TypeVar("T")
R = TypeVar("R")


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    if len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(_MOST_THREADS)
    try:
        jobs = [pool.submit(work, item) for item in items]
        wait(jobs)
        return [job.result() for job in jobs]
    finally:
        # Only Ctrl-C gets here early, and should not have to wait.
        pool.shutdown(wait=False, cancel_futures=True)


class Instance(NamedTuple):
    """A container, as the engine lists it."""

    id: str
    name: str
    labels: Mapping[str, str]
    state: str
    # "starting", "healthy" or "unhealthy"; None without a healthcheck, or while it is not running.
    health: str | None
    exit_code: int | None
    created: int
    image_id: str
    # By the network's name.
    addresses: Mapping[str, str]
    # (host address, host port, container port, protocol)
    ports: Sequence[tuple[str, int, int, str]]

    @classmethod
    def parse(cls, listed: Mapping[str, Any]) -> Instance:
        health = re.search(r"\((?:health: )?(starting|healthy|unhealthy)\)", listed["Status"])
        ended = re.match(r"(?:Exited|Restarting) \((-?\d+)\)", listed["Status"])
        networks = (listed.get("NetworkSettings") or {}).get("Networks") or {}
        return cls(
            listed["Id"],
            min(listed["Names"] or ["/"], key=lambda name: name.count("/")).lstrip("/"),
            listed["Labels"] or {},
            listed["State"],
            health[1] if health else None,
            int(ended[1]) if ended else None,
            listed["Created"],
            listed["ImageID"],
            {name: network.get("IPAddress") or "" for name, network in networks.items()},
            [
                (port.get("IP", ""), port["PublicPort"], port["PrivatePort"], port["Type"])
                for port in listed["Ports"] or ()
                if port.get("PublicPort")
            ],
        )

    @property
    def service(self) -> str:
        return self.labels.get(_SERVICE, self.name)

    @property
    def folder(self) -> str:
        """The Compose project's folder when the container was made."""
        return self.labels.get(_FOLDER, "")

    @property
    def one_off(self) -> bool:
        """Whether `docker compose run` made it."""
        return self.labels.get("com.docker.compose.oneoff") == "True"

    @property
    def running(self) -> bool:
        return self.state == "running"

    @property
    def ready(self) -> bool:
        return self.running and self.health in (None, "healthy")

    @property
    def address(self) -> str | None:
        """Its address on the lab's network, else on any other."""
        return self.addresses.get(f"{self.labels.get(PROJECT)}_app_net") or next(
            filter(None, self.addresses.values()), None
        )


class Deployment:
    """The containers, networks and volumes of the Compose project `name`, whose files are in `project`."""

    def __init__(self, name: str, project: Path, reporter: Reporter | None = None) -> None:
        self.name = name
        self.project = Path(os.path.abspath(project))
        self.reporter = reporter or Reporter()

    @classmethod
    def at(cls, project: Path, reporter: Reporter | None = None) -> Deployment:
        """The deployment of a generated project, which names itself in `.env`."""
        settings = project / ".env"
        text = settings.read_text(errors="replace") if settings.is_file() else ""
        named = re.search(r"^COMPOSE_PROJECT_NAME=['\"]?([\w.-]+)", text, re.M)
        return cls(named[1] if named else project.name, project, reporter)

    @cached_property
    def api(self) -> APIClient:
        return connect()

    def made_here(self, instance: Instance) -> bool:
        return os.path.realpath(instance.folder or "/") == os.path.realpath(self.project)

    def owns(self, instance: Instance) -> bool:
        """Whether it is this lab's. One of the same name whose output lives on elsewhere is another lab."""
        if instance.labels.get(PROJECT) != self.name:
            return False
        if self.made_here(instance):
            return True
        return "dnsb.lab" in instance.labels and not os.path.exists(Path(instance.folder, compose.FILE))

    def listed(self, *, everything: bool = False) -> list[Instance]:
        """The containers of any Compose project with this name, or all that the engine has."""
        return self._list([] if everything else [f"{PROJECT}={self.name}"])

    @engine_errors()
    def _list(self, labels: list[str]) -> list[Instance]:
        filters = {"label": labels} if labels else None
        return [Instance.parse(listed) for listed in self.api.containers(all=True, filters=filters)]

    def instances(self, among: Iterable[Instance] | None = None) -> dict[str, Instance]:
        """The lab's containers by service. Of two, as during a recreation, the newer counts."""
        found = sorted(self.listed() if among is None else among, key=lambda one: (one.service, one.created))
        return {one.service: one for one in found if self.owns(one) and not one.one_off}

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
            one for name, one in instances.items() if any(fnmatchcase(name, glob) for glob in globs or "*")
        ]

    def running(self, service: str) -> Instance:
        # Asking for the one service keeps a command on each of many from listing them all each time.
        named = self.instances(self._list([f"{PROJECT}={self.name}", f"{_SERVICE}={service}"]))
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

    def started_at(self, container_id: str) -> str:
        """When a container's present or last run began; empty if it is gone."""
        try:
            return str(self.api.inspect_container(container_id)["State"]["StartedAt"])
        except NotFound:
            return ""

    def container_id(self, name: str) -> str:
        return self.running(name).id

    def exec(
        self,
        service_name: str,
        argv: Sequence[str],
        *,
        stdin: bytes | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Runs a command in a service. One that outlasts `timeout` is killed, and has the code 124."""
        return execute(self.api, self.container_id(service_name), argv, stdin=stdin, timeout=timeout)

    @engine_errors()
    def logs(self, name: str, tail: int | None = None) -> str:
        data = self.api.logs(self.select([name])[0].id, tail="all" if tail is None else tail)
        return data.decode(errors="replace")

    @engine_errors()
    def networks(self) -> list[dict[str, Any]]:
        found = self.api.networks(filters={"label": ["dnsb.lab", f"{PROJECT}={self.name}"]})
        return [dict(network) for network in found]

    @engine_errors()
    def volumes(self) -> list[str]:
        found = self.api.volumes(filters={"label": ["dnsb.lab", f"{PROJECT}={self.name}"]})
        return [volume["Name"] for volume in found["Volumes"] or ()]

    @engine_errors()
    def remove(self, instances: Sequence[Instance]) -> None:
        def remove_one(instance: Instance) -> None:
            try:
                with suppress(NotFound):
                    self.api.stop(instance.id)
                    self.api.remove_container(instance.id, v=True, force=True)
            except APIError as failure:
                if "already in progress" not in str(failure):
                    raise

        in_parallel(remove_one, instances)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps two commands from changing the lab at once, such as `watch` and `dig`."""
        import fcntl

        if not (self.project / ".dnsb").is_dir():
            yield
            return
        with ExitStack() as stack:
            lock = stack.enter_context(open(self.project / ".dnsb" / "up.lock", "a"))
            stack.callback(self.reporter.status, "")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.reporter.status("waiting for another dnsb command that is changing this lab")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @engine_errors()
    def down(self, volumes: bool = False) -> int:
        """Removes the lab's containers and networks, and returns how many containers there were."""
        with self.locked(), uninterrupted(self.reporter, "the removal"):
            listed = self.listed()
            ours = [one for one in listed if self.owns(one)]
            # Compose goes by the project's name alone, so it would remove a namesake's containers too.
            if ours and ours == listed and (self.project / compose.FILE).is_file():
                self.reporter.status(f"stopping {self.name}")
                self._compose_down(volumes)
            self.sweep(volumes)
            return len(ours)

    @contextmanager
    def borrowed(self, *, keep: bool = False) -> Iterator[None]:
        """Takes the lab down after the block, unless it was up before. Volumes that it had before stay."""
        keep = keep or any(one.running for one in self.instances().values())
        fresh = not self.volumes()
        try:
            yield
        finally:
            if not keep:
                self.down(volumes=fresh)

    def _compose_down(self, volumes: bool) -> None:
        arguments = ["down", "--remove-orphans", *(["--volumes"] if volumes else [])]
        try:
            compose.run_compose(self.project, self.name, arguments, f"stopping '{self.name}'")
        except LabError as failure:
            # The sweep that follows says why a network stays.
            if _MISCOUNTED not in str(failure):
                raise

    @engine_errors()
    def sweep(self, volumes: bool = False) -> None:
        """Removes what is the lab's by its labels, also if the Compose file no longer names it."""
        for attempt in range(50):
            listed = self.listed()
            if not (ours := [one for one in listed if self.owns(one)]):
                break
            time.sleep(0.1 if attempt else 0)
            self.remove(ours)
        if twin := next((one for one in listed if "dnsb.lab" in one.labels and not self.owns(one)), None):
            self.reporter.step(f"another lab named '{self.name}' is left up: {display(Path(twin.folder))}")
            return
        for network in self.networks():
            self.remove_network(network)
        for name in self.volumes() if volumes else ():
            self.api.remove_volume(name)

    def guests(self, network: Mapping[str, Any]) -> list[str]:
        """The names of the containers on a network that are not the lab's."""
        everything = self.listed(everything=True)
        return [one.name for one in everything if network["Name"] in one.addresses and not self.owns(one)]

    @engine_errors()
    def remove_network(self, network: Mapping[str, Any]) -> bool:
        """Returns whether it is gone, and says why if it is not."""
        if guests := self.guests(network):
            self.reporter.step(
                f"the network {network['Name']} stays, since {', '.join(guests)} is attached to it"
            )
            return False
        try:
            with suppress(NotFound):
                self.api.remove_network(network["Id"])
        except APIError as failure:
            if _MISCOUNTED not in str(failure):
                raise
            self.reporter.step(
                f"the network {network['Name']} stays: it is empty, but Docker counts it as in use "
                "until Docker restarts. This lab can use it again."
            )
            return False
        return True
