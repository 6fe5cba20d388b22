"""Whom `dnsb dig` asks first when the user does not say."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dnsb.core.model import Service
from dnsb.core.problems import error
from dnsb.images.dns.options import has_user_config
from dnsb.images.dns.query.dig import query
from dnsb.images.dns.query.via import offers
from dnsb.images.dns.servers.base import dns_software, lab_hierarchy
from dnsb.images.dns.zones import names

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


def candidates(running: RunningLab, name: str, over: str | None) -> list[str]:
    """A recursor, else a forwarder, else the servers that may hold the name.

    Those that can be asked `over` this transport come first.
    """

    def able(servers: Sequence[str]) -> list[str]:
        return [server for server in servers if offers(running.lab.services[server], over)]

    resolvers = [service for service, spec in running.specs.items() if spec.caches]
    resolvers.sort(key=running.blueprint.forwarders().__contains__)
    if len(resolvers) > 1 and any(has_user_config(running.lab.services[resolver]) for resolver in resolvers):
        # BIND recurses unless its config forbids that, so those go first that the lab means to.
        servers = running.context.shared(lab_hierarchy).servers
        resolvers.sort(key=lambda name: name in servers and not servers[name].recursive)
    if capable := able(resolvers):
        return capable[:1]
    servers_for = _servers_for(running, name)
    if capable := able(servers_for) or resolvers[:1] or servers_for:
        return capable
    message = f"this lab has no resolver, and no zone for {names.plain(name)}"
    raise error(message, hint="name a service with --via")


def _servers_for(running: RunningLab, name: str) -> list[str]:
    """The servers of the deepest zone that holds the name, then those with a config of the user's."""
    hierarchy = running.context.shared(lab_hierarchy)
    copies = next(filter(None, map(hierarchy.zones.get, (name, *names.ancestors(name)))), ())
    return list(
        dict.fromkeys(
            [*(copy.server for copy in copies), *(service.name for service in _user_configured(running))]
        )
    )


def _user_configured(running: RunningLab) -> list[Service]:
    services = running.lab.services.values()
    return [
        service
        for service in services
        if service.starts and dns_software(service) and has_user_config(service)
    ]


def configured_authorities(running: RunningLab, zone: str) -> list[Service]:
    """The servers with a config of the user's that say they have this zone."""
    replies = (
        (service, query(running, service.name, zone, "SOA", recurse=False))
        for service in _user_configured(running)
    )
    return [service for service, reply in replies if "aa" in reply.flags and reply.data]


def choose(running: RunningLab, servers: Sequence[str], name: str) -> str:
    """The first that answers for the name with authority, or else the first."""
    for server in servers if len(servers) > 1 else ():
        if "aa" in query(running, server, name, "SOA", recurse=False).flags:
            return server
    return servers[0]
