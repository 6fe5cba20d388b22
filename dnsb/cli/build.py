"""`dnsb build`."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dnsb import targets
from dnsb.builder import BuildResult, build_lab, plan_lab
from dnsb.console.arguments import json_argument, lab_arguments, lab_options
from dnsb.console.printing import print_json, show_problems
from dnsb.core.inputs import display
from dnsb.core.words import plural
from dnsb.interfaces.command import Command, Session
from dnsb.output.plan import Plan

_MOST_NAMES = 8


def build_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument(
        "-g", "--graph", metavar="FILE", type=Path, help="also draw the lab: .dot, .mmd or .html"
    )
    parser.add_argument("--vfs", action="store_true", help="do all but write the output")
    json_argument(parser, "print what changed as JSON")


def build_command(args: Namespace, session: Session) -> int:
    options = lab_options(args)
    if args.graph:
        options = options._replace(force=True)
    built = plan_lab(args.lab, options) if args.vfs else build_lab(args.lab, options)
    show_problems(built.warnings)
    if args.graph and built.compiled:
        from dnsb.report import graph

        graph.write_graph(built.compiled.resolved, args.graph)
    if args.json:
        print_json({"output": str(built.project), **plan_json(built.plan)})
        return 0
    print(summary(built))
    if args.vfs:
        print("nothing was written (--vfs)")
    else:
        print(f"output: {display(built.project)}")
        # The flags of this build would have to be repeated for `up`, so it is offered only without them.
        plain = not (args.output_dir or args.workdir or args.trust_scripts)
        up = f"dnsb up {shlex.quote(str(args.lab))}"
        if targets.has_machines(built.project):
            print(f"next:   {up}{'' if plain else ', with the same flags'}")
        else:
            by_hand = f"cd {shlex.quote(display(built.project))} && {targets.START_COMMAND}"
            print(f"next:   {up}, or {by_hand}" if plain else f"next:   {by_hand}")
    return 0


def plan_json(plan: Plan) -> dict[str, object]:
    return {"added": plan.added, "changed": plan.changed, "removed": plan.removed, "reasons": plan.reasons}


def summary(built: BuildResult) -> str:
    """One line on what a build changed."""
    plan = built.plan
    parts = [
        f"{verb} {', '.join(names) if len(names) <= _MOST_NAMES else plural(len(names), 'service')}"
        for verb, names in (("added", plan.added), ("changed", plan.changed), ("removed", plan.removed))
        if names
    ]
    if not parts and (files := len(plan.write) + len(plan.delete)):
        parts = [f"updated {plural(files, 'file')}"]
    return f"{built.name}: {'; '.join(parts) or 'up to date'}"


BUILD = Command(build_arguments, build_command)
