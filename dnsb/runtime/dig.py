"""Asks a lab's DNS server from inside the lab's network, which the host may be unable to reach."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import dns.exception
import dns.name
import dns.rdata
import dns.rdataclass
import dns.rdatatype

from dnsb.problems import error
from dnsb.runtime.toolbox import run_tool

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# The `rcode` of a reply that never came.
NO_REPLY = "NO REPLY"


class Record(NamedTuple):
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
    answer: Sequence[Record] = ()
    authority: Sequence[Record] = ()
    additional: Sequence[Record] = ()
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
    address = running.lab.service(server).rip or running.running(server).address
    switches = {"recurse": recurse, "dnssec": dnssec, "cdflag": not validate, "adflag": True}
    argv = [
        *("dig", f"@{address or '127.0.0.1'}", "-q", owner.to_text(), "-t", f"TYPE{int(code)}"),
        *(f"+{'' if on else 'no'}{switch}" for switch, on in switches.items()),
        *(["+tcp"] if tcp else []),
        # Data in hexadecimal reads back the same, whatever dig and dnspython each know of its type.
        *("+unknownformat", "+nosearch", "+tries=1", f"+time={timeout}"),
    ]
    result = run_tool(running, server, argv, timeout=timeout + 30)
    return parse_reply(result.output, dns.rdatatype.to_text(code))


def parse_reply(text: str, rdtype: str) -> Reply:
    """Reads what dig printed."""
    sections: dict[str, list[Record]] = {"ANSWER": [], "AUTHORITY": [], "ADDITIONAL": []}
    status = re.search(r"^;; ->>HEADER<<-.* status: (\w+)", text, re.M)
    # dig prints a zone transfer with no header and no sections.
    transfer = rdtype == "AXFR" and ";; XFR size" in text
    if not status and not transfer:
        said = [line.lstrip("; ") for line in text.splitlines() if line.strip() and "<<>>" not in line]
        said = [line for line in said if not re.match(r"global options|\(\d+ server", line)]
        return Reply(NO_REPLY, rdtype, failure=said[0] if said else "dig printed nothing")
    current = sections["ANSWER"] if transfer else []
    for line in text.splitlines():
        if heading := re.match(r";; (\w+) (PSEUDO)?SECTION:", line):
            current = sections.get(heading[1], [])
        elif fields := re.match(r"([^;\s]\S*)\s+(\d+)\s+(CLASS\d+)\s+(TYPE\d+)\s+\\# \d+(.*)", line):
            current.append(
                Record(dns.name.from_text(fields[1]), int(fields[2]), _data(*fields.group(3, 4, 5)))
            )
    flags = re.search(r"^;; flags:([a-z ]*);", text, re.M)
    took = re.search(r"^;; Query time: (\d+) msec", text, re.M)
    return Reply(
        status[1] if status else "NOERROR",
        rdtype,
        frozenset(flags[1].split() if flags else ()),
        sections["ANSWER"],
        sections["AUTHORITY"],
        sections["ADDITIONAL"],
        int(took[1]) if took else 0,
        re.findall(r"^; EDE: (.*)", text, re.M),
    )


def _data(rdclass: str, rdtype: str, digits: str) -> dns.rdata.Rdata:
    kind = dns.rdataclass.from_text(rdclass), dns.rdatatype.from_text(rdtype)
    wire = bytes.fromhex(digits)
    try:
        return dns.rdata.from_wire(*kind, wire, 0, len(wire))
    except dns.exception.DNSException:
        return dns.rdata.GenericRdata(*kind, wire)
