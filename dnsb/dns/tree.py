"""Grows the lab's zone tree from the behaviors of its DNS servers."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable

from dnsb.context import Context
from dnsb.dns import behavior, names
from dnsb.dns.behavior import Rule
from dnsb.dns.diagnose import diagnose
from dnsb.dns.names import ROOT, Invalid, plain
from dnsb.dns.rdata import DEFAULT_TTL
from dnsb.dns.records import Filler, is_domain, reverse_zone
from dnsb.dns.zone import Record, Server, Target, Tree, Zone
from dnsb.model import Edge, EdgeKind, Service
from dnsb.problems import LabError, position

# Refresh and retry are short, so that a secondary that missed a NOTIFY still follows an edit soon.
_SOA_TIMERS = "10 5 2419200 60"
_EDGES: dict[str, EdgeKind] = {"hint": "hint", "forward": "forward", "stub": "stub", "secondary": "transfer"}
_OWN_ZONE = ("master", "file", "hosts")


def grow(services: Iterable[Service], context: Context, permit: Callable[[Service, Rule], None]) -> Tree:
    """The tree of these services. `permit` raises `Invalid` for a rule that a service cannot follow."""
    tree = Tree(context.lab.services.values())
    filler = Filler(tree, context)
    hosts: list[tuple[Zone, Rule]] = []
    for service in services:
        server = tree.servers[service.name] = Server(service)
        text = service.config.get("behavior")
        for rule in behavior.parse(text, context.problems) if text else ():
            try:
                permit(service, rule)
                if rule.kind not in _OWN_ZONE:
                    _point(server, rule, filler)
                    continue
                zone = server.zones.get(rule.zone) or _own(tree, server, rule.zone, rule)
                if rule.kind == "master":
                    filler.master(zone, rule)
                elif rule.kind == "file":
                    filler.file(zone, rule)
                else:
                    hosts.append((zone, rule))
            except Invalid as failure:
                rule.report(failure, context.problems)
            except LabError as failure:
                context.problems.extend(failure.problems)

    _link_secondaries(tree)
    _name_hosts(tree, hosts, filler, context)
    _find_delegated(tree)
    _complete(tree, filler, context)
    tree.authorities = [
        name
        for name, server in tree.servers.items()
        if (server.zones or server.copies) and not server.recursive
    ]
    diagnose(tree, context)
    return tree


def _claim(server: Server, zone: str, rule: Rule, table: object) -> None:
    """A server takes each zone in one way only."""
    ways: dict[str, Container[str]] = {
        "master": server.zones,
        "secondary": server.copies,
        "forward": server.forwards,
        "stub": server.stubs,
    }
    for way, other in ways.items():
        if other is not table and zone in other:
            message = f"'{server.service.name}' already has a '{way}' rule for {plain(zone)}"
            raise Invalid(message, rule.kind, "a server can take a zone in only one way")


def _own(tree: Tree, server: Server, name: str, rule: Rule) -> Zone:
    _claim(server, name, rule, server.zones)
    zone = server.zones[name] = Zone(name, server.service.name, rule)
    tree.zones.setdefault(name, []).append(zone)
    return zone


def _point(server: Server, rule: Rule, filler: Filler) -> None:
    """Follows a rule that names other servers."""
    tables = {
        "hint": server.hints,
        "forward": server.forwards,
        "stub": server.stubs,
        "secondary": server.copies,
    }
    if rule.kind != "hint":
        _claim(server, rule.zone, rule, tables[rule.kind])
    server.recursive |= rule.kind != "secondary"
    targets = {target.address: target for target in tables[rule.kind].get(rule.zone, ())}
    for word in behavior.items(rule.words):
        address = filler.address(word)
        target = Target(filler.tree.by_address.get(address), address, word, rule)
        if rule.kind == "secondary" and target.service is server.service:
            raise Invalid(f"'{target.name}' cannot copy a zone from itself", word)
        if rule.kind == "secondary" and target.service and not server.service.rip:
            raise Invalid(f"'{server.service.name}' needs a fixed address to be a secondary", rule.kind)
        if targets.setdefault(address, target) is target:
            edge = Edge(_EDGES[rule.kind], server.service.name, target.name, plain(rule.zone), rule.pos)
            server.edges.append(edge)
    tables[rule.kind][rule.zone] = list(targets.values())


def _link_secondaries(tree: Tree) -> None:
    for server in tree.servers.values():
        for zone, targets in server.copies.items():
            for target in targets:
                if primary := tree.servers.get(target.name):
                    primary.secondaries.setdefault(zone, []).append(server.service)


def _name_hosts(tree: Tree, hosts: list[tuple[Zone, Rule]], filler: Filler, context: Context) -> None:
    """Fills the `hosts` zones, and delegates those that nobody does from the nearest zone above."""
    made: list[tuple[Zone, Rule]] = []
    # The lab's own domain comes first, so that addresses lead back to the containers' host names.
    for zone, rule in sorted(hosts, key=lambda entry: not is_domain(entry[0], context.lab)):
        server, name = tree.servers[zone.server], reverse_zone(context.lab.inet)
        try:
            reverse = server.zones.get(name) or _own(tree, server, name, rule)
            filler.hosts(zone, reverse)
            made += [(zone, rule), (reverse, rule)]
        except Invalid as failure:
            rule.report(failure, context.problems)
    filler.settle()
    for zone, rule in made:
        above = next((name for name in names.ancestors(zone.name) if name in tree.zones), None)
        for parent in tree.zones[above] if above else ():
            if zone.name not in parent.nodes and not parent.cut_above(zone.name):
                try:
                    for member in tree.family(zone):
                        if member.ip:
                            like = Record(zone.name, "NS", DEFAULT_TTL, "", rule)
                            filler.name_server(parent, zone.name, member.ip, like)
                except Invalid as failure:
                    rule.report(failure, context.problems)


def _find_delegated(tree: Tree) -> None:
    for zone in tree.all_zones():
        edges = tree.servers[zone.server].edges
        for cut, addresses in zone.cuts.items():
            tree.parents.setdefault(cut, []).append(zone)
            for record in zone.get(cut, "NS").values():
                found = tree.addresses_of(record.data, zone)
                addresses += found
                for address in found:
                    service = tree.by_address.get(address)
                    target = service.name if service else address
                    edges.append(Edge("delegation", zone.server, target, plain(cut), position(record.at)))


def _complete(tree: Tree, filler: Filler, context: Context) -> None:
    """Gives each zone the SOA, NS and address records that the user did not, to agree with its parent."""
    hinted = [target.address for server in tree.servers.values() for target in server.hints.get(ROOT, ())]
    for name, copies in tree.zones.items():
        parents = tree.parents.get(name, ())
        named = dict.fromkeys(
            hinted if name == ROOT else (a for parent in parents for a in parent.cuts[name])
        )
        listed = [
            service.ip
            for service in map(tree.by_address.get, named)
            if service
            and service.ip
            and service.name in tree.servers
            and tree.servers[service.name].serves(name)
        ]
        for zone in copies:
            family = [member.ip for member in tree.family(zone) if member.ip]
            # A primary that the parent does not name stays hidden.
            public = [*listed, *family[1:]] if any(address in named for address in family) else family
            try:
                _complete_apex(zone, public, filler)
            except Invalid:
                message = f"the zone name {names.shown(plain(name))} leaves no room for its server's name"
                context.problems.error(message, zone.at)
                continue
            for parent in parents:
                _copy_glue(parent, zone)
            if name == ROOT and not tree.roots:
                tree.roots = [(ns, a) for ns in zone.get(ROOT, "NS") for a in tree.addresses_of(ns, zone)]


def _complete_apex(zone: Zone, servers: list[str], filler: Filler) -> None:
    apex = zone.nodes[zone.name]
    if "NS" not in apex:
        for address in servers:
            filler.name_server(zone, zone.name, address)
        if not servers:
            zone.add(Record(zone.name, "NS", DEFAULT_TTL, "localhost."))
    if "SOA" not in apex:
        mailbox = names.absolute("hostmaster", zone.name)
        zone.add(Record(zone.name, "SOA", DEFAULT_TTL, f"{next(iter(apex['NS']))} {mailbox} 1 {_SOA_TIMERS}"))


def _copy_glue(parent: Zone, child: Zone) -> None:
    """Resolvers ask the child for the addresses that glue gave them, and would believe an NXDOMAIN."""
    for name in parent.get(child.name, "NS"):
        if name not in child.nodes and names.within(name, child.name):
            for record in parent.get(name, "A").values():
                child.add(record)
