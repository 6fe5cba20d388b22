"""The `Runtime` that each target has, and what it reports. Only a runtime acts on containers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO, Literal, NamedTuple, Protocol

from dnsb.core.blueprint import Blueprint, Network, ProjectSpec
from dnsb.core.problems import Problem

# The status of a command whose time ran out, as `timeout(1)` gives it.
TIMED_OUT = 124


class Instance(NamedTuple):
    """A container, as the engine lists it."""

    id: str
    name: str
    service: str
    # "created", "running", "paused", "restarting", "exited" or "dead".
    state: str
    # "starting", "healthy" or "unhealthy"; None without a healthcheck, or while it is not running.
    health: str | None = None
    exit_code: int | None = None
    # Unix time.
    created: int = 0
    # The digests of the `ContainerSpec` that it was made from. None if the user added it to the project.
    config_hash: str | None = None
    data_hash: str | None = None
    # On the lab's network, else on any other.
    address: str | None = None
    networks: Collection[str] = ()
    # (host address, host port, container port, protocol)
    ports: Sequence[tuple[str, int, int, str]] = ()
    # Whether it was made for one command, beside its service's container.
    one_off: bool = False
    # Whether the output folder was somewhere else when it was made.
    moved: bool = False
    # Its address on each network, and by network a mark that changes when it is attached anew.
    addresses: Collection[str] = ()
    links: Mapping[str, str] = {}
    # As in `ContainerSpec`.
    helps: str = ""
    machine: str = ""
    # Its first address on a subnet. `address` is then only the carrier.
    subnet_address: str | None = None

    @property
    def running(self) -> bool:
        return self.state == "running"

    @property
    def ready(self) -> bool:
        return self.running and self.health in (None, "healthy")

    def finished(self, checked: bool) -> bool:
        """Whether it is a job that has done its work: it has no healthcheck, and exited with 0."""
        return self.state == "exited" and self.exit_code == 0 and not checked


def by_service(instances: Iterable[Instance]) -> dict[str, Instance]:
    """Of two, as during a recreation, the newer counts."""
    ordered = sorted(instances, key=lambda container: (container.service, container.created))
    return {container.service: container for container in ordered if not container.one_off}


class ContainerDetails(NamedTuple):
    """What a listing does not tell about a container."""

    # When its present or last run began. Empty if it is gone.
    started: str = ""
    checked: bool = False
    last_probe: str = ""
    out_of_memory: bool = False
    # `started`, as Unix time by the engine's clock.
    since: float = 0


class EngineState(NamedTuple):
    """All of the lab that there is."""

    instances: Sequence[Instance] = ()
    networks: Mapping[str, Network] = {}
    volumes: Sequence[str] = ()
    # Why a container cannot stay, though its own fields do not show it, by its id.
    stale: Mapping[str, str] = {}
    # Whether the user changes the project in ways that no digest shows, and the profiles that are active.
    overridden: bool = False
    profiles: Collection[str] = ()
    # The ids of the containers that are set aside, and so are not among `instances`.
    aside: Collection[str] = ()
    # Those of the volumes that have no name in the lab, each with its service.
    unnamed: Mapping[str, str] = {}


Verb = Literal["remove", "remove network", "remove volume", "reload", "resume", "stop", "start", "restart"]


class Action(NamedTuple):
    """`subject` is a service's, network's or volume's name. `instance` is the container, if there is one."""

    verb: Verb
    subject: str
    reason: str
    instance: Instance | None = None


class Capacity(NamedTuple):
    """What the lab's machines have in all. `memory` is in MiB."""

    cores: int
    memory: int
    # If they are remote: how many commands in containers the user's own computer should hold open at once.
    streams: int | None = None


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


class Capture(NamedTuple):
    """Which packets to record, and where to. Without `seconds`, it goes on until Ctrl-C."""

    out: BinaryIO
    interface: str
    expression: Sequence[str]
    seconds: float | None
    listening: Callable[[], None]


class ProgramStream(Protocol):
    """A program that waits for a line of input, and then prints until its input ends."""

    def chunks(self) -> Iterator[bytes]:
        """Gives it that line, and yields all that it prints."""

    def close(self) -> None:
        """Ends it, from any thread."""


class Usage(NamedTuple):
    """What a container has used since its start, and what it holds now without the kernel's caches."""

    cpu_seconds: float
    memory_bytes: int


class Helper(NamedTuple):
    """A container that dnsb runs for its own ends. It is removed when `argv` ends, or else by `down`."""

    purpose: Literal["tool", "compile", "link", "capture", "files", "doctor"]
    image: str
    argv: Sequence[str]
    # The container whose network stack it shares.
    beside: Instance | None = None
    capabilities: Sequence[str] = ()
    # Where it runs, if it is beside none. It then has no network.
    machine: str = ""
    # The container whose processes it sees, and with which it ends.
    processes_of: Instance | None = None
    sysctls: Mapping[str, str] = {}


