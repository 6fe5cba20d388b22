"""Finds the queries that a resolver sent for an answer, in what `templates/dns/packets.pl` printed."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.opcode
import dns.rdatatype

from dnsb.core.model import Lab
from dnsb.images.dns.query.reply import NO_REPLY, Reply, Sent, read_reply

PACKET = "packet "
_TCP, _UDP = "6", "17"
_SYN = 2


class _Message(NamedTuple):
    ms: float
    leaves: bool
    peer: str
    transport: str
    # The resolver's, then the peer's.
    ports: tuple[int, int]
    wire: bytes

    @property
    def exchange(self) -> object:
        """What a query and its reply have in common."""
        return self.peer, self.transport, self.ports, self.wire[:2]


class _Stream:
    """One direction of a TCP connection, whose segments may come twice or out of order."""

    def __init__(self, position: int) -> None:
        self._position = position
        self._early: dict[int, bytes] = {}
        self._data = b""

    def add(self, position: int, data: bytes) -> Iterator[bytes]:
        """Yields the DNS messages that this segment completes."""
        self._early[position] = max(data, self._early.get(position, b""), key=len)
        while due := [start for start in self._early if (self._position - start) % 2**32 < 2**31]:
            new = self._early.pop(due[0])[(self._position - due[0]) % 2**32 :]
            self._data += new
            self._position += len(new)
        while len(self._data) >= (end := 2 + int.from_bytes(self._data[:2])):
            yield self._data[2:end]
            self._data = self._data[end:]


def _messages(packets: Iterable[Sequence[str]]) -> Iterator[_Message]:
    streams: dict[object, _Stream] = {}
    for ms, way, protocol, peer, text in packets:
        data, leaves = bytes.fromhex(text), way == "out"
        if protocol not in (_TCP, _UDP) or len(data) < 20:
            continue
        source, target, position, offset, flags = struct.unpack_from("!HHI4xBB", data)
        ports = (source, target) if leaves else (target, source)
        if protocol == _UDP:
            yield _Message(float(ms), leaves, peer, "udp", ports, data[8:])
            continue
        position += bool(flags & _SYN)
        stream = streams.setdefault((way, peer, ports), _Stream(position))
        for wire in stream.add(position, data[offset // 16 * 4 :]):
            yield _Message(float(ms), leaves, peer, "tcp", ports, wire)


def _question(wire: bytes) -> tuple[dns.name.Name, str] | None:
    """What a message asks, if it is a DNS query."""
    try:
        message = dns.message.from_wire(wire, question_only=True)
    except (dns.exception.DNSException, ValueError):
        return None
    if message.flags & dns.flags.QR or message.opcode() != dns.opcode.QUERY or len(message.question) != 1:
        return None
    return message.question[0].name.canonicalize(), dns.rdatatype.to_text(message.question[0].rdtype)


def summary(reply: Reply) -> str:
    if reply.rcode != "NOERROR":
        return reply.rcode if reply.rcode != NO_REPLY else "no reply"
    if "tc" in reply.flags:
        return "truncated"
    if reply.referral:
        return f"referral to {reply.referral[0].name.canonicalize().to_text(omit_final_dot=True)}"
    return "answer" if reply.data else "alias" if reply.answer else "no data"


def with_upstream(reply: Reply, asked: dns.name.Name, lines: Iterable[str], lab: Lab) -> Reply:
    packets = [line.split(" ")[1:] for line in lines if line.startswith(PACKET)]
    services = lab.names_by_address()
    # Each packet on a subnet shows once more, inside one between these.
    carriers = {service.carrier for service in lab.services.values() if service.subnets} - services.keys()
    packets = [packet for packet in packets if packet[3] not in carriers]
    sent: list[Sent] = []
    waiting: dict[object, int] = {}
    # The names that this answer is known to rest on, and those that other clients asked for meanwhile.
    ours, theirs = {asked, *_mentioned(reply)}, set()
    for message in _messages(packets):
        if (question := _question(message.wire)) and message.leaves:
            waiting[message.exchange] = len(sent)
            to = services.get(message.peer, message.peer)
            sent.append(Sent(to, message.peer, str(question[0]), question[1], message.transport, message.ms))
        elif question:
            theirs.add(question[0])
        elif not message.leaves and (number := waiting.pop(message.exchange, None)) is not None:
            query = sent[number]
            got = read_reply([message.wire], query.type)
            said = "malformed reply" if got.failure else summary(got)
            sent[number] = query._replace(
                rcode=got.rcode, took_ms=round(message.ms - query.sent_ms, 1), summary=said
            )
            if _leads_to(query.name, ours):
                ours.update(_mentioned(got))
    goals = {asked, *_mentioned(reply)}
    needed = (query for query in sent if (query.name, query.type) != (".", "NS") or asked == dns.name.root)
    if reply.rcode in ("NOERROR", "NXDOMAIN") and not any(_leads_to(query.name, goals) for query in needed):
        # It came from the cache, and what was sent is left over from earlier questions.
        return reply._replace(upstream=[])
    heard = {peer for _, way, _, peer, _ in packets if way != "seek"}
    if reply.rcode in ("NOERROR", "NXDOMAIN"):
        # A host keeps looking for a router that has failed, though it has another.
        heard.update(
            one for service in lab.services.values() if service.is_router for one in service.addresses
        )
    lost = (services.get(peer, peer) for _, _, _, peer, _ in packets if peer not in heard)
    return reply._replace(
        upstream=[
            query for query in sent if _leads_to(query.name, ours) or not _leads_to(query.name, theirs)
        ],
        unreachable=list(dict.fromkeys(lost)),
    )


def _mentioned(reply: Reply) -> Iterator[dns.name.Name]:
    for record in (*reply.answer, *reply.authority):
        if record.type in ("CNAME", "NS"):
            yield dns.name.from_text(record.data.to_text())


def _leads_to(name: str, goals: Iterable[dns.name.Name]) -> bool:
    """Resolvers ask for the names above their goal, BIND with `_` in front."""
    above = dns.name.from_text(name.removeprefix("_.") or ".")
    return any(goal.is_subdomain(above) for goal in goals)
