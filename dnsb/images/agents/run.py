"""Finds and runs a lab's agents, whatever their software."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from dnsb import images
from dnsb.core.events import AgentRun, AgentsStarted, NodeResult
from dnsb.core.model import Lab, Service
from dnsb.core.parallel import as_ready
from dnsb.core.problems import LabError, closest, error
from dnsb.core.values import Map, listed
from dnsb.core.words import grouped
from dnsb.images import agent_of
from dnsb.images.agents.capacity import runs_at_once
from dnsb.images.agents.hints import with_hints
from dnsb.interfaces.agent import Agent, Request, Run
from dnsb.interfaces.check import CheckKind, Outcome, has_own_timeout

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

T = TypeVar("T")


# Only the words tell: a Puppet server that misses its PuppetDB, for one, reports a failed compile.
_AWAY = (
    # dnsb's own
    r"no answer from |is not running: its state is restarting",
    # Those of sockets and HTTP
    r"Connection (refused|reset|timed out)|No route to host|Service Unavailable|(Error|status) 50[234]\b",
    # Puppet's
    r"Failed to open TCP connection|Request to https://\S+ (failed|timed out|interrupted)",
    r"No more routes to |Failed to execute '/pdb/|Run of Puppet configuration client already in progress",
    # Salt's
    r"SaltReqTimeoutError|Message timed out|Unable to sign_in to master|[Mm]aster (did not|is not) respond",
    r"Minion did not return|Pillar timed out|File client timed out|The function \S+ is running as PID",
)


def select_agents(lab: Lab, globs: Iterable[str] = ()) -> list[Service]:
    """The agents that match any glob; all of them if there is no glob. Other services are passed over."""
    agents = [service for service in lab.services.values() if agent_of(service)]
    chosen: set[str] = set()
    for glob in globs:
        matches = [service.name for service in lab.select([glob]) if agent_of(service)]
        if not matches:
            raise error(f"no {_nouns()} matches '{glob}'", glob)
        chosen.update(matches)
    if not agents:
        raise error(f"this lab has no {_nouns()}")
    return [service for service in agents if service.name in chosen or not chosen]


def _nouns() -> str:
    return " or ".join(kind.agent.noun for kind in images.SOFTWARE.working().values() if kind.agent)


def converge(
    running: RunningLab, services: Sequence[Service], dry_run: bool, request: Request | None = None
) -> dict[str, Run]:
    """Runs the agents in parallel, and reports on them in the order given."""

    def work(service: Service) -> tuple[Run, AgentRun]:
        return timed_run(running, service, "", dry_run, request)

    running.reporter.emit(AgentsStarted([service.name for service in services], dry_run))
    runs = {}
    for name, (run, event) in on_each(running, services, "dry run" if dry_run else "converging", work):
        runs[name] = run
        running.reporter.emit(event)
    return runs


def timed_run(
    running: RunningLab, service: Service, which: str, dry_run: bool = False, request: Request | None = None
) -> tuple[Run, AgentRun]:
    """A run, and the event that tells of it."""
    began = time.monotonic()
    run = run_agent(running, service, dry_run, request)
    changes, seconds = [change.detail for change in run.changes], time.monotonic() - began
    return run, AgentRun(service.name, which, run.ok, run.changed, run.failed, run.detail, changes, seconds)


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


def on_each(
    running: RunningLab, services: Sequence[Service], title: str, work: Callable[[Service], T]
) -> Iterator[tuple[str, T]]:
    """Each agent's name and result, in the order given. As many work at once as the machine can bear."""

    def followed(service: Service) -> tuple[str, T]:
        running.progress.at(service.name)
        try:
            return service.name, work(service)
        finally:
            running.progress.done(service.name)

    with running.progress.shown(title, len(services)):
        yield from as_ready(followed, services, runs_at_once(running, services))


def _describe(failure: LabError) -> str:
    return "\n".join(
        (f"{p.pos}: " if p.pos else "") + p.message + (f"\nhint: {p.hint}" if p.hint else "")
        for p in failure.problems
    )


class AgentCheck(CheckKind):
    """A check that every agent among its nodes must pass."""

    required: Sequence[str] = ("node",)
    read_only = True

    def fits(self, agent: Agent) -> bool:
        """Whether an agent of this sort can take the check."""
        return True

    def nodes(self, lab: Lab, check: Map) -> list[Service]:
        globs = listed(check.get(self.nodes_key))
        return select_agents(lab, globs) if globs else []

    def verify(self, lab: Lab, check: Map) -> None:
        super().verify(lab, check)
        for service in self.nodes(lab, check):
            if (agent := agent_of(service)) and not self.fits(agent):
                message = f"a '{self.name}' check does not apply to '{service.name}', which is a {agent.noun}"
                raise error(message, check[self.nodes_key])

    def fault(self, running: RunningLab, check: Map, service: Service, agent: Agent) -> str:
        """What is wrong with one node, or ""."""
        raise NotImplementedError

    def run(self, running: RunningLab, check: Map) -> Outcome:
        outages = set()

        def attempt(service: Service) -> str:
            began = time.monotonic()
            try:
                fault = _ask(service, lambda agent: self.fault(running, check, service, agent)).rstrip()
            except LabError as failure:
                fault = _describe(failure).rstrip()
                if any(is_outage(problem.message) for problem in failure.problems):
                    outages.add(service.name)
            running.reporter.emit(NodeResult(service.name, not fault, fault, time.monotonic() - began))
            return fault

        services = self.nodes(running.lab, check)
        faults = dict(on_each(running, services, f"checking {check.get('name') or self.name}", attempt))
        if not any(faults.values()):
            return Outcome(True, ", ".join(faults))
        # The same code compiles to the same answer, so only a server that was away is worth waiting for.
        lasting = any(fault and name not in outages for name, fault in faults.items())
        detail = "\n".join(f"{nodes}: {fault}" for nodes, fault in grouped(faults))
        return Outcome(False, detail, final=lasting and not has_own_timeout(check))


def unknown(name: str, known: Collection[str]) -> str:
    match = closest(name, known)
    return f"'{name}'" + (f" (did you mean '{match}'?)" if match else "")


def is_outage(message: str) -> bool:
    return any(re.search(pattern, message) for pattern in _AWAY)
