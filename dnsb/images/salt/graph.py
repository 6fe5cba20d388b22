"""A run as a diagram: solid arrows are requisites, and dashed ones join steps that merely follow."""

from __future__ import annotations

from itertools import pairwise

from dnsb.core.diagram import Diagram, Link, Node
from dnsb.images.salt.order import Order

_NOT_REACHED = "#ffebe9"


def diagram(order: Order, title: str) -> Diagram:
    nodes = []
    for number, step in enumerate(order.steps):
        reached = number < order.reached
        details = [
            f"{step.state}.{step.fun} in {step.sls}",
            step.reason if reached else "not reached: failhard",
        ]
        nodes.append(Node(f"{number + 1}. {step.id}", details, None if reached else _NOT_REACHED))
    kinds = {(link.before, link.after): link.kind for link in order.requisites}
    kinds = dict.fromkeys(pairwise(range(len(nodes))), "") | kinds
    links = [Link(nodes[a].name, nodes[b].name, kind, dashed=not kind) for (a, b), kind in kinds.items()]
    return Diagram(nodes, links, title)
