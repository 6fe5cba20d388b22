"""Puts the same questions to several servers, and finds where their replies differ."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.problems import error
from dnsb.images.dns.query import via
from dnsb.images.dns.query.dig import query_all
from dnsb.images.dns.query.questions import Question
from dnsb.images.dns.query.reply import Reply, ReplyRecord

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_PARTS = ("code", "flags", "records")


def records_of(reply: Reply) -> Sequence[ReplyRecord]:
    """Those that count. What servers add to an answer or a denial is a matter of taste."""
    return reply.answer or reply.referral


def _parts(reply: Reply) -> tuple[object, ...]:
    return reply.rcode, reply.flags, frozenset((record.name, record.data) for record in records_of(reply))


class Comparison(NamedTuple):
    name: str
    type: str
    answers: Mapping[str, Reply]
    # Which of "code", "flags" and "records" differ.
    differs: Sequence[str]

    @property
    def same(self) -> bool:
        return not self.differs

    def groups(self) -> list[list[str]]:
        """The services that agree with each other, the most of them first."""
        by_answer: dict[object, list[str]] = {}
        for service, reply in self.answers.items():
            by_answer.setdefault(_parts(reply), []).append(service)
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
    columns = zip(*map(_parts, answers.values()), strict=True)
    differs = [part for part, values in zip(_PARTS, columns, strict=True) if len(set(values)) > 1]
    return Comparison(*question, answers, differs)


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
