"""`dnsb diff`: what the working tree changes on each node."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from dnsb.builder import collector_paused
from dnsb.cli.stream import end_like_ctrl_c
from dnsb.cli.terminal import Terminal
from dnsb.console.arguments import lab_arguments, lab_options
from dnsb.console.printing import note, painter
from dnsb.diff import render
from dnsb.diff.compare import DiffOptions, compare
from dnsb.interfaces.command import Command, Session
from dnsb.runtime.progress import Reporter

# As diff(1) has them.
_DIFFERS, _BROKEN = 1, 2


def diff_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("nodes", nargs="*", metavar="NODE", help="names or globs (default: every node)")
    parser.add_argument("--against", metavar="REF", required=True, help="a git branch, tag or commit")
    parser.add_argument(
        "--no-merge-base",
        action="store_true",
        help="compare with REF itself, not with where this branch left it",
    )
    parser.add_argument(
        "--ignore",
        metavar="NAME",
        action="append",
        default=[],
        help="leave out a resource; * matches any text",
    )
    parser.add_argument("--exit-code", action="store_true", help="exit with 1 if there is a difference")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print {node: {added, removed, changed}}")
    formats.add_argument("--markdown", action="store_true", help="print a comment for a pull request")


@collector_paused()
def diff_command(args: Namespace, session: Session) -> int:
    end_like_ctrl_c()
    asked = DiffOptions(args.against, args.nodes, args.ignore, merge_base=not args.no_merge_base)
    comparison = compare(args.lab, lab_options(args), asked, Reporter(Terminal()))
    if args.json:
        print(render.as_json(comparison), flush=True)
    elif args.markdown:
        print(render.as_markdown(comparison), flush=True)
    else:
        print(render.as_text(comparison, painter(sys.stdout)), flush=True)
    for line in render.remarks(comparison):
        note(line)
    if comparison.failures:
        return _BROKEN
    return _DIFFERS if args.exit_code and render.differing(comparison) else 0


DIFF = Command(diff_arguments, diff_command, broken=_BROKEN)