class Finding(NamedTuple):
    """One line of `dnsb doctor`."""

    name: str
    status: Literal["ok", "warning", "error"]
    detail: str
    hint: str | None = None


def findings(name: str, problems: Iterable[Problem], fine: str = "") -> list[Finding]:
    findings = [
        Finding(name, p.severity, f"{p.pos}: {p.message}" if p.pos else p.message, p.hint) for p in problems
    ]
    return findings or [Finding(name, "ok", fine)]


class Lifecycle(Protocol):
    """Looks at a lab's containers, and brings them up and down."""

    # Looking.

    def instances(self, service: str | None = None) -> list[Instance]: ...

    def survey(self, wanted: ProjectSpec | None = None) -> EngineState: ...

    def inspect(self, instance: Instance) -> ContainerDetails: ...

    def usage(self, instance: Instance) -> Usage: ...

    def capacity(self) -> Capacity: ...

    def clock(self) -> float:
        """The engine's Unix time."""

    def logs(self, instance: Instance, tail: int | None, *, follow: bool, timed: bool) -> Iterator[bytes]:
        """With `timed`, each line starts with its time and a space."""

    # Changing.

    def prepare(self, blueprint: Blueprint, actions: Sequence[Action]) -> None:
        """Raises if something stands in the way of the actions. It changes nothing."""

    def build(self, wanted: ProjectSpec, again: Collection[str] = ()) -> None:
        """Builds the images that are missing, and those of `again`."""

    def deliver(self, blueprint: Blueprint, starting: Collection[str]) -> None:
        """Gives machines that share no folder with the user their files, and the images of `starting`."""

    def apply(self, actions: Sequence[Action]) -> None:
        """Carries out any action but "reload" and "start", in order."""

    def start(self, services: Sequence[str], *, whole: bool, meanwhile: Callable[[], object]) -> None:
        """Makes, recreates or starts these services, which with `whole` are all that the lab has.

        It calls `meanwhile` a few times a second, and stops if that raises.
        """

    def set_aside(self, instances: Sequence[Instance]) -> None:
        """Takes these out of the lab, unharmed. Until `put_back`, all that starts is new, volumes too."""

    def put_back(self) -> list[str]:
        """Undoes `set_aside`, also a killed command's, and returns the ids. What started since is removed."""

    def down(self, volumes: bool, *, orderly: bool = True) -> int:
        """Removes the lab, and returns how many containers it had."""


class Execution(Protocol):
    """Works in and beside containers that run."""

    def exec(
        self,
        instance: Instance,
        argv: Sequence[str],
        *,
        stdin: bytes | None = None,
        timeout: float | None = None,
    ) -> Result:
        """A command that outlasts `timeout` is killed, and has the code 124."""

    def succeed(
        self, commands: Mapping[str, tuple[Instance, Sequence[str]]], timeout: float
    ) -> dict[str, bool]:
        """Whether each command exits with 0 in time. It reads no output, so it is cheaper than `exec`."""

    def stream(self, instance: Instance, argv: Sequence[str], image: str = "") -> ProgramStream:
        """Runs `argv` as root in the container; with `image`, in a helper beside it that ends with it."""

    def attach(
        self,
        instance: Instance,
        argv: Sequence[str],
        *,
        terminal: bool,
        user: str | None,
        alone: bool = False,
    ) -> list[str]:
        """The command line that runs `argv` in the container with the user's own streams.

        With `alone`, this process is about to become that command, and uses the runtime no more.
        """

    def route(self, instance: Instance) -> list[str]:
        """What to put before another program's command line, for it to use this container's engine."""

    # Helper containers.

    def start_helper(self, helper: Helper) -> Instance: ...

    def remove_helper(self, helper: Instance) -> None: ...

    def remove_abandoned_helpers(self) -> None:
        """Those of commands that were killed."""

    def helpers(self, purpose: str) -> dict[str, Instance]:
        """Those that run, by the id of the container that each is beside."""

    def capture(self, instance: Instance, image: str, capture: Capture) -> int:
        """Records packets with the tcpdump of `image`, and returns their number."""


class Runtime(Lifecycle, Execution, Protocol):
    """One lab on one target. It touches only what is that lab's. Any thread may call it."""


@contextmanager
def started_helper(runtime: Execution, helper: Helper) -> Iterator[Instance]:
    container = runtime.start_helper(helper)
    try:
        yield container
    finally:
        runtime.remove_helper(container)


def idle_helper(
    runtime: Execution,
    purpose: Literal["tool", "compile"],
    image: str,
    beside: Instance | None,
    seconds: float,
    machine: str = "",
) -> AbstractContextManager[Instance]:
    """A container to run commands in. If dnsb is killed, it ends by itself after `seconds`."""
    argv = ["sleep", str(int(seconds))]
    return started_helper(runtime, Helper(purpose, image, argv, beside, ["NET_RAW"], machine))
