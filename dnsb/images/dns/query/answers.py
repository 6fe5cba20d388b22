"""Runs the `dns` check, which compares answers by what they mean and not by how they are written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import ip_address
from textwrap import indent
from typing import TYPE_CHECKING

import dns.exception
import dns.name
import dns.rdata
from dns.rdtypes.txtbase import TXTBase

from dnsb.core.model import Lab
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import error
from dnsb.core.values import Map, flag, listed
from dnsb.core.words import grouped
from dnsb.images.dns.query import via
from dnsb.images.dns.query.dead_end import hint_for
from dnsb.images.dns.query.dig import query
from dnsb.images.dns.query.reply import NO_REPLY, Reply
from dnsb.interfaces.check import Outcome

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_MOST_LISTED = 30
_SECONDS = 3
Matcher = Callable[[dns.rdata.Rdata], bool]


def check_dns(running: RunningLab, check: Map, seconds: float) -> Outcome:
    name, rdtype, *_ = [*str(check["dns"]).split(), "A"]
    if rdtype.upper() == "PTR":
        name = _reverse(name)
    servers = [server.name for server in via.servers(running.lab, listed(check["via"]))]
    counts, ipv6 = check.get("max_queries") is not None, flag(check.get("ipv6"))

    def ask(server: str) -> Outcome:
        if flag(check.get("flush")):
            running.flush([server])
        # A count has to cover all of the resolver's work, so it gets all of the time.
        timeout = seconds if counts or float(check.get("timeout") or 0) else _SECONDS
        reply = query(
            running, server, name, rdtype, over=check.get("over"), ipv6=ipv6, upstream=counts, timeout=timeout
        )
        outcome = judge(running.lab, check, reply)
        if not outcome.ok and (hint := hint_for(running, server, name, reply)):
            outcome = outcome._replace(detail=f"{outcome.detail}\nhint: {hint}")
        return _counted(outcome, int(check["max_queries"]), reply) if counts else outcome

    # One that is counted may be another's upstream.
    outcomes = dict(zip(servers, map(ask, servers) if counts else in_parallel(ask, servers), strict=True))
    failed = {server: outcome for server, outcome in outcomes.items() if not outcome.ok}
    is_final = any(outcome.final for outcome in failed.values())
    # Just after a change, a cache can fill from a secondary that has yet to catch up, and then stay stale.
    may_be_stale = any(running.changes) and any(running.specs[name].flush for name in failed)
    if may_be_stale and not (running.keep_caches or is_final):
        running.flush()
    details = {server: outcome.detail for server, outcome in (failed or outcomes).items()}
    if len(servers) == 1 or (not failed and len(set(details.values())) == 1):
        return outcomes[servers[0]]
    detail = "\n".join(f"via {who}:\n{indent(text, '  ')}" for who, text in grouped(details))
    return Outcome(not failed, detail, is_final)


def _counted(outcome: Outcome, most: int, reply: Reply) -> Outcome:
    count = len(reply.upstream)
    if count <= most:
        return outcome._replace(detail=f"{outcome.detail}, after {count} upstream") if outcome.ok else outcome
    lines = [f"expected: at most {most} upstream", f"actual:   {count} upstream"]
    lines += [
        f"  {sent.to}: {sent.name} {sent.type}, {sent.summary}" for sent in reply.upstream[:_MOST_LISTED]
    ]
    # Another try would find the answer in the cache.
    return Outcome(False, "\n".join(lines if outcome.ok else [outcome.detail, *lines]), final=True)


def _reverse(name: str) -> str:
    try:
        return ip_address(name).reverse_pointer
    except ValueError:
        return name


def judge(lab: Lab, check: Map, reply: Reply) -> Outcome:
    rcode = str(check.get("rcode") or "NOERROR").upper()
    ok = reply.rcode == rcode
    wanted = [rcode]
    if check.get("expect") is not None:
        texts = listed(check["expect"])
        ok &= _same([_matcher(lab, reply.type, text) for text in texts], reply.data)
        wanted.append(_list(texts))
    elif check.get("rcode") is None:
        ok &= bool(reply.data)
        wanted.append("with an answer")
    got = [reply.rcode, _list(reply.values)]
    if check.get("secure") is not None:
        ok &= reply.secure == flag(check["secure"])
        wanted.append("secure" if flag(check["secure"]) else "not secure")
        got.append("secure" if reply.secure else "not secure")
    actual = f"no reply ({reply.failure})" if reply.rcode == NO_REPLY else " ".join(got + _remarks(reply))
    return Outcome(ok, actual if ok else f"expected: {' '.join(wanted)}\nactual:   {actual}")


def _list(texts: Sequence[str]) -> str:
    return f"[{', '.join(texts)}]"


def _remarks(reply: Reply) -> list[str]:
    """Why there is no answer, as far as the reply tells."""
    if reply.data:
        return []
    remarks = [f"(extended error {text})" for text in reply.errors]
    if aliases := [record for record in reply.answer if record.type == "CNAME"]:
        remarks.append(f"(an alias of {aliases[-1].data})")
    elif "aa" not in reply.flags and (cut := next((r for r in reply.authority if r.type == "NS"), None)):
        remarks.append(f"(a referral to {cut.name})")
    return remarks


def _same(matchers: Sequence[Matcher], actual: Sequence[dns.rdata.Rdata]) -> bool:
    return all(any(map(match, actual)) for match in matchers) and all(
        any(match(data) for match in matchers) for data in actual
    )


def _matcher(lab: Lab, rdtype: str, text: str) -> Matcher:
    def parse(written: str) -> dns.rdata.Rdata:
        return dns.rdata.from_text("IN", rdtype, written, origin=dns.name.root, relativize=False)

    if rdtype in ("TXT", "SPF"):
        strings: tuple[bytes, ...] = ()
        with suppress(dns.exception.DNSException):
            # Outside quotes, a semicolon would start a comment.
            if isinstance(parsed := parse(text), TXTBase) and (text.startswith('"') or ";" not in text):
                strings = parsed.strings
        whole = b"".join(strings) if strings and text.startswith('"') else text.encode()
        return lambda data: (
            isinstance(data, TXTBase) and (data.strings == strings or b"".join(data.strings) == whole)
        )
    service = lab.services.get(text)
    address = {"A": service.ip, "AAAA": service.ip6}.get(rdtype) if service else None
    try:
        expected = parse(address or text)
    except (dns.exception.DNSException, ValueError):
        raise error(f"'{text}' is not valid data for a record of type {rdtype}", text) from None
    return lambda data: data == expected
