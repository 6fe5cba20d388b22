"""Boxes and arrows as DOT or Mermaid. All text is quoted here, so callers pass it as it is."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dnsb.core.inputs import display
from dnsb.core.problems import error
from dnsb.core.secrets import SECRETS

_SUFFIXES = {".mmd": "mermaid", ".mermaid": "mermaid", ".md": "markdown", ".html": "html", ".htm": "html"}
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


class Box(NamedTuple):
    """A box with `name`, which is unique, above the lines of `details`. `fill` is as `#rrggbb`."""

    name: str
    details: Sequence[str] = ()
    fill: str | None = None


class Arrow(NamedTuple):
    """An arrow between two nodes' names. A name that no node has gets a plain box."""

    source: str
    target: str
    label: str = ""
    dashed: bool = False
    # Whether it is a thick line with no head.
    wire: bool = False


class Diagram(NamedTuple):
    nodes: Sequence[Box]
    links: Sequence[Arrow]
    title: str = ""


def _visible(text: str) -> str:
    return "".join(c if c == "\n" or c.isprintable() else " " for c in text)


def _dot(text: str) -> str:
    # Graphviz reads `&amp;` and its kin in any label.
    escapes: dict[str, str | int | None] = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
    return f'"{_visible(text).translate(str.maketrans(escapes))}"'


def _mermaid(text: str) -> str:
    coded = re.sub(
        r"[^\w \n.,/()\[\]@=-]|(?<![^\W_])_|_(?![^\W_])", lambda c: f"#{ord(c[0])};", _visible(text)
    )
    return '"' + (coded.replace("\n", "<br>") or " ") + '"'


def _all_nodes(diagram: Diagram) -> list[Box]:
    nodes = {node.name: node for node in diagram.nodes}
    for link in diagram.links:
        for name in (link.source, link.target):
            nodes.setdefault(name, Box(name))
    return list(nodes.values())


def to_dot(diagram: Diagram) -> str:
    lines = [
        f"digraph {_dot(diagram.title)} {{",
        "  rankdir=LR;",
        '  node [shape=box, style="rounded,filled", fillcolor="#f6f8fa", fontname="Helvetica", fontsize=11];',
        '  edge [color="#57606a", fontname="Helvetica", fontsize=10];',
    ]
    for node in _all_nodes(diagram):
        label = _dot("\n".join([node.name, *node.details]))
        fill = f", fillcolor={_dot(node.fill)}" if node.fill else ""
        lines.append(f"  {_dot(node.name)} [label={label}{fill}];")
    for link in diagram.links:
        style = ", style=dashed" if link.dashed else ', dir=none, penwidth=2, color="#0284c7"' * link.wire
        lines.append(f"  {_dot(link.source)} -> {_dot(link.target)} [label={_dot(link.label)}{style}];")
    return "\n".join([*lines, "}\n"])


def to_mermaid(diagram: Diagram) -> str:
    nodes = _all_nodes(diagram)
    # Numbers, since Mermaid reserves words such as `end`.
    ids = {node.name: f"n{index}" for index, node in enumerate(nodes)}
    lines = ["flowchart LR"]
    for node in nodes:
        label = _mermaid("\n".join([node.name, *node.details]))
        lines.append(f"  {ids[node.name]}({label})")
    for link in diagram.links:
        arrow = "===" if link.wire else "-.->" if link.dashed else "-->"
        arrow += f"|{_mermaid(link.label)}|" if link.label else ""
        lines.append(f"  {ids[link.source]} {arrow} {ids[link.target]}")
    for fill in dict.fromkeys(node.fill for node in nodes if node.fill):
        members = ",".join(ids[node.name] for node in nodes if node.fill == fill)
        lines += [f"  classDef c{fill[1:]} fill:{fill},color:#1f2328", f"  class {members} c{fill[1:]}"]
    return "\n".join([*lines, ""])


def to_sequence(links: Sequence[Arrow]) -> str:
    """A Mermaid sequence diagram, with the links from top to bottom."""
    names = dict.fromkeys(name for link in links for name in (link.source, link.target))
    ids = {name: f"n{index}" for index, name in enumerate(names)}
    lines = ["sequenceDiagram", *(f"  participant {ids[name]} as {_mermaid(name)[1:-1]}" for name in names)]
    for link in links:
        arrow = "-->>" if link.dashed else "->>"
        lines.append(f"  {ids[link.source]}{arrow}{ids[link.target]}: {_mermaid(link.label)[1:-1]}")
    return "\n".join([*lines, ""])


def fenced(mermaid: str) -> str:
    return f"```mermaid\n{mermaid}```\n"


def format_of(path: Path) -> str:
    """'mermaid', 'markdown' or 'html' by the file's suffix; else 'dot'."""
    suffix = path.suffix.lower()
    if suffix in _PICTURES:
        hint = f"write a .dot file, then run Graphviz on it: dot -T{suffix[1:]} -O FILE.dot"
        raise error(f"dnsb cannot draw a {suffix} file", hint=hint)
    return _SUFFIXES.get(suffix, "dot")


def render(diagram: Diagram, form: str) -> str:
    if form == "html":
        raise error("this graph has no HTML form", hint="name a .dot, .mmd or .md file")
    if form == "markdown":
        return fenced(to_mermaid(diagram))
    return to_mermaid(diagram) if form == "mermaid" else to_dot(diagram)


def save(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as failure:
        raise error(f"cannot write '{display(path.absolute())}': {failure.strerror}") from None


def write_diagram(diagram: Diagram, path: Path) -> None:
    """Writes the format that the file's suffix names."""
    save(path, render(SECRETS.hide(diagram), format_of(path)))
