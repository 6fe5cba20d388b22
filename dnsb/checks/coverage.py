"""`--coverage`: which of the user's code the checks' nodes have reached."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from dnsb.checks.agents import CONVERGE, request_of
from dnsb.checks.kinds import kind_of
from dnsb.core.events import Coverage
from dnsb.core.model import Service
from dnsb.core.problems import LabError, error
from dnsb.images import compiler_of
from dnsb.images.agents.run import AgentCheck
from dnsb.interfaces.agent import Request

if TYPE_CHECKING:
    from dnsb.core.model import Lab
    from dnsb.runtime.revision import Revision
    from dnsb.runtime.running import RunningLab


def servers_of(lab: Lab) -> list[Service]:
    """Those that hold code."""
    services = lab.services.values()
    servers = [service for service in services if (c := compiler_of(service)) and c.holds_code(service)]
    if not servers:
        raise error("--coverage is for Salt's and Puppet's code, and this lab has none")
    return servers


def report_coverage(running: RunningLab, *, of_containers: bool = True) -> None:
    """Call it after the checks. Listed nodes have told what they reached; the others are compiled now."""
    running.reporter.status("finding the code that no node has reached")
    try:
        with running.copies() as revision:
            reached = set(running.reached)
            for nodes, request in _runs(running) if of_containers else ():
                reached.update(_reached(revision, nodes, request))
            code = {
                key: item
                for server in servers_of(running.lab)
                if (compiler := compiler_of(server))
                for key, item in compiler.code(revision, server).items()
            }
    finally:
        running.reporter.status("")
    hit, missed = (
        sorted(code[key] for key in code if (key in reached) == is_hit) for is_hit in (True, False)
    )
    running.reporter.emit(Coverage(list(map(list, hit)), list(map(list, missed))))


def _runs(running: RunningLab) -> Iterator[tuple[list[Service], Request]]:
    """The agents that were checked, by what they were asked to apply."""
    runs: dict[str, tuple[dict[str, Service], Request]] = {}
    for check in running.lab.checks:
        if isinstance(kind := kind_of(check), AgentCheck):
            request = request_of(check, running.context.inputs) if kind is CONVERGE else Request()
            nodes = runs.setdefault(repr([field or None for field in request]), ({}, request))[0]
            nodes.update((node.name, node) for node in kind.nodes(running.lab, check) if compiler_of(node))
    return ((list(nodes.values()), request) for nodes, request in runs.values())


def _reached(revision: Revision, nodes: Sequence[Service], request: Request) -> Iterable[str]:
    for node in nodes:
        compiler = compiler_of(node)
        assert compiler
        try:
            facts = compiler.facts(revision, node, compiler.probes(revision, [node])[node.name])
            yield from compiler.compile(revision, {node.name: facts}, request)(node).reached
        except LabError as failure:
            said = failure.problems[0].message.partition("\n")[0]
            revision.reporter.step(f"'{node.name}' adds nothing to the coverage: {said}")
