"""Warns of odd DNS. None of it is an error, since people build broken DNS on purpose."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from ipaddress import ip_address

from dnsb.context import Context
from dnsb.core.model import INET, Lab, Service
from dnsb.core.problems import Problems
from dnsb.images.dns.options import dns_options, has_user_config, may_forward_ports
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.images.dns.zones.rules import Rule
from dnsb.images.dns.zones.zone import Hierarchy, NameServer, Record, Target, Zone
from dnsb.images.subnets.bgp import routing_of

_BESIDE_CNAME = {"CNAME", "RRSIG", "NSEC", "KEY"}
# A config file, or a server's folder as the target.
_CONFIG_MOUNT = re.compile(r"\.conf\b(?!\.)|/etc(?:/(?:bind|unbound|nsd|knot|powerdns))?/?(?:[:']|$)")
_REFUSED = "BIND, NSD and Knot refuse to load such a zone"

INSTEAD_OF_LEAVING = "give that address to a server of the lab, on a subnet or as 'anycast'"
# A secondary that asks its primary this often, in seconds, needs no NOTIFY.
_SOON = 60


def diagnose(hierarchy: Hierarchy, context: Context) -> None:
    for zone in hierarchy.all_zones():
        _check_aliases(zone, context.problems)
        _check_name_servers(zone, hierarchy, context.problems)
    for server in hierarchy.servers.values():
        _check_targets(server, hierarchy, context)
        _check_notify(server, hierarchy, context)
        _check_root(server, hierarchy, context)
    _check_loops(hierarchy, context.problems)


def _lacks(service: Service, zone: str, hierarchy: Hierarchy) -> bool:
    """Whether the service surely does not serve the zone. The user's own image or config might."""
    server = hierarchy.servers.get(service.name)
    if may_forward_ports(service):
        return False
    if server is None:
        return service.image.generated and service.compose.command is None
    if server.serves(zone):
        return False
    texts = [text for path, text in service.files.items() if path.endswith(".conf")]
    mounts = (*service.volumes, *service.mounts)
    return not (
        any("zone" in str(text) for text in (dns_options(service).extra_conf, *texts))
        or any(_CONFIG_MOUNT.search(str(mount)) for mount in mounts)
    )


def _check_aliases(zone: Zone, problems: Problems) -> None:
    for name, node in zone.nodes.items():
        if aliases := node.get("CNAME"):
            others = sorted(node.keys() - _BESIDE_CNAME)
            if others or len(aliases) > 1:
                zone.sound = False
                what = f"other data ({', '.join(others)})" if others else "another CNAME"
                problems.warn(
                    f"{plain(name)} has a CNAME beside {what}", [*aliases.values()][-1].at, _REFUSED
                )


def _check_name_servers(zone: Zone, hierarchy: Hierarchy, problems: Problems) -> None:
    for owner in (zone.name, *zone.cuts):
        for record in zone.get(owner, "NS").values():
            name = record.data
            node = zone.nodes.get(name, ())
            if "A" not in node and "AAAA" not in node and names.within(name, zone.name):
                _check_address(zone, record, problems)
            if owner != zone.name:
                _check_delegation(zone, record, hierarchy, problems)
        if owner.startswith("*."):
            zone.sound = False
            problems.warn(
                f"the wildcard {plain(owner)} has NS records",
                record.at or zone.at,
                "BIND refuses such a zone",
            )


def _check_address(zone: Zone, record: Record, problems: Problems) -> None:
    """For a name server in the zone that has no address record there."""
    name, cut = record.data, zone.cut_above(record.data)
    nearest = next(
        (above for above in names.ancestors(name) if above in zone.nodes or f"*.{above}" in zone.nodes), ""
    )
    wildcard = {} if name in zone.nodes else zone.nodes.get(f"*.{nearest}", {})
    # Below another delegation, the address can be had from that zone.
    if cut not in (None, record.name) or (cut is None and ("A" in wildcard or "AAAA" in wildcard)):
        return
    zone.sound &= record.name != zone.name
    hint = f"add '{plain(zone.name)} master {name} A ADDRESS'"
    if alias := next(iter(zone.get(name, "CNAME")), None):
        hint = f"it is an alias, which an NS record may not name: write {alias}"
    message = f"missing glue: {plain(zone.name)} has no address for the name server {plain(name)}"
    problems.warn(
        message, record.at, hint + ("" if record.name != zone.name else "; BIND refuses such a zone")
    )


def _check_delegation(zone: Zone, record: Record, hierarchy: Hierarchy, problems: Problems) -> None:
    for address in hierarchy.addresses_of(record.data, zone):
        for service in hierarchy.holders(address):
            if _lacks(service, record.name, hierarchy):
                at = record.at.at(hierarchy.label(address)) if isinstance(record.at, Rule) else record.at
                message = f"lame delegation: {_who(service, address)} does not serve {plain(record.name)}"
                problems.warn(message, at, _who_serves(record.name, hierarchy))


def _who(service: Service, address: str) -> str:
    return f"'{service.name}'" + f", which has {address}," * (address in service.anycast)


def _who_serves(zone: str, hierarchy: Hierarchy) -> str:
    if copies := hierarchy.zones.get(zone):
        return f"'{copies[0].server}' does"
    return f"give it a rule such as '{plain(zone)} master www A 192.0.2.1'"


