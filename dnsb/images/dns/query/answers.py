"""Runs the `dns` check. `expected` judges each reply."""

from __future__ import annotations

from ipaddress import ip_address
from textwrap import indent
from typing import TYPE_CHECKING, Any

from dnsb.core.parallel import in_parallel
from dnsb.core.values import Map, flag
from dnsb.core.words import grouped
from dnsb.images.dns.query import via
from dnsb.images.dns.query.dead_end import hint_for
from dnsb.images.dns.query.dig import query, those_up
from dnsb.images.dns.query.expected import judge
from dnsb.images.dns.query.reply import Reply
from dnsb.interfaces.check import Outcome

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_MOST_LISTED = 30
_SECONDS = 3


def check_dns(running: RunningLab, check: Map, seconds: float) -> Outcome:
    name, rdtype, *_ = [*str(check["dns"]).split(), "A"]
    if rdtype.upper() == "PTR":
        name = _reverse(name)
    servers = via.places(running.lab, via.asked(running.lab, check))
    counts = check.get("max_queries") is not None
    how: dict[str, Any] = {
        "over": check.get("over"),
        "ipv6": flag(check.get("ipv6")),
        "client": check.get("from"),
    }

    def ask(server: str) -> Outcome:
        if flag(check.get("flush")):
            running.flush(those_up(running, via.holders(running.lab, server)))
        # A count has to cover all of the resolver's work, so it gets all of the time.
        timeout = seconds if counts or float(check.get("timeout") or 0) else _SECONDS
        reply = query(running, server, name, rdtype, upstream=counts, timeout=timeout, **how)
        outcome = judge(running.lab, check, reply)
        # After a rebuild, another try could outwait a TTL, and so pass a hasty rollover.
        if running.step_vars and check.get("wait") is None:
            outcome = outcome._replace(final=not outcome.ok)
        if not outcome.ok and (hint := hint_for(running, server, name, reply)):
            outcome = outcome._replace(detail=f"{outcome.detail}\nhint: {hint}")
        return _counted(outcome, int(check["max_queries"]), reply) if counts else outcome

    # One that is counted may be another's upstream.
    outcomes = dict(zip(servers, map(ask, servers) if counts else in_parallel(ask, servers), strict=True))
    failed = {server: outcome for server, outcome in outcomes.items() if not outcome.ok}
    is_final = any(outcome.final for outcome in failed.values())
    # Just after a change, a cache can fill from a secondary that has yet to catch up, and then stay stale.
    may_be_stale = any(running.changes) and any(
        running.specs[service.name].flush for service in via.servers(running.lab, failed)
    )
    if may_be_stale and not (running.keep_caches or running.has_rebuilds or is_final):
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
