"""`dnsb validate`, `config` and `explain`: they look at the lab and write nothing."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace

from dnsb.console.arguments import json_argument, lab_arguments, lab_options
from dnsb.console.printing import print_json, show_problems
from dnsb.core import yaml_writer
from dnsb.core.problems import LabError, Problem
from dnsb.core.secrets import SECRETS
from dnsb.core.values import to_plain
from dnsb.core.words import plural
from dnsb.interfaces.command import Command, Session
from dnsb.pipeline import STAGES, compile_lab, lab_after, resolve_lab
from dnsb.report.explain import change_lines, changes_as_data, explain

_WIDEST_VALUE = 100


def validate_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    json_argument(parser, "print the problems as JSON")


def validate_command(args: Namespace, session: Session) -> int:
    try:
        compiled = compile_lab(args.lab, lab_options(args))
    except LabError as failure:
        if not args.json:
            raise
        print_json({"ok": False, "problems": [_problem_json(problem) for problem in failure.problems]})
        return 1
    if args.json:
        print_json({"ok": True, "problems": [_problem_json(problem) for problem in compiled.warnings]})
    else:
        show_problems(compiled.warnings)
        print(f"{compiled.lab.name}: valid, {plural(len(compiled.lab.services), 'service')}")
    return 0


def _problem_json(problem: Problem) -> dict[str, object]:
    pos = problem.pos
    place = {"file": pos and pos.source.name, "line": pos and pos.line, "column": pos and pos.column}
    return {"severity": problem.severity, "message": problem.message, **place, "hint": problem.hint}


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
    json_argument(parser, "print JSON instead of YAML")


def config_command(args: Namespace, session: Session) -> int:
    doc, job = lab_after(args.stage, args.lab, lab_options(args))
    show_problems(job.problems)
    if args.json:
        print_json(to_plain(doc))
    else:
        print(yaml_writer.dump(SECRETS.hide(to_plain(doc))), end="")
    return 0


def explain_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument(
        "path",
        metavar="PATH",
        nargs="?",
        help="a value of the lab, such as builds.web-1.address (default: what dnsb changes in DNS configs)",
    )
    json_argument(parser, "print the value and its steps as JSON")


def _explain_changes(args: Namespace) -> int:
    compiled = compile_lab(args.lab, lab_options(args))
    show_problems(compiled.warnings)
    changes = {name: spec.changes for name, spec in compiled.containers.items() if spec.changes}
    if args.json:
        print_json({"changes": changes_as_data(changes)})
    else:
        print(SECRETS.hide("\n".join(change_lines(changes))))
    return 0


def explain_command(args: Namespace, session: Session) -> int:
    if args.path is None:
        return _explain_changes(args)
    resolved = resolve_lab(args.lab, lab_options(args))
    show_problems(resolved.warnings)
    value, steps = explain(resolved, args.path)
    # A value that lost to another is in the resolved lab no more.
    for given in (value, *(step.value for step in steps)):
        SECRETS.add_named({args.path.rpartition(".")[2]: given})
    value, steps = SECRETS.hide(value), [step._replace(value=SECRETS.hide(step.value)) for step in steps]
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
    print(yaml_writer.dump({args.path: value}), end="")
    for number, step in enumerate(steps, 1):
        shown = json.dumps(step.value, ensure_ascii=False)
        shown = shown if len(shown) <= _WIDEST_VALUE else f"{shown[:_WIDEST_VALUE]}..."
        print(f"  {number}. {f'{step.pos}: ' if step.pos else ''}{step.by}: {shown}")
    return 0


VALIDATE = Command(validate_arguments, validate_command)
CONFIG = Command(config_arguments, config_command)
EXPLAIN = Command(explain_arguments, explain_command)
