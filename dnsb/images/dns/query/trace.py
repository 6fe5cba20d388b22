"""Follows a name down from the lab's root, as a resolver would, and names the service at each hop."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from dnsb.core.problems import LabError, error
from dnsb.images.dns.query.default_server import configured_authorities
from dnsb.images.dns.query.dig import query, those_up
from dnsb.images.dns.query.reply import NO_REPLY, Reply
from dnsb.images.dns.servers.base import lab_hierarchy
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.images.dns.zones.zone import Hierarchy

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_MOST_ALIASES = 16


class Hop(NamedTuple):
    """One question. `service` is None outside the lab, where nothing is asked, and for an unknown member."""

    name: str
    zone: str
    service: str | None
    address: str
    outcome: Literal["referral", "alias", "answer", "failure"]
    summary: str
    reply: Reply


def trace(running: RunningLab, name: str, rdtype: str, via: str | None, **switches: Any) -> Iterator[Hop]:
    """Starts where the resolver `via` would. The last hop tells how it ended. `switches` are `query`'s."""
    hierarchy = running.context.shared(lab_hierarchy)
    if running.lab.subnets:
        # Routes, views and anycast depend on who asks.
        switches["client"] = switches.get("client") or via
    for _ in range(_MOST_ALIASES):
        zone, addresses = _start(running, hierarchy, name, via)
        while addresses:
            if switches.get("ipv6"):
                addresses.sort(key=lambda address: ":" not in hierarchy.both(address)[-1])
            hop = _ask(running, hierarchy, name, rdtype, zone, addresses.pop(0), switches)
            yield hop
            if hop.outcome == "answer":
                return
            if hop.outcome == "alias":
                name = _alias_end(hop.reply, name)
                break
            if hop.outcome == "referral":
                zone, addresses = _referral(hierarchy, hop.reply)
        else:
            return


def _start(running: RunningLab, hierarchy: Hierarchy, name: str, via: str | None) -> tuple[str, list[str]]:
    server = hierarchy.servers.get(via or "")
    above = (name, *names.ancestors(name))
    for zone in above if server else ():
        assert server
        if targets := server.stubs.get(zone) or server.hints.get(zone):
            return zone, list(dict.fromkeys(target.reach for target in targets))
        if server.serves(zone) and server.service.rip:
            return zone, [server.service.rip]
    if hierarchy.roots:
        return ROOT, [address for _, address in hierarchy.roots]
    for zone in reversed(above):
        ruled = [hierarchy.servers[copy.server].service for copy in hierarchy.zones.get(zone, ())]
        if addresses := [
            service.rip for service in ruled or configured_authorities(running, zone) if service.rip
        ]:
            return zone, addresses
    raise error(f"this lab has no zone at or above {plain(name)}, so a trace has nowhere to start")


def _ask(
    running: RunningLab,
    hierarchy: Hierarchy,
    name: str,
    rdtype: str,
    zone: str,
    address: str,
    switches: dict[str, Any],
) -> Hop:
    service = hierarchy.by_address.get(address)
    if service is None:
        summary = "no service has this address, so it is not asked"
        return Hop(name, zone, None, address, "failure", summary, Reply(NO_REPLY, rdtype))
    # With `ipv6`, a server is asked at its IPv6 address, whichever one the referral had.
    twin = hierarchy.both(hierarchy.usual(address))[-1] if switches.get("ipv6") else address
    try:
        client = switches.get("client") or those_up(running, hierarchy.holders(address))[0]
        how = {**switches, "client": client, "recurse": False}
        reply = query(running, service.name if address == service.ip else twin, name, rdtype, **how)
    except LabError as failure:
        reply = Reply(NO_REPLY, rdtype, failure=failure.problems[0].message)
    who = reply.member or None if address in hierarchy.anycast else service.name
    hop = Hop(name, zone, who, address, "failure", "", reply)
    if reply.rcode not in ("NOERROR", "NXDOMAIN"):
        lame = f" (lame: it does not serve {plain(zone)})" if reply.rcode == "REFUSED" else ""
        return hop._replace(summary=reply.failure or reply.rcode + lame)
    if reply.answer and not reply.data and _alias_end(reply, name) != name:
        return hop._replace(outcome="alias", summary=f"alias for {plain(_alias_end(reply, name))}")
    if "aa" in reply.flags:
        summary = "answer" if reply.data else "no data" if reply.rcode == "NOERROR" else "NXDOMAIN"
        return hop._replace(outcome="answer", summary=summary)
    child, addresses = _referral(hierarchy, reply)
    if child != zone and names.within(child, zone) and names.within(name, child):
        lost = "" if addresses else ", but its servers have no address"
        return hop._replace(outcome="referral", summary=f"referral to {plain(child)}{lost}")
    return hop._replace(summary=f"lame: no authority for {plain(zone)}, and no referral below it")


def _alias_end(reply: Reply, name: str) -> str:
    for record in reply.answer:
        if record.type == "CNAME" and names.absolute(record.name.to_text()) == name:
            name = names.absolute(record.data.to_text())
    return name


def _referral(hierarchy: Hierarchy, reply: Reply) -> tuple[str, list[str]]:
    """The zone referred to, and its servers' addresses: from glue, else from the lab's own zones."""
    child, addresses = ROOT, []
    for record in (record for record in reply.authority if record.type == "NS"):
        child, server = names.absolute(record.name.to_text()), names.absolute(record.data.to_text())
        extras = [extra for extra in reply.additional if names.absolute(extra.name.to_text()) == server]
        # One address of a server is enough.
        kind = "A" if any(extra.type == "A" for extra in extras) else "AAAA"
        glue = [extra.data.to_text() for extra in extras if extra.type == kind]
        # But an IPv6 anycast address cannot be told from an IPv4 one.
        shared = (extra.data.to_text() for extra in extras if extra.type == "AAAA")
        glue += filter(hierarchy.anycast.__contains__, shared)
        copies = (
            () if names.within(server, child) else hierarchy.zones.get(hierarchy.holder(server) or "", ())
        )
        addresses += glue or [address for copy in copies for address in copy.get(server, "A")]
    return child, list(dict.fromkeys(addresses))
