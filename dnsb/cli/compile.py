"""`dnsb compile`: each listed node on each platform."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from dnsb.console.arguments import json_argument, lab_arguments
from dnsb.console.printing import print_json
from dnsb.core.events import as_data
from dnsb.images.agents.compiling import compile_listed, result_of
from dnsb.images.agents.listed import select_listed
from dnsb.interfaces.command import Command, Session


def compile_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("nodes", nargs="*", metavar="NODE", help="names or globs (default: all)")
    json_argument(parser)


def compile_command(args: Namespace, session: Session) -> int:
    running = session.open()
    nodes = select_listed(running.lab, args.nodes)
    with running.copies() as revision:
        catalogs = compile_listed(revision, nodes, in_full=False)
    results = [result_of(node, catalogs[node.label]) for node in nodes]
    print_json(as_data(results))
    return 0 if all(result.ok for result in results) else 1


COMPILE = Command(compile_arguments, compile_command)
