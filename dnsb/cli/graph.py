"""`dnsb graph`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dnsb.console.arguments import lab_arguments, lab_options
from dnsb.console.printing import note, show_problems
from dnsb.interfaces.command import Command, Session
from dnsb.pipeline import resolve_lab
from dnsb.report.graph import render_graph, write_graph


def graph_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", dest="file", metavar="FILE", type=Path, help="write a .dot, .mmd, .md or .html file, not stdout"
    )
    parser.add_argument(
        "--format", choices=("dot", "mermaid", "html"), help="(default: by the file's suffix, else dot)"
    )
    lab_arguments(parser, short_output=False)


def graph_command(args: Namespace, session: Session) -> int:
    resolved = resolve_lab(args.lab, lab_options(args))
    show_problems(resolved.warnings)
    if args.file is None or str(args.file) == "-":
        print(render_graph(resolved, args.format or "dot"), end="")
    else:
        write_graph(resolved, args.file, args.format)
        note(f"wrote {args.file}")
    return 0


GRAPH = Command(graph_arguments, graph_command)
