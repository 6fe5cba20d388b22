"""`dnsb config`, `plan` and `explain`: they look at the lab and write nothing."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace

from dnsb import yamlout
from dnsb.cli.build import plan_json
from dnsb.cli.console import plural, print_json, show_problems
from dnsb.cli.options import lab_arguments, lab_options
from dnsb.doc import to_plain
from dnsb.pipeline import STAGES, compile_lab
from dnsb.pipeline.build import plan_lab

_WIDEST_VALUE = 100


def _stage(text: str) -> str:
    by_number = {str(number): name for number, name in enumerate(STAGES, 1)}
    return by_number.get(text, text)


def config_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument(
        "--stage",
        type=_stage,
        choices=list(STAGES),
        default="modify",
        metavar="STAGE",
        help=f"stop after this stage, by name or number: {', '.join(STAGES)}",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of YAML")


def config_command(args: Namespace) -> int:
    compiled = compile_lab(args.lab, lab_options(args), until=args.stage)
    show_problems(compiled.warnings)
    if args.json:
        print_json(to_plain(compiled.doc))
    else:
        print(yamlout.dump(to_plain(compiled.doc)), end="")
    return 0


def plan_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("--diff", action="store_true", help="also show each file's differences")
    parser.add_argument("--json", action="store_true", help="print the plan as JSON")


def plan_command(args: Namespace) -> int:
    from dnsb.report.changes import diff, with_compose_keys

    built = plan_lab(args.lab, lab_options(args))
    show_problems(built.warnings)
    plan, lines = built.plan, []
    if built.compiled:
        plan = with_compose_keys(plan, built.compiled.output, built.project)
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


def explain_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument(
        "path", metavar="PATH", help="a value of the resolved lab, such as builds.web-1.address"
    )
    parser.add_argument("--json", action="store_true", help="print the value and its steps as JSON")


def explain_command(args: Namespace) -> int:
    from dnsb.report.explain import explain

    compiled = compile_lab(args.lab, lab_options(args), until="modify")
    show_problems(compiled.warnings)
    value, steps = explain(compiled, args.path)
    if args.json:
        listing = [
            {
                "by": step.by,
                "file": step.pos and step.pos.source.name,
                "line": step.pos and step.pos.line,
                "value": step.value,
            }
            for step in steps
        ]
        print_json({"path": args.path, "value": value, "steps": listing})
        return 0
    print(yamlout.dump({args.path: value}), end="")
    for number, step in enumerate(steps, 1):
        shown = json.dumps(step.value, ensure_ascii=False)
        shown = shown if len(shown) <= _WIDEST_VALUE else f"{shown[:_WIDEST_VALUE]}..."
        print(f"  {number}. {f'{step.pos}: ' if step.pos else ''}{step.by}: {shown}")
    return 0
