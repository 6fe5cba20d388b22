"""Makes and reads DNS messages by the hundred thousand, for which dnspython is twenty times too slow.

It reads only as much as it takes to tell whether two replies say the same. dnspython shows the data.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import dns.exception
import dns.rcode
import dns.rdata
import dns.rdatatype
from dns.rdatatype import AAAA, CNAME, MX, NS, SOA, SRV, A

from dnsb.images.dns.query.questions import Question
from dnsb.images.dns.query.reply import NO_REPLY
from dnsb.images.dns.zones import names

_HEADER, _FIXED = struct.Struct("!6H"), struct.Struct("!HHIH")
_AA, _RD, _AD = 0x400, 0x100, 0x20
_POINTER = 0xC0
_EDNS = b"\0" + _FIXED.pack(dns.rdatatype.OPT, 1232, 0, 0)
_UNUSUAL = re.compile(rb"[^a-z0-9_*/-]")
# Where data has names that may be compressed (RFC 3597, 4): the bytes before them, and how many there are.
_NAMES_IN: dict[int, tuple[int, int]] = {
    dns.rdatatype.from_text(kind): layout
    for kinds, layout in {
        "NS MD MF CNAME MB MG MR PTR DNAME": (0, 1),
        "SOA MINFO RP": (0, 2),
        "MX AFSDB RT KX": (2, 1),
        "PX": (2, 2),
        "SRV": (6, 1),
    }.items()
    for kind in kinds.split()
}


class RawRecord(NamedTuple):
    """Names are in their wire form, in lower case and not compressed."""

    owner: bytes
    type: int
    ttl: int
    data: bytes

    @property
    def name(self) -> str:
        return _text(self.owner)

    @property
    def kind(self) -> str:
        return _type_text(self.type)

    @property
    def target(self) -> str | None:
        """The name that an alias, or a record for a host, leads to."""
        return _text(self.data[_NAMES_IN[self.type][0] :]) if self.type in (CNAME, MX, NS, SRV) else None

    @property
    def serial(self) -> int:
        return int.from_bytes(self.data[-20:-16])

    @property
    def value(self) -> str:
        return _value(self.type, self.data)

    def without_serial(self) -> RawRecord:
        return self._replace(data=self.data[:-20] + bytes(4) + self.data[-16:]) if self.type == SOA else self

    def __str__(self) -> str:
        return f"{self.name} {self.ttl} {self.kind} {self.value}"


class Gist(NamedTuple):
    """What a reply says, without what servers add to taste."""

    rcode: str
    authoritative: bool = False
    secure: bool = False
    answer: frozenset[RawRecord] = frozenset()
    referral: frozenset[RawRecord] = frozenset()
    glue: frozenset[RawRecord] = frozenset()
    # For how long the lack of an answer may be cached.
    negative_ttl: int | None = None

    @property
    def is_failure(self) -> bool:
        return self.rcode in (NO_REPLY, "REFUSED", "SERVFAIL") and not self.answer

    def is_apex_of(self, zone: str) -> bool:
        """Of a reply for an SOA record: whether its server has that zone."""
        return self.authoritative and any((record.name, record.type) == (zone, SOA) for record in self.answer)


def make_query(question: Question, recurse: bool) -> bytes:
    name, kind = question
    labels = [names.unescape(label, name) for label in name.split(".")] if "\\" in name else None
    owner = b"".join(bytes([len(label)]) + label for label in labels or name.encode().split(b".") if label)
    return _header(recurse) + owner + _tail(kind)


@cache
def _header(recurse: bool) -> bytes:
    return _HEADER.pack(0, _AD | _RD * recurse, 1, 0, 0, 1)


@cache
def _tail(kind: str) -> bytes:
    return struct.pack("!BHH", 0, dns.rdatatype.from_text(kind), 1) + _EDNS


def gist_of(wire: bytes) -> Gist:
    """A reply that is empty or malformed counts as none."""
    try:
        _, flags, _, answers, authorities, _ = _HEADER.unpack_from(wire)
        rcode, authoritative, secure = _rcode(flags & 15), bool(flags & _AA), bool(flags & _AD)
        records = records_in(wire)
        if answers:
            return Gist(rcode, authoritative, secure, frozenset([next(records) for _ in range(answers)]))
        authority = [next(records) for _ in range(authorities)]
        negative_ttl = next((record.ttl for record in authority if record.type == SOA), None)
        if authoritative or negative_ttl is not None or rcode != "NOERROR":
            return Gist(rcode, authoritative, secure, negative_ttl=negative_ttl)
        glue = frozenset(record for record in records if record.type in (A, AAAA))
    except (struct.error, IndexError, ValueError):
        return Gist(NO_REPLY)
    return Gist(rcode, referral=frozenset(record for record in authority if record.type == NS), glue=glue)


def records_in(wire: bytes) -> Iterator[RawRecord]:
    """Those of all sections, in order."""
    _, _, questions, *counts = _HEADER.unpack_from(wire)
    known: dict[int, bytes] = {}
    at = _HEADER.size
    for _ in range(questions):
        at = _name(wire, at, known)[1] + 4
    for _ in range(sum(counts)):
        owner, at = _name(wire, at, known)
        kind, _, ttl, size = _FIXED.unpack_from(wire, at)
        start = at + _FIXED.size
        at = start + size
        data = wire[start:at]
        if len(data) < size:
            raise ValueError("the message is cut short")
        if layout := _NAMES_IN.get(kind):
            data, inside = data[: layout[0]], start + layout[0]
            for _ in range(layout[1]):
                name, inside = _name(wire, inside, known)
                data += name
            data += wire[inside:at]
        yield RawRecord(owner, kind, ttl, data)


def _name(wire: bytes, start: int, known: dict[int, bytes]) -> tuple[bytes, int]:
    """The name at `start`, and where it ends."""
    at = start
    while 0 < (size := wire[at]) < _POINTER:
        at += size + 1
    name, end = wire[start:at].lower() + b"\0", at + 1
    if size:
        target = (size - _POINTER) << 8 | wire[end]
        if target >= start:
            raise ValueError("a name points ahead")
        name, end = name[:-1] + (known.get(target) or _name(wire, target, known)[0]), end + 1
    known[start] = name
    return name, end


def _text(name: bytes) -> str:
    labels, at = [], 0
    while size := name[at]:
        labels.append(_UNUSUAL.sub(_escaped, name[at + 1 : at + 1 + size]))
        at += size + 1
    return b".".join(labels).decode() + "."


def _escaped(byte: re.Match[bytes]) -> bytes:
    return b"\\%03d" % byte[0][0]


@cache
def _rcode(code: int) -> str:
    return dns.rcode.to_text(dns.rcode.Rcode.make(code))


@cache
def _type_text(kind: int) -> str:
    return dns.rdatatype.to_text(dns.rdatatype.RdataType.make(kind))


@cache
def _value(kind: int, data: bytes) -> str:
    try:
        return dns.rdata.from_wire("IN", _type_text(kind), data, 0, len(data)).to_text()
    except dns.exception.DNSException:
        return f"\\# {len(data)} {data.hex()}"
