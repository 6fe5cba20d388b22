"""Asks a lab's DNS server from inside the lab's network, which the host may be unable to reach."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.rcode
import dns.rdata
import dns.rdataclass
import dns.rdatatype
import dns.rrset

from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import error

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# The `rcode` of a reply that never came.
NO_REPLY = "NO REPLY"
_RELAY = TEMPLATES / "dns" / "relay.pl"
# The size of UDP reply that dig asks for, too.
_PAYLOAD = 1232


class ReplyRecord(NamedTuple):
    name: dns.name.Name
    ttl: int
    data: dns.rdata.Rdata

    @property
    def type(self) -> str:
        return dns.rdatatype.to_text(self.data.rdtype)

    def __str__(self) -> str:
        return f"{self.name} {self.ttl} {dns.rdataclass.to_text(self.data.rdclass)} {self.type} {self.data}"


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


def query(
    running: RunningLab,
    server: str,
    name: str,
    rdtype: str = "A",
    *,
    recurse: bool = True,
    dnssec: bool = False,
    validate: bool = True,
    tcp: bool = False,
    timeout: int = 3,
) -> Reply:
    """Sends one question to `server`, a service's name. `dnssec` asks for signatures too."""
    try:
        owner, code = dns.name.from_text(name), dns.rdatatype.from_text(rdtype)
    except (dns.exception.DNSException, ValueError) as failure:
        raise error(f"cannot ask for '{name} {rdtype}': {failure}", name) from None
    address = running.lab.service(server).rip or running.running(server).address or "127.0.0.1"
    question = dns.message.make_query(owner, code, use_edns=0, payload=_PAYLOAD, want_dnssec=dnssec)
    question.flags = dns.flags.AD
    question.flags |= (dns.flags.RD if recurse else 0) | (0 if validate else dns.flags.CD)
    how = "transfer" if code == dns.rdatatype.AXFR else "tcp" if tcp or code == dns.rdatatype.ANY else "udp"
    argv = ["perl", "-e", _RELAY.read_text(), address, how, str(timeout), question.to_wire().hex()]
    result = running.run_tool(server, argv, timeout=timeout + 30)
    kind = dns.rdatatype.to_text(code)
    if result.code:
        return Reply(NO_REPLY, kind, failure=result.stderr.strip() or f"status {result.code}")
    *messages, took = result.stdout.split()
    return read_reply([bytes.fromhex(message) for message in messages], kind)._replace(milliseconds=int(took))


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
