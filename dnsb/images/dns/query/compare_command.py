"""`dnsb compare`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from dnsb.console.arguments import lab_arguments
from dnsb.console.printing import print_json, print_table, show_problems
from dnsb.core.inputs import decode
from dnsb.core.problems import LabError, Source, error
from dnsb.core.words import plural, some
from dnsb.images.dns.query import questions
from dnsb.images.dns.query.compare import Comparison, compare, glue_of, records_of, resolvers, timed_records
from dnsb.images.dns.query.compare_zone import Mismatch, compare_zone, servers_of
from dnsb.images.dns.query.reply import Reply
from dnsb.images.dns.zones.names import plain
from dnsb.interfaces.command import Command, Session
from dnsb.runtime.running import RunningLab

_MOST_OF_A_KIND = 50


def compare_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("name", metavar="NAME", nargs="?", help="a name, or an address to look up in reverse")
    parser.add_argument("type", metavar="TYPE", nargs="?", help="a record type (default: A)")
    parser.add_argument("--queries", metavar="FILE", help="a file with NAME [TYPE] on each line; - is stdin")
    parser.add_argument("--zone", metavar="ZONE", help="ask all that any of the servers has in this zone")
    parser.add_argument(
        "--via",
        metavar="GLOB",
        action="append",
        default=[],
        help="the servers to ask (default: every resolver, or the zone's servers)",
    )
    parser.add_argument(
        "--exit-code", action="store_true", help="exit with 1 for a difference, 2 for a failure"
    )
    questions.asking_arguments(parser)
    parser.set_defaults(usage_error=parser.error)


def compare_command(args: Namespace, session: Session) -> int:
    if sum(given is not None for given in (args.name, args.queries, args.zone)) != 1:
        args.usage_error("give either a NAME, --queries or --zone")
    if args.zone is not None and (args.dnssec or args.cd):
        args.usage_error("--zone compares no signatures, so it takes neither --dnssec nor --cd")
    try:
        results = _compare(args, session) if args.zone is None else _compare_zone(args, session)
        if args.json:
            print_json([comparison.as_data() for comparison in results.shown])
        else:
            _print(results)
        if results.unanswered:
            asked = some([f"{plain(name)} {kind}" for name, kind in results.unanswered])
            raise error(
                f"no server answered {asked}", hint="servers that are all silent, or all refuse, do not agree"
            )
    except LabError as failure:
        if not args.exit_code:
            raise
        show_problems(failure.problems)
        return 2
    return int(args.exit_code and bool(results.differing))


class _Results(NamedTuple):
    servers: int
    questions: int
    shown: Sequence[Comparison]
    # For each question with a difference, the parts that differ.
    differing: Sequence[Sequence[str]]
    unanswered: Sequence[questions.Question]


def _compare(args: Namespace, session: Session) -> _Results:
    asked = (
        [questions.question(args.name, args.type)]
        if args.queries is None
        else questions.listed_in(_read(args.queries))
    )
    servers = resolvers(session.open(), _globs(args))
    every = compare(_started(session, servers), servers, asked, **questions.switches(args))
    return _Results(
        len(servers),
        len(every),
        every
        if args.json or len(every) == 1
        else [comparison for comparison in every if not comparison.same],
        [comparison.differs for comparison in every if comparison.differs],
        [(comparison.name, comparison.type) for comparison in every if not comparison.answered],
    )


def _compare_zone(args: Namespace, session: Session) -> _Results:
    zone, _ = questions.question(args.zone, "SOA")
    built = session.open()
    servers = resolvers(built, _globs(args)) if args.via else servers_of(built, zone)
    if len(servers) < 2:
        raise error(f"there is no server to compare '{servers[0]}' with", hint="name two, each with --via")
    count, mismatches = compare_zone(_started(session, servers), servers, zone, args.ipv6, args.timeout or 10)
    return _Results(
        len(servers),
        count,
        [mismatch.comparison() for mismatch in (mismatches if args.json else _samples(mismatches))],
        [mismatch.differs for mismatch in mismatches if mismatch.differs],
        [mismatch.question for mismatch in mismatches if not mismatch.answered],
    )


def _started(session: Session, servers: Sequence[str]) -> RunningLab:
    """It restarts nothing, and a verdict on files that have changed since would be false."""
    running = session.start(restart=False)
    stale = [
        name
        for name, container in running.instances().items()
        if (spec := running.specs.get(name)) and (name in servers or spec.cached)
        if container.config_hash != spec.config_hash
    ]
    if stale:
        raise error(f"an edit has not reached {some(stale)}", hint="'dnsb up' applies it, by a restart")
    return running


def _globs(args: Namespace) -> list[str]:
    return [glob for written in args.via for glob in written.split(",")]


def _samples(mismatches: Sequence[Mismatch]) -> Iterator[Mismatch]:
    """Thousands of TTLs must not bury one wrong address."""
    seen: Counter[tuple[str, ...]] = Counter()
    for mismatch in mismatches:
        seen[kind := tuple(mismatch.differs)] += 1
        if seen[kind] <= _MOST_OF_A_KIND:
            yield mismatch


def _read(name: str) -> Source:
    if name == "-":
        return Source("stdin", decode(sys.stdin.buffer.read(), "stdin"))
    try:
        return Source(name, decode(Path(name).read_bytes(), name))
    except OSError as failure:
        raise error(f"cannot read '{name}': {failure.strerror}") from None


def _print(results: _Results) -> None:
    if results.shown:
        heading = ("QUESTION", "DIFFERS", "SERVICES", "CODE", "FLAGS", "RECORDS")
        print_table([heading, *(row for comparison in results.shown for row in _rows(comparison))])
    servers, total = plural(results.servers, "server"), plural(results.questions, "question")
    if left_out := len(results.differing) - sum(bool(comparison.differs) for comparison in results.shown):
        counts = Counter(part for parts in results.differing for part in parts)
        in_all = ", ".join(f"{part} on {count:,}" for part, count in counts.items())
        print(f"and {left_out:,} more, which --json lists; in all: {in_all}")
    if results.differing:
        print(f"{servers} differ on {len(results.differing):,} of {total}")
    elif not results.unanswered:
        print(f"no difference: {servers}, {total}")


def _rows(comparison: Comparison) -> Iterator[Sequence[str]]:
    first = [f"{plain(comparison.name)} {comparison.type}", ", ".join(comparison.differs) or "-"]
    for services in comparison.groups():
        reply = comparison.answers[services[0]]
        cells = (*first, ", ".join(services), reply.rcode, " ".join(sorted(reply.flags)) or "-")
        yield from zip_longest(*([cell] for cell in cells), _records(comparison, reply), fillvalue="")
        first = ["", ""]


def _records(comparison: Comparison, reply: Reply) -> list[str]:
    """An owner is shown only if it is not the name that was asked for."""
    timed = not {"ttl", "glue"}.isdisjoint(comparison.differs)
    texts = (
        f"{record.name.canonicalize()} {f'{record.ttl} ' * timed}{record.type} {record.data}"
        for record in ([*timed_records(reply), *glue_of(reply)] if timed else records_of(reply))
    )
    remarks = [reply.failure] if reply.failure else reply.errors
    return (
        sorted({text.removeprefix(f"{comparison.name} ") for text in texts})
        or [f"({text})" for text in remarks]
        or ["-"]
    )


COMPARE = Command(compare_arguments, compare_command)
