"""Finds and runs a lab's agents, whatever their software."""

from __future__ import annotations

import fnmatch
import threading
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
from dnsb.images.agents import reboots, systemd_units
from dnsb.images.agents.capacity import runs_at_once
from dnsb.images.agents.compiling import catalogs_of
from dnsb.images.agents.hints import with_hints
from dnsb.images.agents.listed import listed_nodes, matching
from dnsb.interfaces.agent import Agent, Request, Run
from dnsb.interfaces.check import CheckKind, Outcome
from dnsb.interfaces.compiler import Catalog, ListedNode
from dnsb.output import secrets

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

T = TypeVar("T")
# How long an agent gets to end a run whose time is over.
_INTERRUPT_SECONDS = 10
_MOST_REBOOTS = 3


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


def require_taken(services: Iterable[Service], field: str, name: str, at: object = None) -> None:
    """`field` is one of a `Request`, which the user knows as `name`."""
    for service in services:
        if (agent := agent_of(service)) and field not in agent.takes:
            raise error(f"{name} does not apply to '{service.name}', which is a {agent.noun}", at)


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
    running: RunningLab,
    service: Service,
    which: str,
    dry_run: bool = False,
    request: Request | None = None,
    ignored_units: Collection[str] = (),
) -> tuple[Run, AgentRun]:
    """A run, and the event that tells of it."""
    began = time.monotonic()
    run = run_agent(running, service, dry_run, request, ignored_units)
    changes, seconds = [change.detail for change in run.changes], time.monotonic() - began
    return run, AgentRun(
        service.name,
        which,
        run.ok,
        run.changed,
        run.failed,
        run.detail,
        changes,
        seconds,
        run.total,
        run.skipped,
        run.log,
        run.reboots,
    )


def run_agent(
    running: RunningLab,
    service: Service,
    dry_run: bool = False,
    request: Request | None = None,
    ignored_units: Collection[str] = (),
) -> Run:
    """The agent's own verdict, unless it had nothing to apply or what it started has died."""

    def run(agent: Agent) -> Run:
        if request and any(request):
            result = agent.apply(running, service, dry_run, request)
        else:
            result = agent.converge(running, service, dry_run)
        if result.ok and result.total == 0 and not agent.expects_nothing(running.lab, service):
            return result._replace(ok=False, detail=f"nothing was applied\n{result.detail}".rstrip())
        return result

    def attempt() -> Run:
        return _or_failure(lambda: _ask(service, run))

    if service.systemd and not dry_run:
        result = _or_failure(lambda: _as_on_a_host(running, service.name, attempt, ignored_units))
    else:
        result = attempt()
    if not dry_run:
        secrets.remember(running.project)
    if result.ok:
        return result
    return result._replace(detail=with_hints(result.detail, running.lab, service, running))


def _or_failure(run: Callable[[], Run]) -> Run:
    try:
        return run()
    except LabError as failure:
        return Run(False, detail=describe(failure))


def _as_on_a_host(
    running: RunningLab, node: str, attempt: Callable[[], Run], ignored: Collection[str]
) -> Run:
    """What the run started must last. If a reboot cuts it short, it is made again after the boot."""
    before = systemd_units.before_a_run(running, node)
    for count in range(_MOST_REBOOTS):
        boot, run = reboots.Boot(running, node), attempt()._replace(reboots=count)
        watched = _or_failure(partial(_watched, running, node, before, run, ignored)) if run.ok else run
        if not boot.ends():
            return watched
        run = run._replace(reboots=count + 1)
        if run.ok:
            return _with_dead(run, reboots.failed_units(running, node, before, ignored))
        # A state or resource that has failed is the code's own fault, whatever followed.
        if run.failed:
            return run
    return run._replace(
        detail=f"the code has rebooted the node in each of {_MOST_REBOOTS} runs, before their end"
    )


def _watched(
    running: RunningLab, node: str, before: systemd_units.Units, run: Run, ignored: Collection[str]
) -> Run:
    return _with_dead(run, systemd_units.dead_units(running, node, before, run, ignored))


def _with_dead(run: Run, dead: Sequence[str]) -> Run:
    detail = "\n".join([*dead, run.detail]).rstrip()
    return run._replace(ok=False, failed=len(dead), detail=detail) if dead else run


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


def describe(failure: LabError) -> str:
    return "\n".join(
        (f"{p.pos}: " if p.pos else "") + p.message + (f"\nhint: {p.hint}" if p.hint else "")
        for p in failure.problems
    )


