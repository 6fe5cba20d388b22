"""Stage 8: who relies on whom, and so in what order the services start."""

from __future__ import annotations

from collections.abc import Iterator

from dnsb import images
from dnsb.context import Context
from dnsb.doc import listed
from dnsb.model import Edge, Lab, Service
from dnsb.pipeline import checks
from dnsb.pipeline.run import Compiled
from dnsb.pipeline.scripts import each_script
from dnsb.pipeline.services import make_lab
from dnsb.problems import Problems, error, position

_MUST_BE_READY = ("resolver", "agent", "database")


def connect(run: Compiled) -> None:
    # A modify script may still add what is missing, so then the lab is judged after it.
    if run.problems.errors or not any(each_script(run, "modify")):
        survey(run)


def survey(run: Compiled) -> None:
    lab = run.lab = make_lab(run)
    found = Problems()
    context = run.context = Context(
        lab, found, run.inputs, run.state, run.now, run.sandbox, run.options.progress
    )
    edges: list[Edge] = []
    for service in lab.services.values():
        with found.collect():
            if "resolver" in service.config:
                edges.append(_resolver_edge(service, lab))
            for name in written_dependencies(service):
                lab.service(name)
            if service.software:
                edges.extend(images.software(service.software).edges(service, context))
    checks.verify(lab, found)
    run.edges = edges
    # After earlier errors the picture is partial, and what looks odd in it may not be.
    run.problems.extend(
        [problem for problem in found if problem.severity == "error" or not run.problems.errors]
    )
    context.problems = run.problems
    run.problems.check()


def _resolver_edge(service: Service, lab: Lab) -> Edge:
    name = service.config["resolver"]
    if lab.service(name).rip is None:
        raise error(f"'{name}' has no fixed address, so it cannot be a resolver", name)
    return Edge("resolver", service.name, str(name), "", position(name))


def written_dependencies(service: Service) -> list[str]:
    written = service.config.get("depends_on")
    return list(written) if isinstance(written, dict) else listed(written)


def start_order(run: Compiled) -> dict[str, list[str]]:
    """For each service, those to wait for. One that would close a cycle is left out; the user's never is."""
    lab = run.lab
    written = {name: written_dependencies(service) for name, service in lab.services.items()}
    for _, closing in _back_edges(written):
        raise error(f"'depends_on' forms a cycle through '{closing}'", closing)
    wanted: dict[str, dict[str, None]] = {name: {} for name in lab.services}
    for name, service in lab.services.items():
        if service.software:
            wanted[name].update(dict.fromkeys(images.software(service.software).after(service, run.context)))
    order = _acyclic(written, wanted)
    relied: dict[str, dict[str, None]] = {name: {} for name in lab.services}
    for edge in run.edges:
        if edge.kind in _MUST_BE_READY and edge.target in lab.services:
            relied[edge.source][edge.target] = None
    # Second, so that a server whose resolver needs that very server starts first.
    return _acyclic(order, relied) if any(relied.values()) else order


def _acyclic(firm: dict[str, list[str]], wanted: dict[str, dict[str, None]]) -> dict[str, list[str]]:
    """`firm`, which has no cycle, with all of `wanted` that closes none."""
    both = {name: list(dict.fromkeys([*firm[name], *wanted[name]])) for name in firm}
    if not any(_back_edges(both)):
        return both
    result = {name: list(targets) for name, targets in firm.items()}
    for name, targets in wanted.items():
        result[name] += [
            target for target in targets if target not in firm[name] and not _reaches(result, target, name)
        ]
    return result


def _reaches(graph: dict[str, list[str]], start: str, goal: str) -> bool:
    seen, waiting = {start}, [start]
    while waiting and goal not in seen:
        fresh = [name for name in graph[waiting.pop()] if name not in seen]
        seen.update(fresh)
        waiting += fresh
    return goal in seen


def _back_edges(graph: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    on_path: dict[str, bool] = {}
    for root, first in graph.items():
        if root in on_path or not first:
            continue
        on_path[root] = True
        stack = [(root, iter(first))]
        while stack:
            name, targets = stack[-1]
            target = next(targets, None)
            if target is None:
                on_path[name] = False
                stack.pop()
            elif target not in on_path:
                on_path[target] = True
                stack.append((target, iter(graph[target])))
            elif on_path[target]:
                yield name, target