def _check_targets(server: NameServer, hierarchy: Hierarchy, context: Context) -> None:
    service, lab, problems = server.service, context.lab, context.problems
    for table in (server.hints, server.stubs, server.copies, server.forwards):
        for zone, targets in table.items():
            for target in targets:
                if target.service is None:
                    if ":" in target.address and not _is_inside(target.address, lab):
                        message = f"{target.address} is outside the lab, which has no IPv6 way out"
                        problems.warn(message, target.rule.at(target.word))
                    elif is_sealed_off(target, service, lab):
                        message = f"{target.address} is outside this isolated lab, so it cannot be reached"
                        hint = f"to let '{service.name}' ask it, give that service 'isolated: false'"
                        hint = hint if can_leave(service) else INSTEAD_OF_LEAVING
                        problems.warn(message, target.rule.at(target.word), hint)
                elif _is_unrouted(service, target, context):
                    message = f"'{service.name}' has no route to {target.address}"
                    report = problems.error if table is server.copies else problems.warn
                    report(message, target.rule.at(target.word), "add a router, or name another address")
                elif _lacks(target.service, zone, hierarchy):
                    who = _who(target.service, target.address)
                    if table is not server.forwards:
                        what = "the root zone" if zone == ROOT else plain(zone)
                        message = f"{who} does not serve {what}"
                        problems.warn(message, target.rule.at(target.word), _who_serves(zone, hierarchy))
                    elif not _can_answer(hierarchy.servers.get(target.name), zone):
                        message = f"{who} neither recurses nor serves {plain(zone)}"
                        problems.warn(message, target.rule.at(target.word))
    if "forwarder" in service.roles and not server.forwards and not dns_options(service).behavior:
        problems.warn(
            f"the forwarder '{service.name}' forwards nothing", service.pos, "add '. forward TARGET'"
        )


def is_sealed_off(target: Target, service: Service, lab: Lab) -> bool:
    if target.service or not service.isolated:
        return False
    return ":" not in target.address and not _is_inside(target.address, lab)


def _is_inside(address: str, lab: Lab) -> bool:
    return any(ip_address(address) in network for network in lab.networks)


def can_leave(service: Service) -> bool:
    """Whether it may have `isolated: false`."""
    return all(place.network == INET for place in service.subnets)


def _is_unrouted(service: Service, target: Target, context: Context) -> bool:
    """But for a server that it cannot reach at all, which the check of the lab's edges reports."""
    if not (service.subnets and target.service and target.service.subnets):
        return False
    reaches = partial(context.shared(routing_of).reaches, service)
    is_reported = target.rule.kind != "hint" and not any(map(reaches, target.service.addresses))
    return not (reaches(target.address) or is_reported)


def _check_notify(server: NameServer, hierarchy: Hierarchy, context: Context) -> None:
    """A secondary behind NAT can fetch a zone, but hears of no change."""
    routing, service = context.shared(routing_of), server.service
    for name, targets in server.copies.items() if service.subnets else ():
        primaries = [target.service for target in targets if target.service and target.service.subnets]
        own = [str(place.address) for place in service.subnets]
        if not primaries or any(routing.reaches(one, address) for one in primaries for address in own):
            continue
        soas = (data for zone in hierarchy.zones.get(name, ()) for data in zone.get(name, "SOA"))
        refresh = max((int(word) for data in soas for word in data.split()[3:4] if word.isdigit()), default=0)
        if refresh > _SOON and routing.reaches(service, targets[0].address):
            message = (
                f"no NOTIFY can reach '{service.name}', so an edit of {plain(name)} takes up to {refresh} s"
            )
            context.problems.warn(message, targets[0].rule.pos, "that is the refresh time in its SOA record")


def _check_root(server: NameServer, hierarchy: Hierarchy, context: Context) -> None:
    """A lab that writes `isolated` means it. In another, such a recursor may be meant for the real root."""
    service, rules = server.service, dns_options(server.service).behavior
    is_idle = "recursor" in service.roles and not (rules or hierarchy.roots or has_user_config(service))
    if is_idle and service.isolated and "isolated" not in context.lab.doc:
        message = f"'{service.name}' has no root server to ask, and the lab is isolated"
        context.problems.warn(message, service.pos, for_a_root(service))


def for_a_root(service: Service) -> str:
    real = ", or for the real root give this one 'isolated: false'"
    return f"add a server for the zone '.'{real * can_leave(service)}"


def _can_answer(server: NameServer | None, zone: str) -> bool:
    return server is not None and (server.recursive or any(map(server.serves, names.ancestors(zone))))


def _onward(hierarchy: Hierarchy, service: str, name: str) -> Iterator[Target]:
    """Where a service forwards a query for `name`."""
    if server := hierarchy.servers.get(service):
        for zone in (name, *names.ancestors(name)):
            if zone in server.forwards or zone in server.stubs or server.serves(zone):
                return iter(server.forwards.get(zone, ()))
    return iter(())


def _check_loops(hierarchy: Hierarchy, problems: Problems) -> None:
    done: set[tuple[str, str]] = set()
    for start, server in hierarchy.servers.items():
        for zone in server.forwards:
            # Depth first, without recursion: the services on the path, each with the targets left to try.
            path = {} if (start, zone) in done else {start: _onward(hierarchy, start, zone)}
            while path:
                here = next(reversed(path))
                target = next(path[here], None)
                if target is None:
                    done.add((here, zone))
                    del path[here]
                elif target.name in path:
                    loop = " -> ".join([*list(path)[list(path).index(target.name) :], target.name])
                    problems.warn(f"forwarding loop for {plain(zone)}: {loop}", target.rule.at(target.word))
                elif (target.name, zone) not in done:
                    path[target.name] = _onward(hierarchy, target.name, zone)