class AgentCheck(CheckKind):
    """A check that every agent among its nodes must pass."""

    required: Sequence[str] = ("node",)
    read_only = True
    # Whether it has `fault_in`, and so takes nodes that have no container.
    takes_listed = False

    def fits(self, agent: Agent) -> bool:
        """Whether an agent of this sort can take the check."""
        return True

    def nodes(self, lab: Lab, check: Map) -> list[Service]:
        agents = [name for name, service in lab.services.items() if agent_of(service)]
        others, globs = listed_nodes(lab), []
        for glob in listed(check.get(self.nodes_key)):
            if fnmatch.filter(agents, glob) or not matching(others, [glob]):
                globs.append(glob)
            elif not self.takes_listed:
                message = f"'{glob}' has no container, which a '{self.name}' check needs"
                raise error(message, glob, "the checks 'compile', 'classes' and 'catalog' take listed nodes")
        return select_agents(lab, globs) if globs else []

    def listed(self, lab: Lab, check: Map) -> list[ListedNode]:
        return matching(listed_nodes(lab), listed(check.get(self.nodes_key))) if self.takes_listed else []

    def verify(self, lab: Lab, check: Map) -> None:
        super().verify(lab, check)
        agents = {service.name: agent_of(service) for service in self.nodes(lab, check)}
        agents |= {node.name: _agent_for(node, lab) for node in self.listed(lab, check)}
        for name, agent in agents.items():
            if agent and not self.fits(agent):
                message = f"a '{self.name}' check does not apply to '{name}', which is a {agent.noun}"
                raise error(message, check[self.nodes_key])

    def fault(self, running: RunningLab, check: Map, service: Service, agent: Agent) -> str:
        """What is wrong with one node, or ""."""
        raise NotImplementedError

    def fault_in(self, catalog: Catalog, check: Map, agent: Agent) -> str:
        """The same, for a listed node."""
        raise NotImplementedError

    def _faults_of_listed(self, running: RunningLab, check: Map) -> Iterator[tuple[str, str]]:
        nodes = self.listed(running.lab, check)
        for node, catalog in zip(nodes, catalogs_of(running, nodes, in_full=True).values(), strict=True):
            for warning in catalog.warnings:
                running.warn(node.label, *warning)
            fault = "\n".join(map(str, [*catalog.errors, *catalog.faults]))
            fault = fault or self.fault_in(catalog, check, _agent_for(node, running.lab))
            running.reporter.emit(NodeResult(node.label, not fault, fault, 0))
            yield node.label, fault

    def run(self, running: RunningLab, check: Map) -> Outcome:
        def fault_of(service: Service) -> str:
            try:
                return _ask(service, lambda agent: self.fault(running, check, service, agent)).rstrip()
            except LabError as failure:
                return describe(failure).rstrip()

        def attempt(service: Service) -> str:
            began = time.monotonic()
            # A run may install packages for many minutes, so there is no limit but the user's.
            if float(check.get("timeout") or 0):
                fault = _within(self.timeout(check), running, service, fault_of)
            else:
                fault = fault_of(service)
            running.reporter.emit(NodeResult(service.name, not fault, fault, time.monotonic() - began))
            return fault

        services = self.nodes(running.lab, check)
        title = f"checking {check.get('name') or self.name}"
        faults = dict(on_each(running, services, title, attempt) if services else ())
        faults.update(self._faults_of_listed(running, check))
        if not any(faults.values()):
            return Outcome(True, ", ".join(faults))
        return Outcome(False, "\n".join(f"{nodes}: {fault}" for nodes, fault in grouped(faults)))


def _agent_for(node: ListedNode, lab: Lab) -> Agent:
    agent = images.software(str(lab.services[node.server].software)).agent
    assert agent
    return agent


def _within(seconds: float, running: RunningLab, service: Service, fault_of: Callable[[Service], str]) -> str:
    """If the time runs out, the agent is stopped, so that its run does not disturb the checks that follow."""
    from concurrent.futures import Future, wait

    job: Future[str] = Future()

    def work() -> None:
        try:
            job.set_result(fault_of(service))
        except Exception as failure:
            job.set_exception(failure)

    # Not a pool's thread: Python would wait for that at its exit.
    threading.Thread(target=work, daemon=True).start()
    if wait([job], seconds).done:
        return job.result()
    for _ in range(_INTERRUPT_SECONDS):
        _ask(service, lambda agent: agent.interrupt(running, service))
        if wait([job], 1).done:
            break
    return f"expected an end within the 'timeout' of {seconds:g} s, and stopped it then"


def unknown(name: str, known: Collection[str]) -> str:
    match = closest(name, known)
    return f"'{name}'" + (f" (did you mean '{match}'?)" if match else "")
