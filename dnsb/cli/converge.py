"""`dnsb converge`: runs the lab's agents."""

from __future__ import annotations

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from textwrap import indent
from typing import Any

from dnsb.cli.stream import CommandTerminal, events_argument, run_workflow, strict_argument
from dnsb.console.arguments import json_argument, lab_arguments
from dnsb.console.printing import print_json
from dnsb.core.events import AgentRun, AgentsStarted, Event, Finished
from dnsb.core.inputs import Inputs
from dnsb.core.paths import absolute
from dnsb.core.problems import error
from dnsb.core.words import plural
from dnsb.interfaces.agent import ManifestCode, Request
from dnsb.interfaces.command import Command, Session
from dnsb.workflow import Workflow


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
    parser.add_argument(
        "--tags", action="append", default=[], metavar="A,B", help="Puppet: apply only what has these tags"
    )
    parser.add_argument("--manifest", type=Path, metavar="FILE", help="Puppet: apply this, not the catalog")
    parser.add_argument("--verbose", action="store_true", help="show the agent's own debug output")
    strict_argument(parser)
    events_argument(parser)
    json_argument(parser, "print the results as JSON")


def _pillar(text: str) -> dict[str, Any]:
    import yaml

    try:
        # Through JSON, as it goes to Salt: a date becomes text.
        data = json.loads(json.dumps(yaml.safe_load(text), default=str))
    except (yaml.YAMLError, TypeError, ValueError) as failure:
        raise ArgumentTypeError(f"this is not YAML: {getattr(failure, 'problem', failure)}") from None
    if not isinstance(data, dict):
        raise ArgumentTypeError("write a mapping in YAML or JSON, such as '{port: 81}'")
    return data


class _ConvergeTerminal(CommandTerminal):
    def __init__(self, args: Namespace) -> None:
        super().__init__(args)
        self._agents = AgentsStarted([], False)
        self._runs: dict[str, dict[str, object]] = {}
        # By the text of a failure, the first node that had it.
        self._first_with: dict[str, str] = {}

    def show(self, event: Event) -> None:
        if isinstance(event, AgentsStarted):
            self._agents = event
        elif isinstance(event, AgentRun):
            self._runs[event.node] = {"ok": event.ok, "changed": event.changed, "failed": event.failed}
            if event.log:
                self.note(indent(event.log.rstrip(), f"{event.node} | ", lambda _: True))
            if not self.json:
                self.print(self._report(event))
            elif not event.ok:
                self.note(self._report(event))
        elif isinstance(event, Finished) and self.json and 0 < len(self._runs) == len(self._agents.nodes):
            print_json(self._runs)
        else:
            super().show(event)

    def _report(self, run: AgentRun) -> str:
        detail = run.detail
        if not run.ok and detail and (first := self._first_with.setdefault(detail, run.node)) != run.node:
            detail = f"the same as on {first}"
        detail = "\n".join(filter(None, [detail, *(f"skipped: {line}" for line in run.skipped)]))
        name = run.node.ljust(max(map(len, self._agents.nodes)))
        counts = f"{run.changed} {'would change' if self._agents.dry_run else 'changed'}, {run.failed} failed"
        counts += f", {plural(run.reboots, 'reboot')}" if run.reboots else ""
        return f"{name}  {'ok    ' if run.ok else 'FAILED'}  {counts}\n{indent(detail, '    ')}".rstrip()


def _names(flag: str, given: list[str]) -> list[str]:
    names = [name.strip() for names in given for name in names.split(",")]
    if not all(names):
        raise error(f"{flag} has an empty name", hint="write names such as nginx,users.sudo")
    return names


def converge_command(args: Namespace, session: Session) -> int:
    def converge(workflow: Workflow) -> bool:
        manifest = Inputs(Path.cwd()).source(absolute(args.manifest)) if args.manifest else None
        request = Request(
            _names("--sls", args.sls),
            args.pillar,
            _names("--tags", args.tags),
            ManifestCode(manifest.text, manifest.name) if manifest else None,
            args.verbose,
        )
        runs = workflow.converge(args.nodes, dry_run=args.dry_run, request=request)
        return all(run.ok for run in runs.values())

    return run_workflow(args, converge, _ConvergeTerminal(args))


CONVERGE = Command(converge_arguments, converge_command)
