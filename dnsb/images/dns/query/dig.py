"""Asks a lab's DNS server from inside the lab's network, which the host may be unable to reach."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.rdatatype

from dnsb.core.model import Service
from dnsb.core.parallel import in_parallel
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import error
from dnsb.core.routing import Routing
from dnsb.core.words import quoted
from dnsb.images.dns.config import tls
from dnsb.images.dns.query import anycast, via
from dnsb.images.dns.query.reply import NO_REPLY, Reply, Sent, read_reply
from dnsb.images.dns.query.upstream import PACKET, with_upstream

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# The size of UDP reply that dig asks for, too.
_PAYLOAD = 1232
# Queries travel as arguments, which have room for this many of the longest.
_BATCH = 1500


def _make(name: str, rdtype: str, *, recurse: bool, dnssec: bool, validate: bool) -> dns.message.Message:
    try:
        owner, code = dns.name.from_text(name), dns.rdatatype.from_text(rdtype)
    except (dns.exception.DNSException, ValueError) as failure:
        raise error(f"cannot ask for '{name} {rdtype}': {failure}", name) from None
    question = dns.message.make_query(owner, code, use_edns=0, payload=_PAYLOAD, want_dnssec=dnssec)
    question.flags = dns.flags.AD
    question.flags |= (dns.flags.RD if recurse else 0) | (0 if validate else dns.flags.CD)
    return question


def address_of(running: RunningLab, server: str, ipv6: bool) -> str:
    fixed = via.address_for(running.lab, server, ipv6)
    return fixed or running.running(server).address or "127.0.0.1"


def perl_program(parts: Sequence[str], address: str, timeout: float, source: str = "") -> list[str]:
    script = "".join((TEMPLATES / "dns" / f"{part}.pl").read_text() for part in ("wire", *parts))
    return ["perl", "-e", script, address, str(timeout), source]


def _authority(running: RunningLab, servers: Sequence[Service]) -> str:
    """The CA's certificate goes along with the question, which may start in a container beside the server."""
    return running.remembered(
        "dns-ca", lambda: running.exec(those_up(running, servers)[0], ["cat", tls.CA_FILE]).stdout
    )


def those_up(running: RunningLab, servers: Sequence[Service]) -> list[str]:
    """Of the holders of an address, some may have been stopped on purpose. If none runs, all."""
    containers = running.instances() if len(servers) > 1 else {}
    names = [server.name for server in servers]
    return [name for name in names if name in containers and containers[name].running] or names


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
    over: str | None = None,
    ipv6: bool = False,
    upstream: bool = False,
    client: str | None = None,
    timeout: float = 3,
) -> Reply:
    """Sends one question to `server`, a service's name or address. `dnssec` asks for signatures too.

    `over` is "udp", "tcp", "tls" or "https". It starts at the service `client`, or else at the server.
    """
    question = _make(name, rdtype, recurse=recurse, dnssec=dnssec, validate=validate)
    kind = dns.rdatatype.to_text(question.question[0].rdtype)
    how = over or ("tcp" if tcp or kind in ("ANY", "AXFR") else "udp")
    holders, address = via.holders(running.lab, server), address_of(running, server, ipv6)
    if not client:
        via.require_client(running.lab, server, "'client'")
    for holder in holders:
        via.require_transport(holder, how, kind)
    trusted = [_authority(running, holders)] if how in via.ENCRYPTED else []
    parts = [*["tls"] * bool(trusted), *["taps", "packets"] * upstream, "relay"]
    program = perl_program(parts, address, timeout)
    argv = [*program, *trusted, how, kind, question.to_wire().hex()]
    asker = client or holders[0].name
    member = anycast.member(running, asker, address, holders) if address in holders[0].anycast else ""
    result = running.run_tool(asker, argv, timeout=timeout + 30)
    lines = result.stdout.splitlines()
    if result.code:
        reply = Reply(NO_REPLY, kind, failure=result.stderr.strip() or f"status {result.code}")
    else:
        *messages, took = (line for line in lines if not line.startswith(PACKET))
        reply = read_reply([bytes.fromhex(message) for message in messages], kind)._replace(
            milliseconds=int(took)
        )
        # The routes may have changed meanwhile.
        if member and member == anycast.member(running, asker, address, holders):
            reply = reply._replace(member=member)
    if upstream:
        reply = with_upstream(reply, question.question[0].name, lines, running.lab)
        return reply._replace(upstream=_with_members(running, asker, reply.upstream))
    return reply


def _with_members(running: RunningLab, resolver: str, queries: Sequence[Sent]) -> list[Sent]:
    """Names the service that has answered at an anycast address."""
    routing = Routing(running.lab)
    shared = {sent.address for sent in queries if sent.address in routing.anycast}
    members = {one: anycast.member(running, resolver, one, routing.anycast[one]) for one in shared}
    return [
        sent if sent.rcode == NO_REPLY else sent._replace(to=members.get(sent.address) or sent.to)
        for sent in queries
    ]


def query_all(
    running: RunningLab,
    servers: Sequence[str],
    questions: Sequence[tuple[str, str]],
    *,
    dnssec: bool = False,
    validate: bool = True,
    ipv6: bool = False,
    timeout: float = 10,
) -> list[list[Reply]]:
    """Each server's replies to these names and types. One process asks it many of them at a time."""
    made = (_make(name, kind, recurse=True, dnssec=dnssec, validate=validate) for name, kind in questions)
    wires = [question.to_wire().hex() for question in made]

    def ask(server: str) -> Iterator[str]:
        program = perl_program(["batch"], address_of(running, server, ipv6), timeout)
        for batch in (wires[start : start + _BATCH] for start in range(0, len(wires), _BATCH)):
            result = running.run_tool(server, [*program, *batch], timeout=timeout * len(batch) + 30)
            if result.code:
                raise error(f"cannot ask '{server}'{quoted(result.stderr.splitlines()[-5:])}")
            said = dict(line.split(" ", 1) for line in result.stdout.splitlines())
            yield from (said[str(number)] for number in range(len(batch)))

    def read(text: str, kind: str) -> Reply:
        failed = text.startswith("! ")
        return Reply(NO_REPLY, kind, failure=text[2:]) if failed else read_reply([bytes.fromhex(text)], kind)

    kinds = [kind for _, kind in questions]
    return in_parallel(lambda server: list(map(read, ask(server), kinds)), servers)
