"""`dnsb converge`: runs the lab's agents."""

from __future__ import annotations

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from textwrap import indent
from typing import Any

from dnsb.cli.events import show, workflow_for
from dnsb.console.arguments import json_argument, lab_arguments
from dnsb.console.printing import note, print_json
from dnsb.core import slow
from dnsb.core.problems import error
from dnsb.interfaces.agent import Request
from dnsb.interfaces.command import Command, Session
from dnsb.workflow import Converged, Event


def converge_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("nodes", nargs="*", metavar="NODE", help="names or globs (default: every agent)")
    parser.add_argument("--dry-run", action="store_true", help="report what would change, and change nothing")
    parser.add_argument(
        "--sls", action="append", default=[], metavar="A,B", help="Salt: apply these, not the top file"
    )
    parser.add_argument(
        "--pillar", type=_pillar, default={}, metavar="YAML", help="Salt: more pillar, such as '{port: 81}'"
    )
    json_argument(parser, "print the results as JSON")


def _pillar(text: str) -> dict[str, Any]:
    try:
        # Through JSON, as it goes to Salt: a date becomes text.
        data = json.loads(json.dumps(slow.yaml.safe_load(text), default=str))
    except (slow.yaml.YAMLError, TypeError, ValueError) as failure:
        raise ArgumentTypeError(f"this is not YAML: {getattr(failure, 'problem', failure)}") from None
    if not isinstance(data, dict):
        raise ArgumentTypeError("write a mapping in YAML or JSON, such as '{port: 81}'")
    return data


def converge_command(args: Namespace, session: Session) -> int:
    # By the text of a failure, the first node that had it.
    said: dict[str, str] = {}

    def tell(event: Event) -> None:
        if not isinstance(event, Converged):
            show(event)
            return
        run = event.run
        if not run.ok and run.detail and said.setdefault(run.detail, event.service) != event.service:
            event = event._replace(run=run._replace(detail=f"the same as on {said[run.detail]}"))
        if not args.json:
            print(_report(event, args.dry_run), flush=True)
        elif not run.ok:
            note(_report(event, args.dry_run))

    states = [name.strip() for names in args.sls for name in names.split(",")]
    if not all(states):
        raise error("--sls has an empty name", hint="write names such as nginx,users.sudo")
    request = Request(states, args.pillar)
    runs = workflow_for(args, tell).converge(args.nodes, dry_run=args.dry_run, request=request)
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
