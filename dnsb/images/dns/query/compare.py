"""Puts the same questions to several servers, and finds where their replies differ."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.problems import error
from dnsb.images.dns.query import via
from dnsb.images.dns.query.dig import query_all
from dnsb.images.dns.query.questions import Question
from dnsb.images.dns.query.reply import NO_REPLY, Reply, ReplyRecord

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

PARTS = ("code", "flags", "records", "ttl", "glue")


def records_of(reply: Reply) -> Sequence[ReplyRecord]:
    """Those that count. What servers add to an answer or a denial is a matter of taste."""
    return reply.answer or reply.referral


def timed_records(reply: Reply) -> Sequence[ReplyRecord]:
    """Those whose TTL counts. A denial's is that of its SOA record."""
    return records_of(reply) or [record for record in reply.authority if record.type == "SOA"]


def glue_of(reply: Reply) -> list[ReplyRecord]:
    return [record for record in reply.additional if reply.referral and record.type in ("A", "AAAA")]


def _parts(reply: Reply, strict: bool) -> tuple[object, ...]:
    loose = reply.rcode, reply.flags, frozenset((record.name, record.data) for record in records_of(reply))
    if not strict:
        return *loose, None, None
    ttls = frozenset((record.name, record.type, record.ttl) for record in timed_records(reply))
    # Servers differ in whether they add the addresses that a resolver can find elsewhere.
    glue = (record for record in glue_of(reply) if record.name.is_subdomain(reply.referral[0].name))
    return *loose, ttls, frozenset(glue)


def _are_authoritative(replies: Iterable[Reply]) -> bool:
    """Only then is a TTL not counted down."""
    return all("aa" in reply.flags or (reply.referral and "ra" not in reply.flags) for reply in replies)


class Comparison(NamedTuple):
    name: str
    type: str
    answers: Mapping[str, Reply]
    # Those of `PARTS` that differ.
    differs: Sequence[str]
    # False if each server is silent or refuses, which is no agreement.
    answered: bool = True

    @property
    def same(self) -> bool:
        return self.answered and not self.differs

    def groups(self) -> list[list[str]]:
        """The services that agree with each other, the most of them first."""
        by_answer: dict[object, list[str]] = {}
        strict = _are_authoritative(self.answers.values())
        for service, reply in self.answers.items():
            glue = frozenset(glue_of(reply) if "glue" in self.differs else ())
            by_answer.setdefault((_parts(reply, strict), glue), []).append(service)
        return sorted(by_answer.values(), key=len, reverse=True)

    def as_data(self) -> dict[str, Any]:
        answers = {service: reply.as_data() for service, reply in self.answers.items()}
        return {
            "name": self.name,
            "type": self.type,
            "same": self.same,
            "differs": self.differs,
            "answers": answers,
        }


def compared(question: Question, answers: Mapping[str, Reply]) -> Comparison:
    strict = _are_authoritative(answers.values())
    differs = differing_parts(_parts(reply, strict) for reply in answers.values())
    answered = any(reply.rcode not in (NO_REPLY, "REFUSED") for reply in answers.values())
    return Comparison(*question, answers, differs, answered)


def differing_parts(rows: Iterable[Sequence[object]]) -> list[str]:
    """Each row has one server's `PARTS`. Of other records, the TTLs say nothing."""
    columns = zip(PARTS, zip(*rows, strict=True), strict=True)
    differs = [part for part, values in columns if len(set(values)) > 1]
    return [part for part in differs if part != "ttl" or "records" not in differs]


def resolvers(running: RunningLab, globs: Sequence[str]) -> list[str]:
    """The servers that `globs` name, or else every resolver."""
    if globs:
        return [service.name for service in via.servers(running.lab, globs)]
    caching = [
        name
        for name, spec in running.specs.items()
        if spec.caches and spec.service.starts and not spec.profiles
    ]
    if not caching:
        raise error("this lab has no resolver", hint="name the servers to compare with --via")
    return caching


def compare(
    running: RunningLab, servers: Sequence[str], questions: Sequence[Question], **switches: Any
) -> list[Comparison]:
    """`switches` are those of `query_all`."""
    if transfer := next((name for name, kind in questions if kind == "AXFR"), None):
        raise error(f"cannot compare a transfer of {transfer}", hint="'dnsb dig' shows one")
    # A resolver may drop a question that it is at work on already.
    distinct = list(dict.fromkeys(questions))
    replies = query_all(running, servers, distinct, **switches)
    by_server = {
        question: compared(question, dict(zip(servers, answers, strict=True)))
        for question, *answers in zip(distinct, *replies, strict=True)
    }
    return [by_server[question] for question in questions]
