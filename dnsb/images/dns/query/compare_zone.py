"""`compare --zone`: asks several servers all that any of them has in a zone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core.parallel import in_parallel
from dnsb.core.problems import error, suggest
from dnsb.core.words import some
from dnsb.images.dns.query.bulk import Channel, channel_to
from dnsb.images.dns.query.compare import Comparison, differing_parts
from dnsb.images.dns.query.packets import Gist, RawRecord, gist_of
from dnsb.images.dns.query.questions import Question
from dnsb.images.dns.query.reply import NO_REPLY, Reply, read_reply
from dnsb.images.dns.query.zone_questions import questions_for, read_zone_file
from dnsb.images.dns.zones import names

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


class Mismatch(NamedTuple):
    """A question on which the servers do not agree. Its replies are read in full only to be shown."""

    question: Question
    differs: Sequence[str]
    answered: bool
    replies: dict[str, bytes]

    def comparison(self) -> Comparison:
        kind = self.question[1]
        answers = {
            server: read_reply([wire], kind) if wire else Reply(NO_REPLY, kind)
            for server, wire in self.replies.items()
        }
        return Comparison(*self.question, answers, self.differs, self.answered)


class ZoneComparison(NamedTuple):
    questions: int
    mismatches: list[Mismatch]


def servers_of(running: RunningLab, zone: str) -> list[str]:
    """Those that have the zone, or a copy of it."""
    held = {
        name: _held(running, name)
        for name, spec in running.specs.items()
        if spec.service.starts and not spec.profiles
    }
    if servers := [name for name, zones in held.items() if zone in zones]:
        return servers
    hint = suggest(zone, sorted(set().union(*held.values()))) or "name the servers with --via"
    raise error(f"no server of this lab declares the zone '{names.plain(zone)}'", hint=hint)


def _held(running: RunningLab, server: str) -> set[str]:
    zones = (zone for zone in running.specs[server].zones if zone.kind in ("primary", "secondary"))
    return {zone.name for zone in zones}


def compare_zone(
    running: RunningLab, servers: Sequence[str], zone: str, ipv6: bool, timeout: float
) -> ZoneComparison:
    channels = [channel_to(running, server, ipv6) for server in servers]
    apexes = in_parallel(lambda channel: gist_of(*channel.ask([(zone, "SOA")], False, timeout)), channels)
    holders = [channel for channel, apex in zip(channels, apexes, strict=True) if apex.is_apex_of(zone)]
    # One that has other zones may have lost this one, and must not pass by asking for it elsewhere.
    resolvers = [server for server in servers if running.specs[server].caches and not _held(running, server)]
    lacking = [
        f"{channel.server} ({apex.rcode})"
        for channel, apex in zip(channels, apexes, strict=True)
        if channel not in holders and channel.server not in resolvers
    ]
    if lacking:
        raise error(f"the zone '{names.plain(zone)}' is not served by {some(lacking)}")
    sources = holders or [channel_to(running, server, ipv6) for server in servers_of(running, zone)]
    versions = in_parallel(lambda channel: _contents(running, channel, zone), sources)
    questions = questions_for(zone, versions)
    cuts = {name for name, kind in questions if kind == "NS" and name != zone}
    replies = in_parallel(lambda channel: channel.ask(questions, channel not in holders, timeout), channels)
    strict = len(holders) == len(channels)
    if not strict:
        asked = some([channel.server for channel in channels if channel not in holders])
        running.reporter.step(f"{asked} must resolve the zone, so TTLs and glue are not compared")
    mismatches = []
    for question, *wires in zip(questions, *replies, strict=True):
        gists = [gist_of(wire) for wire in dict.fromkeys(wires)]
        if all(gist == gists[0] for gist in gists) and not gists[0].is_failure:
            continue
        differs = differing_parts(_parts(gist, question, zone, cuts, strict) for gist in gists)
        answered = not all(gist.is_failure for gist in gists)
        if differs or not answered:
            mismatches.append(Mismatch(question, differs, answered, dict(zip(servers, wires, strict=True))))
    return ZoneComparison(len(questions), mismatches)


def _contents(running: RunningLab, channel: Channel, zone: str) -> set[Question]:
    """By a transfer. If that is refused, by the server's file, or for a copy by those of the primaries."""
    if pairs := channel.transfer(zone):
        return pairs
    own = [served for served in running.specs[channel.server].zones if served.name == zone]
    is_copy = any(served.kind == "secondary" for served in own)
    files = [
        (server, served)
        for server in (servers_of(running, zone) if is_copy else [channel.server])
        for served in running.specs[server].zones
        if served.name == zone and served.kind == "primary" and served.file
    ]
    if not files:
        message = f"cannot list '{names.plain(zone)}' on '{channel.server}', which refuses a transfer"
        raise error(message, hint="allow one from the server's own address")
    return set().union(*(read_zone_file(running, *file)[0] for file in files))


def _parts(gist: Gist, question: Question, zone: str, cuts: set[str], strict: bool) -> tuple[object, ...]:
    """In the order of `compare.PARTS`. Servers differ in whether they follow an alias into another zone."""
    records = [record for record in gist.answer if names.within(record.name, zone)] or list(gist.referral)
    leaves = question[1] != "CNAME" and any(
        record.kind == "CNAME" and not names.within(record.target or zone, zone) for record in records
    )
    code = "NOERROR" if leaves else gist.rcode
    data = frozenset((record.owner, record.type, record.data) for record in records)
    if not strict:
        return code, None, data, None, None
    ttls = frozenset((record.owner, record.type, record.ttl) for record in records), gist.negative_ttl
    return code, gist.authoritative, data, ttls, frozenset(g for g in gist.glue if _is_glue(g, cuts))


def _is_glue(record: RawRecord, cuts: set[str]) -> bool:
    """An address outside every delegation has a question of its own."""
    return not cuts.isdisjoint((record.name, *names.ancestors(record.name)))
