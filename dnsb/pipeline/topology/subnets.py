"""Finds what cannot work in a lab with subnets: a leak, a misplaced anycast address, a missing route."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_network
from urllib.parse import urlsplit

from dnsb.core.model import INET, Edge, Lab, Service
from dnsb.core.problems import Problems, error
from dnsb.core.routing import Routing
from dnsb.pipeline.subnets import SUBNETS_HINT, is_unicast

# What the source of an edge calls its target. A service cannot do its job without the first four.
_NEEDED = {"agent": "master", "resolver": "resolver", "database": "database", "transfer": "primary"}
_ASKED = {"forward": "forwarder", "stub": "stub zone's server"}


def check_subnets(lab: Lab, edges: Sequence[Edge], problems: Problems) -> None:
    if not lab.subnets:
        for service in lab.services.values():
            if service.anycast:
                problems.error("'anycast' needs a lab with subnets", service.key_pos("anycast"), SUBNETS_HINT)
            if service.is_router:
                problems.error("a router needs a lab with subnets", service.value_pos("image"), SUBNETS_HINT)
        return
    if not lab.isolated:
        hint = "write 'isolated: true' at the top: a subnet may have addresses that are someone else's"
        at = lab.doc.get("isolated") or lab.doc.key("subnets")
        problems.error("subnets need an isolated lab", at, hint)
        return
    for name in (name for name in lab.subnets if name in lab.services):
        message = f"'{name}' names a service and a subnet, which 'link' could not tell apart"
        problems.error(message, lab.services[name], "rename one of them")
    routing = Routing(lab)
    for service in lab.services.values():
        with problems.collect():
            _check_seal(service)
        with problems.collect():
            _check_anycast(service, lab, routing)
    for url in lab.package_sources:
        with suppress(ValueError):
            if (host := urlsplit(url).hostname or "") in routing.anycast or routing.subnet_of(host):
                message = f"the package cache is on no subnet, so it would look for {host} outside the lab"
                problems.error(message, url, "write the service's name in its place")
    if not problems.errors:
        _check_routes(lab, edges, routing, problems)


def _check_seal(service: Service) -> None:
    if not any(place.network != INET for place in service.subnets):
        return
    if not service.isolated:
        hint = f"only a service that is on '{INET}' alone can have one"
        raise error(
            f"'{service.name}' is on a subnet, so it has no way out", service.value_pos("isolated"), hint
        )
    if len(service.interfaces) > 1:
        message = (
            f"the network '{service.interfaces[1].network}' would lead past the routers of '{service.name}'"
        )
        raise error(message, service.key_pos("networks"), "make it one more of the lab's 'subnets'")


def _check_anycast(service: Service, lab: Lab, routing: Routing) -> None:
    if not service.anycast:
        return
    at = service.key_pos("anycast")
    if service.is_router:
        raise error("a router cannot have 'anycast'", at, "give it to the services that answer there")
    if not any(routing.routers[place.network] for place in service.subnets):
        raise error(f"'{service.name}' is next to no router, which its anycast address needs", at)
    for address in service.anycast:
        if not is_unicast(ip_network(address)):
            raise error(f"no host can have the address {address}", address)
        if subnet := routing.subnet_of(address):
            hint = "hosts there would look for it on their own link; choose one outside every subnet"
            raise error(f"the anycast address {address} is inside '{subnet}'", address, hint)
        if ":" in address and not any(place.address6 for place in service.subnets):
            hint = "give its subnet an IPv6 network, or the lab an 'inet6'"
            raise error(f"'{service.name}' has no IPv6, so it cannot have {address}", address, hint)


def _check_routes(lab: Lab, edges: Sequence[Edge], routing: Routing, problems: Problems) -> None:
    for edge in edges:
        source, target = _on_network(lab, edge.source), _on_network(lab, edge.target)
        role = _NEEDED.get(edge.kind) or _ASKED.get(edge.kind)
        if role and target and not source:
            # With a way out, it would ask the address's real owner.
            message = f"'{edge.source}' is on no subnet, so it has no route to its {role}, '{edge.target}'"
            problems.error(message, edge.pos or lab.services[edge.source])
        if not (role and source and target and source.starts):
            continue
        shared = edge.label if edge.kind == "resolver" else ""
        # A rule may name any address of a server; a master and a resolver are asked at their first.
        is_rule = edge.kind in ("transfer", *_ASKED)
        addresses = [shared] if shared else target.addresses if is_rule else [str(target.rip)]
        if any(routing.reaches(source, address) for address in addresses):
            continue
        message = f"'{edge.source}' has no route to its {role}, {shared or repr(edge.target)}"
        report = problems.error if edge.kind in _NEEDED else problems.warn
        report(message, edge.pos or source, _remedy(source, target, routing))


def _on_network(lab: Lab, name: str) -> Service | None:
    """The service whose place on the subnets this one has: its own, or by `network_mode` another's."""
    service = lab.stack_owner(lab.services[name]) if name in lab.services else None
    return service if service and service.subnets else None


def _remedy(source: Service, target: Service, routing: Routing) -> str:
    here, there = source.subnets[0].network, target.subnets[0].network
    if router := routing.hidden_by(source, there):
        return f"the 'nat' of '{router.name}' hides '{there}'"
    if shared := [place.network for place in target.subnets if place.network in routing.reachable(source)]:
        return f"'{target.name}' is asked on its first subnet: put '{shared[0]}' first, or add a router"
    return f"add a router with 'subnets: [{here}, {there}]'"
