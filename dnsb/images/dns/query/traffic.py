"""Turns what `templates/dns/queries.pl` prints at each service into the events of a lab's queries.

A query is heard twice if both its ends have a tap. It counts once, and its reply is the one that arrives.
"""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field
from itertools import count

import dns.exception
import dns.message
import dns.opcode
import dns.rcode
import dns.rdatatype

from dnsb.core.events import Query, Reader, Response, Traffic
from dnsb.core.model import Lab, Service
from dnsb.images.dns.query.dig import perl_program
from dnsb.images.dns.query.reply import read_reply
from dnsb.images.dns.query.upstream import summary

LISTENING = "listening"
# Taps print in batches. Lines wait this long for the other taps', to be put in order.
_HOLD_SECONDS = 0.06
# For how long a query is known: as long as a tap awaits its reply.
_KEPT_SECONDS = 30
_MOST_RECORDS = 20


def tap_program(service: Service) -> list[str]:
    return perl_program(["taps", "queries"], service.rip or "127.0.0.1", 0)


@dataclass
class _Exchange:
    query: Query
    # When it was first heard, by this process's clock.
    heard: float
    # The services that have heard it: by "out" the one that sent it, by "in" the one that got it.
    ends: dict[str, str] = field(default_factory=dict)


class QueryLog:
    """Any thread may `hear`. One thread calls `report`, many times a second."""

    def __init__(self, lab: Lab, emit: Reader) -> None:
        self._emit = emit
        self._lock = threading.Lock()
        self._held: list[tuple[float, str, list[str]]] = []
        self._numbers = count(1)
        # By its bytes, which no hop changes; and by the tap and its number for it.
        self._by_message: dict[str, list[_Exchange]] = {}
        self._by_tap: dict[tuple[str, str], _Exchange] = {}
        self._counts: dict[str, tuple[int, int]] = {}
        self._was_busy, self._counted = False, 0.0
        self.follow(lab)

    def follow(self, lab: Lab) -> None:
        """Takes the names and addresses of a new build."""
        self._addresses = {service.name: service.addresses for service in lab.services.values()}
        self._names = lab.names_by_address()

    def hear(self, service: str, line: str) -> None:
        words = line.split()
        with self._lock:
            if words[:1] == ["count"]:
                self._counts[service] = int(words[1]), int(words[2])
            elif words[:1] in (["query"], ["reply"]):
                self._held.append((time.monotonic(), service, words))

    def forget(self, service: str) -> None:
        """Its tap has ended."""
        with self._lock:
            self._counts.pop(service, None)

    def report(self) -> None:
        now = time.monotonic()
        with self._lock:
            # All that happened before a line that is due goes with it.
            due = [float(words[2]) for came, _, words in self._held if came <= now - _HOLD_SECONDS]
            until = max(due, default=0)
            lines = [line for line in self._held if float(line[2][2]) <= until]
            self._held = [line for line in self._held if float(line[2][2]) > until]
            counts = dict(self._counts)
        for _, service, (kind, number, at, *rest) in sorted(lines, key=lambda line: float(line[2][2])):
            if kind == "query":
                self._by_tap[service, number] = self._query(service, float(at), *rest)
            elif exchange := self._by_tap.pop((service, number), None):
                self._reply(service, exchange, float(at), bytes.fromhex(rest[0]))
        if now >= self._counted + 1:
            self._counted = now
            self._count(counts)
            self._expire(now - _KEPT_SECONDS)

    def _query(self, service: str, at: float, way: str, transport: str, peer: str, text: str) -> _Exchange:
        is_local = peer.startswith("127.") or peer == "::1" or peer in self._addresses.get(service, ())
        other = service if is_local else self._names.get(peer, peer)
        alike = self._by_message.setdefault(transport + text, [])
        exchange = next((one for one in reversed(alike) if self._is_other_end(one, service, way, peer)), None)
        if exchange is None or is_local:
            source, target = (service, other) if way == "out" else (other, service)
            query = Query(next(self._numbers), at, source, target, *_question(bytes.fromhex(text)), transport)
            alike.append(exchange := _Exchange(query, time.monotonic(), {"out": service} if is_local else {}))
            self._emit(query)
        exchange.ends[way] = service
        return exchange

    def _is_other_end(self, exchange: _Exchange, service: str, way: str, peer: str) -> bool:
        """The server is compared, since NAT may have changed the sender."""
        if way in exchange.ends:
            return False
        target = exchange.query.target
        if way == "in":
            return target == service or target in self._addresses.get(service, ())
        return peer in self._addresses.get(target, ())

    def _reply(self, service: str, exchange: _Exchange, at: float, wire: bytes) -> None:
        query = exchange.query
        if exchange.ends.get("out", service) != service:
            return
        reply = read_reply([wire], query.record_type)
        # That of a large reply that leaves is only its first fragment.
        rcode, said = (dns.rcode.to_text(dns.rcode.from_flags(wire[3], 0)), "unreadable")
        if not reply.failure:
            rcode, said = reply.rcode, summary(reply)
        records = [*map(str, reply.answer or reply.authority), *(f"extended error {e}" for e in reply.errors)]
        if len(records) > _MOST_RECORDS:
            records[_MOST_RECORDS:] = [f"and {len(records) - _MOST_RECORDS} more"]
        server, took = exchange.ends.get("in", query.target), round(1000 * max(0, at - query.at), 1)
        self._emit(Response(query.number, server, rcode, said, records, took))

    def _count(self, counts: dict[str, tuple[int, int]]) -> None:
        rates = {service: received for service, (received, _) in counts.items() if received}
        sampled = [service for service, (_, skipped) in counts.items() if skipped]
        if rates or sampled or self._was_busy:
            self._emit(Traffic(rates, sampled))
        self._was_busy = bool(rates or sampled)

    def _expire(self, before: float) -> None:
        self._by_tap = {key: one for key, one in self._by_tap.items() if one.heard > before}
        kept = (
            (key, [one for one in alike if one.heard > before]) for key, alike in self._by_message.items()
        )
        self._by_message = {key: alike for key, alike in kept if alike}


def _question(wire: bytes) -> tuple[str, str]:
    """Its name and type. In place of a type, a message that is no query has what it is, such as NOTIFY."""
    try:
        message = dns.message.from_wire(wire, question_only=True)
        [asked] = message.sections[0]
    except (dns.exception.DNSException, ValueError):
        return "(malformed)", ""
    opcode = message.opcode()
    kind = dns.rdatatype.to_text(asked.rdtype) if opcode == dns.opcode.QUERY else dns.opcode.to_text(opcode)
    return asked.name.to_text(omit_final_dot=True), kind
