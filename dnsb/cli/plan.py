"""`dnsb plan`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from dnsb.builder import plan_lab
from dnsb.cli.build import plan_json
from dnsb.console.arguments import json_argument, lab_arguments, lab_options
from dnsb.console.printing import print_json, show_problems
from dnsb.core.words import plural
from dnsb.interfaces.command import Command, Session
from dnsb.report.changes import diff
from dnsb.targets.generate import with_reasons


def plan_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("--diff", action="store_true", help="also show each file's differences")
    json_argument(parser, "print the plan as JSON")


def plan_command(args: Namespace, session: Session) -> int:

    built = plan_lab(args.lab, lab_options(args))
    show_problems(built.warnings)
    plan, lines = built.plan, []
    if built.compiled:
        plan = with_reasons(plan, built.compiled.output, built.project)
        lines = list(diff(plan, built.compiled.output, built.project)) if args.diff else []
    files = [path for path in dict.fromkeys((*plan.write, *plan.delete, *plan.rescue)) if path[-1] != "/"]
    if args.json:
        print_json({**plan_json(plan), "files": files, **({"diff": "\n".join(lines)} if args.diff else {})})
        return 0
    for sign, names in (("+", plan.added), ("~", plan.changed), ("-", plan.removed)):
        for name in names:
            print(f"{sign} {name}: {'; '.join(plan.reasons[name])}")
    print(f"{built.name}: {plural(len(files), 'file') + ' would change' if files else 'up to date'}")
    for line in lines:
        print(line)
    return 0


PLAN = Command(plan_arguments, plan_command)
