"""An agent: a service that applies the user's code to itself."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.model import Lab, Service
from dnsb.core.problems import error

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


class Change(NamedTuple):
    """A state or resource that changed: the names that `ignore` may give it, and its lines in a report."""

    names: Sequence[str]
    detail: str


class ManifestCode(NamedTuple):
    """`name` is the user's file as messages spell it, or empty for code that stands in the lab file."""

    code: str
    name: str = ""


class Request(NamedTuple):
    """What `converge` asks beyond a node's usual run. An agent names in `takes` the fields that it heeds."""

    # Salt: these states alone, and more pillar.
    states: Sequence[str] = ()
    pillar: Mapping[str, Any] = {}
    # Puppet: only the resources with these tags; and a manifest to apply in place of the node's catalog.
    tags: Sequence[str] = ()
    manifest: ManifestCode | None = None
    # Whether `Run.log` is to hold the agent's debug output.
    verbose: bool = False


class Run(NamedTuple):
    """`changed` and `failed` count states or resources. `detail` names them, or says what went wrong."""

    ok: bool
    changed: int = 0
    failed: int = 0
    detail: str = ""
    # One for each that `changed` counts, if the agent can tell them apart.
    changes: Sequence[Change] = ()
    # How many states or resources of the user's code the run had, if the agent can tell. With 0, dnsb fails
    # the run itself, unless the lab expects that; `detail` may then say why there were none.
    total: int | None = None
    # Those that the agent never tried, though nothing failed: each as its name, place and reason in one line.
    skipped: Sequence[str] = ()
    # The agent's own debug output, if the request was `verbose`.
    log: str = ""
    # How often the node rebooted during the run or just after it. dnsb sets this.
    reboots: int = 0


class Agent:
    """A software's `agent`. A method raises `LabError` where it gets no answer, as for broken code.

    Methods are called for several services at once, each in a thread of its own.
    """

    # The software's roles that are agents, and what messages call one.
    roles: Collection[str] = ("agent",)
    noun = "agent"
    # Whether the order of a node's classes means anything.
    ordered_classes = False
    # The fields of a `Request` that `apply` heeds.
    takes: Collection[str] = ("states", "pillar")

    def converge(self, running: RunningLab, service: Service, dry_run: bool) -> Run:
        raise NotImplementedError

    def apply(self, running: RunningLab, service: Service, dry_run: bool, request: Request) -> Run:
        """Like `converge`, for a request that is not empty."""
        raise error(f"a {self.noun} takes no states or pillar", hint="name only the Salt minions")

    def expects_nothing(self, lab: Lab, service: Service) -> bool:
        """Whether the lab says that this node gets no code, and the agent takes that for a success."""
        return False

    def interrupt(self, running: RunningLab, service: Service) -> None:
        """Kills the run that another thread waits for, with all that it started: its time is over."""

    def refresh(self, running: RunningLab) -> None:
        """After each `up`, brings what was edited to the daemons that keep their own copy of it."""

    def settle(self, running: RunningLab, services: Sequence[Service]) -> None:
        """Before the `converge` check's first runs, lets these nodes publish what their peers collect."""

    def classes(self, running: RunningLab, service: Service) -> Mapping[str, Sequence[str]]:
        """The node's classes, by environment."""
        raise error(f"{service.software} has no classes")

    def order(self, running: RunningLab, service: Service) -> Sequence[Sequence[str]]:
        """The steps of a run, in order. Each is the names that it goes by, the usual one first."""
        raise error(f"{service.software} cannot tell the order of a run")
