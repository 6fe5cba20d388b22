"""A DNS server's reply, as commands, checks and tests see it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.rcode
import dns.rdata
import dns.rdataclass
import dns.rdatatype
import dns.rrset

# The `rcode` of a reply that never came.
NO_REPLY = "NO REPLY"


class ReplyRecord(NamedTuple):
    name: dns.name.Name
    ttl: int
    data: dns.rdata.Rdata

    @property
    def type(self) -> str:
        return dns.rdatatype.to_text(self.data.rdtype)

    def __str__(self) -> str:
        return f"{self.name} {self.ttl} {dns.rdataclass.to_text(self.data.rdclass)} {self.type} {self.data}"


class Sent(NamedTuple):
    """A query that a resolver sent. `to` is a service's name, else the address. Times are in milliseconds."""

    to: str
    address: str
    name: str
    type: str
    transport: str
    # From when the resolver was asked.
    sent_ms: float
    # The rest is about the reply.
    rcode: str = NO_REPLY
    took_ms: float | None = None
    summary: str = "no reply"


class Reply(NamedTuple):
    """`flags` are dig's: "aa", "ad", "ra" and so on. With `NO_REPLY`, `failure` says what happened."""

    rcode: str
    type: str
    flags: frozenset[str] = frozenset()
    answer: Sequence[ReplyRecord] = ()
    authority: Sequence[ReplyRecord] = ()
    additional: Sequence[ReplyRecord] = ()
    milliseconds: int = 0
    # Extended DNS errors, such as "7 (Signature Expired)".
    errors: Sequence[str] = ()
    failure: str = ""
    # If they were asked for: the queries sent for this reply, and the servers whose hardware address was
    # sought in vain, so that a query to them never left.
    upstream: Sequence[Sent] = ()
    unreachable: Sequence[str] = ()
    # For a question to an anycast address, the service that it reached. Empty if that is not known.
    member: str = ""

    @property
    def data(self) -> list[dns.rdata.Rdata]:
        """The answer's data of the type asked for: without the aliases on the way, or the signatures."""
        return [record.data for record in self.answer if self.type in ("ANY", "AXFR", record.type)]

    @property
    def values(self) -> list[str]:
        """`data` in zone-file syntax, sorted."""
        return sorted(data.to_text() for data in self.data)

    @property
    def secure(self) -> bool:
        return "ad" in self.flags

    @property
    def ede(self) -> list[int]:
        """The codes of the extended errors."""
        return [int(re.split(r"\D", text)[0]) for text in self.errors]

    @property
    def referral(self) -> list[ReplyRecord]:
        """The NS records of a reply that only says the servers to ask next."""
        final = self.answer or "aa" in self.flags or any(record.type == "SOA" for record in self.authority)
        return (
            []
            if final or self.rcode != "NOERROR"
            else [record for record in self.authority if record.type == "NS"]
        )

    def as_data(self) -> dict[str, Any]:
        sections = {
            section: [
                {"name": str(record.name), "ttl": record.ttl, "type": record.type, "data": str(record.data)}
                for record in getattr(self, section)
            ]
            for section in ("answer", "authority", "additional")
        }
        return {"rcode": self.rcode, "flags": sorted(self.flags), "errors": list(self.errors), **sections}


def read_reply(messages: Sequence[bytes], rdtype: str) -> Reply:
    """A reply from its wire format. Only a zone transfer has more than one message."""
    try:
        # Unbound leaves the query's bytes behind the header of a refusal.
        parts = [
            dns.message.from_wire(wire, one_rr_per_rrset=True, ignore_trailing=True) for wire in messages
        ]
    except (dns.exception.DNSException, ValueError) as failure:
        return Reply(NO_REPLY, rdtype, failure=f"the reply is malformed: {failure}")
    last = parts[-1]
    return Reply(
        dns.rcode.to_text(last.rcode()),
        rdtype,
        frozenset(dns.flags.to_text(last.flags).lower().split()),
        _records(rrset for part in parts for rrset in part.answer),
        _records(last.authority),
        _records(last.additional),
        errors=[option.to_text().removeprefix("EDE ") for option in last.extended_errors()],
    )


def _records(rrsets: Iterable[dns.rrset.RRset]) -> list[ReplyRecord]:
    return [ReplyRecord(rrset.name, rrset.ttl, data) for rrset in rrsets for data in rrset]
