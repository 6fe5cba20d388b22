"""Lets the user's Unbound reach the lab's servers, and nothing else that production's would not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import IPv4Network, ip_network

from dnsb.images.dns.config.addresses import covers
from dnsb.images.dns.config.merge import dotted
from dnsb.images.dns.config.unbound_parser import Setting
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import ServerView, names_of
from dnsb.images.dns.zones.names import within
from dnsb.images.dns.zones.zone import Hierarchy

# Unbound has zones of its own below each of these, which deny every name.
_BLOCKED = ("test.", "invalid.", "onion.", "arpa.")


def filtered_servers(private: Sequence[Setting], hierarchy: Hierarchy) -> list[str]:
    """The names of the lab's name servers, whose addresses `private-address` would take out of replies."""
    hidden = {address for address in hierarchy.by_address if any(covers(s.value, address) for s in private)}
    names = {
        name: None
        for zone in (hierarchy.all_zones() if hidden else ())
        for owner in (zone.name, *zone.cuts)
        for name in zone.get(owner, "NS")
        if not hidden.isdisjoint(hierarchy.addresses_of(name, zone))
    }
    return list(names)


def spare_lab(user_config: UserConfig, avoided: Sequence[Setting]) -> None:
    """Takes the lab's network out of each `do-not-query-address` that holds all of it."""
    inet = user_config.context.lab.inet
    for setting in avoided:
        with suppress(ValueError):
            network = ip_network(setting.value, strict=False)
            if isinstance(network, IPv4Network) and network.supernet_of(inet):
                rest = (f"{setting.name}: {part}" for part in sorted(network.address_exclude(inet)))
                user_config.replace(setting, " ".join(rest), why=f"the lab's servers are in {inet}")


def unblocked(view: ServerView, own: Sequence[str], hierarchy: Hierarchy) -> Iterator[str]:
    """The zones of this server's rules that Unbound would deny, and the lab's own names below `test`.

    `own` has the zones of the user's config. Those are as blocked as in production.
    """
    ruled = map(dotted, names_of(view.zones, view.copies, view.forwards, view.stubs))
    yield from (name for name in ruled if any(within(name, blocked) for blocked in _BLOCKED))
    for name in hierarchy.zones:
        if within(name, "test.") and not any(within(name, o) or within(o, name) for o in own if o != "."):
            yield name
