"""`dnsb converge`: runs the lab's agents."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from textwrap import indent

from dnsb.cli.events import show, workflow_for
from dnsb.console.arguments import json_argument, lab_arguments
from dnsb.console.printing import note, print_json
from dnsb.interfaces.command import Command, Session
from dnsb.workflow import Converged, Event


def converge_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("nodes", nargs="*", metavar="NODE", help="names or globs (default: every agent)")
    parser.add_argument("--dry-run", action="store_true", help="report what would change, and change nothing")
    json_argument(parser, "print the results as JSON")


def converge_command(args: Namespace, session: Session) -> int:
    def tell(event: Event) -> None:
        if not isinstance(event, Converged):
            show(event)
        elif not args.json:
            print(_report(event, args.dry_run), flush=True)
        elif not event.run.ok:
            note(_report(event, args.dry_run))

    runs = workflow_for(args, tell).converge(args.nodes, dry_run=args.dry_run)
    if args.json:
        print_json(
            {name: {"ok": run.ok, "changed": run.changed, "failed": run.failed} for name, run in runs.items()}
        )
    return 0 if all(run.ok for run in runs.values()) else 1


def _report(event: Converged, dry_run: bool) -> str:
    run, name = event.run, event.service.ljust(max(map(len, event.among)))
    counts = f"{run.changed} {'would change' if dry_run else 'changed'}, {run.failed} failed"
    return f"{name}  {'ok    ' if run.ok else 'FAILED'}  {counts}\n{indent(run.detail, '    ')}".rstrip()


CONVERGE = Command(converge_arguments, converge_command)
