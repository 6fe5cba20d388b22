"""`dnsb graph`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dnsb.cli.console import note, show_problems
from dnsb.cli.options import lab_arguments, lab_options
from dnsb.pipeline import compile_lab
from dnsb.report.graph import render_graph, write_graph


def graph_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", dest="file", metavar="FILE", type=Path, help="write a .dot, .mmd, .md or .html file, not stdout"
    )
    parser.add_argument(
        "--format", choices=("dot", "mermaid", "html"), help="(default: by the file's suffix, else dot)"
    )
    lab_arguments(parser)


def graph_command(args: Namespace) -> int:
    # The later stages change nothing that is drawn, and would make keys only to drop them.
    compiled = compile_lab(args.lab, lab_options(args), until="modify")
    show_problems(compiled.warnings)
    if args.file is None or str(args.file) == "-":
        print(render_graph(compiled, args.format or "dot"), end="")
    else:
        write_graph(compiled, args.file, args.format)
        note(f"wrote {args.file}")
    return 0
