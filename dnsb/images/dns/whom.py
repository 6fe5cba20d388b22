"""Whom `dnsb dig` asks when the user does not say."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dnsb.core.model import Service
from dnsb.core.problems import error
from dnsb.images.dns import names
from dnsb.images.dns.dig import query
from dnsb.images.dns.server import lab_hierarchy
from dnsb.images.dns.via import offers

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


def _has_own_config(service: Service) -> bool:
    """Whether it may do what no rule says."""
    return any(map(service.config.get, ("volumes", "files", "extra_conf")))


def candidates(running: RunningLab, name: str, over: str | None) -> list[str]:
    """A recursor, else a forwarder, else the servers that may hold the name.

    Those that can be asked `over` this transport come first.
    """

    def able(servers: Sequence[str]) -> list[str]:
        return [one for one in servers if offers(running.lab.services[one], over)]

    resolvers = [service for service, unit in running.units.items() if unit.caches]
    resolvers.sort(key=running.blueprint.forwarders().__contains__)
    if len(resolvers) > 1 and any(_has_own_config(running.lab.services[one]) for one in resolvers):
        # BIND recurses unless its config forbids that, so those go first that the lab means to.
        servers = running.context.shared(lab_hierarchy).servers
        resolvers.sort(key=lambda one: one in servers and not servers[one].recursive)
    if found := able(resolvers):
        return found[:1]
    holders = _holders(running, name)
    if found := able(holders) or resolvers[:1] or holders:
        return found
    message = f"this lab has no resolver, and no zone for {names.plain(name)}"
    raise error(message, hint="name a service with --via")


def _holders(running: RunningLab, name: str) -> list[str]:
    """The servers of the deepest zone that holds the name, then those with a config of the user's."""
    hierarchy = running.context.shared(lab_hierarchy)
    copies = next(filter(None, map(hierarchy.zones.get, (name, *names.ancestors(name)))), ())
    services = (server.service for server in hierarchy.servers.values())
    own = [one.name for one in services if one.starts and _has_own_config(one)]
    return list(dict.fromkeys([*(copy.server for copy in copies), *own]))


def choose(running: RunningLab, servers: Sequence[str], name: str) -> str:
    """The first that answers for the name with authority, or else the first."""
    for server in servers if len(servers) > 1 else ():
        if "aa" in query(running, server, name, "SOA", recurse=False).flags:
            return server
    return servers[0]
