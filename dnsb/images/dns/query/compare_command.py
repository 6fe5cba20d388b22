"""`dnsb compare`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from dnsb.console.arguments import lab_arguments
from dnsb.console.printing import print_json, print_table, show_problems
from dnsb.core.inputs import decode
from dnsb.core.problems import LabError, Source, error
from dnsb.core.words import plural
from dnsb.images.dns.query import questions
from dnsb.images.dns.query.compare import Comparison, compare, records_of, resolvers
from dnsb.images.dns.query.reply import Reply
from dnsb.images.dns.zones.names import plain
from dnsb.interfaces.command import Command, Session


def compare_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("name", metavar="NAME", nargs="?", help="a name, or an address to look up in reverse")
    parser.add_argument("type", metavar="TYPE", nargs="?", help="a record type (default: A)")
    parser.add_argument("--queries", metavar="FILE", help="a file with NAME [TYPE] on each line; - is stdin")
    parser.add_argument(
        "--via",
        metavar="GLOB",
        action="append",
        default=[],
        help="the servers to ask (default: every resolver)",
    )
    parser.add_argument(
        "--exit-code", action="store_true", help="exit with 1 for a difference, 2 for a failure"
    )
    questions.asking_arguments(parser)
    parser.set_defaults(usage_error=parser.error)


def compare_command(args: Namespace, session: Session) -> int:
    if (args.name is None) == (args.queries is None):
        args.usage_error("give either a NAME or --queries")
    try:
        comparisons = _compare(args, session)
    except LabError as failure:
        if not args.exit_code:
            raise
        show_problems(failure.problems)
        return 2
    differing = [comparison for comparison in comparisons if not comparison.same]
    if args.json:
        print_json([comparison.as_data() for comparison in comparisons])
    else:
        _print(comparisons, differing)
    return int(args.exit_code and bool(differing))


def _compare(args: Namespace, session: Session) -> list[Comparison]:
    asked = (
        [questions.question(args.name, args.type)]
        if args.queries is None
        else questions.listed_in(_read(args.queries))
    )
    servers = resolvers(session.open(), [glob for written in args.via for glob in written.split(",")])
    return compare(session.start(), servers, asked, **questions.switches(args))


def _read(name: str) -> Source:
    if name == "-":
        return Source("stdin", decode(sys.stdin.buffer.read(), "stdin"))
    try:
        return Source(name, decode(Path(name).read_bytes(), name))
    except OSError as failure:
        raise error(f"cannot read '{name}': {failure.strerror}") from None


def _print(comparisons: Sequence[Comparison], differing: Sequence[Comparison]) -> None:
    """Of a list, only the questions with a difference get rows."""
    if shown := comparisons if len(comparisons) == 1 else differing:
        heading = ("QUESTION", "DIFFERS", "SERVICES", "CODE", "FLAGS", "RECORDS")
        print_table([heading, *(row for comparison in shown for row in _rows(comparison))])
    servers, total = plural(len(comparisons[0].answers), "server"), plural(len(comparisons), "question")
    print(
        f"{servers} differ on {len(differing):,} of {total}"
        if differing
        else f"no difference: {servers}, {total}"
    )


def _rows(comparison: Comparison) -> Iterator[Sequence[str]]:
    first = [f"{plain(comparison.name)} {comparison.type}", ", ".join(comparison.differs) or "-"]
    for services in comparison.groups():
        reply = comparison.answers[services[0]]
        cells = (*first, ", ".join(services), reply.rcode, " ".join(sorted(reply.flags)) or "-")
        yield from zip_longest(*([cell] for cell in cells), _records(comparison, reply), fillvalue="")
        first = ["", ""]


def _records(comparison: Comparison, reply: Reply) -> list[str]:
    """An owner is shown only if it is not the name that was asked for."""
    texts = (f"{record.name.canonicalize()} {record.type} {record.data}" for record in records_of(reply))
    remarks = [reply.failure] if reply.failure else reply.errors
    return (
        sorted({text.removeprefix(f"{comparison.name} ") for text in texts})
        or [f"({text})" for text in remarks]
        or ["-"]
    )


COMPARE = Command(compare_arguments, compare_command)
