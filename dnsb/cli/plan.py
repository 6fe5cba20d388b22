"""`dnsb plan`."""

from __future__ import annotations

import difflib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from dnsb.builder import plan_lab
from dnsb.cli.build import plan_json
from dnsb.console.arguments import json_argument, lab_arguments, lab_options
from dnsb.console.printing import print_json, show_problems
from dnsb.core.secrets import SECRETS, holds_private_key
from dnsb.core.words import plural
from dnsb.interfaces.command import Command, Session
from dnsb.output.plan import Plan
from dnsb.output.project import Output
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


def diff(plan: Plan, output: Output, project: Path) -> Iterator[str]:
    """The lines of a unified diff from the folder on disk to the output."""
    for path in sorted({*plan.write, *plan.delete, *plan.rescue}):
        if path.endswith("/"):
            continue
        file = output.files.get(path)
        old, new = _read(project / path), file.data if file else b""
        if holds_private_key(old + new):
            yield f"Private key {path} {'is removed' if file is None else 'changes' if old else 'is new'}"
        elif b"\0" in old + new:
            yield f"Binary file {path} differs"
        else:
            texts = SECRETS.hide_both(old.decode(errors="replace"), new.decode(errors="replace"))
            before, after = map(str.splitlines, texts)
            lines = list(difflib.unified_diff(before, after, f"a/{path}", f"b/{path}", lineterm=""))
            yield from [f"A hidden value in {path} changes"] if old != new and texts[0] == texts[1] else lines


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


PLAN = Command(plan_arguments, plan_command)
