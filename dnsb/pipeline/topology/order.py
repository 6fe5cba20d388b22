"""In what order the services start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dnsb import images
from dnsb.context import Context
from dnsb.core.model import PACKAGE_CACHE, Edge, Lab
from dnsb.core.problems import error
from dnsb.core.routing import Routing

_MUST_BE_READY = ("resolver", "database")


class Waits(NamedTuple):
    after: list[str]
    # Those of them that need not be ready: an agent asks nothing of its master until it can answer.
    beside: list[str]


def start_order(edges: Sequence[Edge], context: Context) -> dict[str, Waits]:
    """For each service, those to wait for. One that would close a cycle is left out; the user's never is."""
    lab = context.lab
    # Compose starts a service after those whose namespaces, names or volumes it takes.
    implied = {
        name: [other for other in service.compose.borrows_from if other in lab.services]
        for name, service in lab.services.items()
    }
    written: dict[str, list[str]] = {
        name: [*service.compose.depends_on, *implied[name]] for name, service in lab.services.items()
    }
    for _, closing in _back_edges(written):
        raise error(f"'depends_on' forms a cycle through '{closing}'", closing)
    wanted: dict[str, dict[str, None]] = {name: {} for name in lab.services}
    for name, service in lab.services.items():
        if service.software:
            with images.software_of(service) as software:
                wanted[name].update(dict.fromkeys(software.after(service, context)))
    order = _acyclic(_after_routers(written, lab), wanted)
    relied: dict[str, dict[str, None]] = {name: {} for name in lab.services}
    for edge in edges:
        if edge.kind in (*_MUST_BE_READY, "agent") and edge.target in lab.services:
            relied[edge.source][edge.target] = None
    if lab.package_cache:
        for name in lab.services.keys() - {PACKAGE_CACHE}:
            relied[name][PACKAGE_CACHE] = None
    # Second, so that a server whose resolver needs that very server starts first.
    order = _acyclic(order, relied) if any(relied.values()) else order
    for name, others in implied.items():
        # Compose waits for those only to start, and so does dnsb unless it needs them.
        needed = {*wanted[name], *relied[name]} if others else ()
        order[name] = [other for other in order[name] if other not in others or other in needed]
    masters = {(edge.source, edge.target) for edge in edges if edge.kind == "agent"}
    masters -= {(edge.source, edge.target) for edge in edges if edge.kind in _MUST_BE_READY}
    return {
        name: Waits(
            after, [other for other in after if (name, other) in masters and other not in wanted[name]]
        )
        for name, after in order.items()
    }


def _after_routers(written: dict[str, list[str]], lab: Lab) -> dict[str, list[str]]:
    """A service's first packet must find its way, as on a real network."""
    if not lab.subnets:
        return written
    routing, routers = Routing(lab), {name: dict[str, None]() for name in written}
    for name, service in lab.services.items():
        if not service.is_router:
            reachable = routing.reachable(service)
            on_the_way = (
                router for subnet in lab.subnets if subnet in reachable for router in routing.routers[subnet]
            )
            routers[name] = dict.fromkeys(router.name for router in on_the_way)
    return _acyclic(written, routers)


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
