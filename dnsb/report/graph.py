"""A lab's services and their relations, as DOT, Mermaid or a web page."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from dnsb.core import diagram
from dnsb.core.diagram import Arrow, Box, Diagram
from dnsb.core.events import Relation, Topology
from dnsb.core.problems import error
from dnsb.core.secrets import SECRETS
from dnsb.images.topology import NAT, ON, card_lines, drawn_ends, some, topology_of
from dnsb.report.drawing import draw
from dnsb.report.page import render

if TYPE_CHECKING:
    from dnsb.pipeline.results import Resolved


def _diagram(lab: Topology) -> Diagram:
    nodes = [Box(card.name, card_lines(card, 4), card.fill) for card in lab.cards]
    links = [
        Arrow(source, target, "\n".join([*subjects, *["NAT"] * (kind == NAT)]), wire=True)
        if kind in (ON, NAT)
        else Arrow(source, target, f"{kind} {some(subjects, 3)}".strip(), dashed=kind == "resolver")
        for kind, source, target, subjects in drawn_ends(lab)
    ]
    return Diagram(nodes, links, lab.name)


def _page(lab: Topology) -> str:
    relies: dict[str, list[Relation]] = {card.name: [] for card in lab.cards}
    for relation in lab.relations:
        relies[relation.source].append(relation)
    services = [card for card in lab.cards if card.family not in ("outside", "subnet")]
    return render(
        "graph/page.html.j2", lab=lab, services=services, relies=relies, drawing=draw(lab), marks={}
    )


def render_graph(resolved: Resolved, form: str) -> str:
    """`form` is 'dot', 'mermaid', 'markdown' or 'html'."""
    lab = SECRETS.hide(topology_of(resolved.context, resolved.edges))
    return _page(lab) if form == "html" else diagram.render(_diagram(lab), form)


def write_graph(resolved: Resolved, path: Path, form: str | None = None) -> None:
    """Without `form`, the file's suffix chooses it."""
    # As in `dnsb graph -o lab.yml lab.yml`.
    if path.resolve() in {read.resolve() for read in resolved.job.inputs.paths() if read.name == path.name}:
        raise error(f"'{path}' is a file of the lab, so the graph is not written over it")
    diagram.save(path, render_graph(resolved, form or diagram.format_of(path)))
