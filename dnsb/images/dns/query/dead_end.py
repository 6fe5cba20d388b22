"""Tells when a resolver has no answer because it would have to ask outside a sealed lab."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dnsb.images.dns.query import via
from dnsb.images.dns.query.reply import NO_REPLY, Reply
from dnsb.images.dns.servers.base import lab_hierarchy
from dnsb.images.dns.zones import diagnose, names

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


def hint_for(running: RunningLab, server: str, name: str, reply: Reply) -> str:
    return dead_end(running, server, name) if reply.rcode in ("SERVFAIL", "REFUSED", NO_REPLY) else ""


def in_a_zone(running: RunningLab, name: str) -> bool:
    return running.context.shared(lab_hierarchy).holder(_absolute(name)) not in (None, names.ROOT)


def _absolute(name: str) -> str:
    return f"{name.lower().removesuffix('.')}."


def dead_end(running: RunningLab, server: str, name: str) -> str:
    """What to write, if the rules from `server` on end at the seal. It is a name or an address."""
    hints = [_from(running, holder.name, _absolute(name)) for holder in via.holders(running.lab, server)]
    return hints[0] if all(hints) else ""


def _from(running: RunningLab, server: str, name: str) -> str:
    hierarchy, seen = running.context.shared(lab_hierarchy), set()
    while server not in seen and (here := hierarchy.servers.get(server)):
        seen.add(server)
        for zone in (name, *names.ancestors(name)):
            if here.serves(zone):
                return ""
            if targets := here.forwards.get(zone) or here.stubs.get(zone) or here.hints.get(zone):
                break
        else:
            recurses = running.specs[server].caches and "forwarder" not in here.service.roles
            if recurses and here.service.isolated and not hierarchy.roots:
                return f"'{server}' has no root server to ask; {diagnose.for_a_root(here.service)}"
            return ""
        if all(diagnose.is_sealed_off(target, here.service, running.lab) for target in targets):
            outside = f"'{server}' asks {targets[0].address}, which is outside this isolated lab"
            if not diagnose.can_leave(here.service):
                return f"{outside}; {diagnose.INSTEAD_OF_LEAVING}"
            return f"{outside}; to let it, give it 'isolated: false'"
        server = next((target.name for target in here.forwards.get(zone, ()) if target.service), "")
    return ""
