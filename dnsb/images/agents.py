"""Finds and runs a lab's agents, whatever their software."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from dnsb import images
from dnsb.core.doc import Map, listed
from dnsb.core.model import Lab, Service
from dnsb.core.parallel import as_ready
from dnsb.core.problems import LabError, closest, error
from dnsb.images.hints import with_hints
from dnsb.interfaces.agent import Agent, Request, Run
from dnsb.interfaces.check import CheckKind, Outcome

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

T = TypeVar("T")

# Each run takes about 100 MB and keeps a core busy.
_AT_ONCE = 8


def agent_of(service: Service) -> Agent | None:
    agent = images.software(service.software).agent if service.software else None
    return agent if agent and any(role in agent.roles for role in service.roles) else None


def select_agents(lab: Lab, globs: Iterable[str] = ()) -> list[Service]:
    """The agents that match any glob; all of them if there is no glob. Other services are passed over."""
    agents = [service for service in lab.services.values() if agent_of(service)]
    if not agents:
        raise error(f"this lab has no {_nouns()}")
    chosen: set[str] = set()
    for glob in globs:
        matches = [service.name for service in lab.select([glob]) if agent_of(service)]
        if not matches:
            raise error(f"no {_nouns()} matches '{glob}'", glob)
        chosen.update(matches)
    return [service for service in agents if service.name in chosen or not chosen]


def _nouns() -> str:
    return " or ".join(kind.agent.noun for kind in images.SOFTWARE.working().values() if kind.agent)


def converge(
    running: RunningLab, services: Sequence[Service], dry_run: bool, request: Request | None = None
) -> Iterator[tuple[str, Run]]:
    """Runs the agents in parallel, and yields each one's name and result in the order given."""
    return _each(services, lambda service: run_agent(running, service, dry_run, request))


def run_agent(
    running: RunningLab, service: Service, dry_run: bool = False, request: Request | None = None
) -> Run:
    def run(agent: Agent) -> Run:
        if request and any(request):
            return agent.apply(running, service, dry_run, request)
        return agent.converge(running, service, dry_run)

    try:
        result = _ask(service, run)
    except LabError as failure:
        result = Run(False, detail=_describe(failure))
    return result if result.ok else result._replace(detail=with_hints(result.detail, running.lab, service))


def settle(running: RunningLab, services: Sequence[Service]) -> None:
    for software in dict.fromkeys(service.software for service in services):
        peers = [service for service in services if service.software == software]
        _ask(peers[0], partial(_settle, running, peers))


def _settle(running: RunningLab, peers: Sequence[Service], agent: Agent) -> None:
    agent.settle(running, peers)


def _ask(service: Service, question: Callable[[Agent], T]) -> T:
    agent = agent_of(service)
    assert agent
    with images.software_of(service):
        return question(agent)


def _each(services: Sequence[Service], work: Callable[[Service], T]) -> Iterator[tuple[str, T]]:
    return zip((service.name for service in services), as_ready(work, services, _AT_ONCE), strict=True)


def _describe(failure: LabError) -> str:
    return "\n".join(
        (f"{p.pos}: " if p.pos else "") + p.message + (f"\nhint: {p.hint}" if p.hint else "")
        for p in failure.problems
    )


class AgentCheck(CheckKind):
    """A check that every agent among its nodes must pass."""

    required: Sequence[str] = ("node",)

    def fault(self, running: RunningLab, check: Map, service: Service, agent: Agent) -> str:
        """What is wrong with one node, or ""."""
        raise NotImplementedError

    def run(self, running: RunningLab, check: Map) -> Outcome:
        def attempt(service: Service) -> str:
            try:
                return _ask(service, lambda agent: self.fault(running, check, service, agent))
            except LabError as failure:
                return _describe(failure)

        services = select_agents(running.lab, listed(check[self.nodes_key]))
        faults = [f"{name}: {found}".rstrip() for name, found in _each(services, attempt) if found]
        return Outcome(not faults, "\n".join(faults) or ", ".join(service.name for service in services))


def unknown(name: str, known: Collection[str]) -> str:
    match = closest(name, known)
    return f"'{name}'" + (f" (did you mean '{match}'?)" if match else "")
