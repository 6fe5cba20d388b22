"""Grows the lab's hierarchy from the behaviors of its DNS servers."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from itertools import chain

from dnsb.context import Context
from dnsb.core.model import Edge, EdgeKind, Service
from dnsb.core.problems import LabError, Pos, position
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.zones import names, rules, verbatim, written
from dnsb.images.dns.zones.diagnose import diagnose
from dnsb.images.dns.zones.generate import RecordLimit
from dnsb.images.dns.zones.names import ROOT, Invalid, plain
from dnsb.images.dns.zones.rdata import DEFAULT_TTL
from dnsb.images.dns.zones.records import RecordMaker, has_ipv6, is_domain, reverse_zones
from dnsb.images.dns.zones.rules import Rule
from dnsb.images.dns.zones.zone import Hierarchy, NameServer, Record, Target, Zone, as_text
from dnsb.images.subnets.bgp import routing_of

# Refresh and retry are short, so that a secondary that missed a NOTIFY still follows an edit soon.
_QUICK = "10 5"
_EDGES: dict[str, EdgeKind] = {"hint": "hint", "forward": "forward", "stub": "stub", "secondary": "transfer"}
_OWN_ZONE = ("master", "file", "verbatim", "hosts")


def grow(
    servers: Iterable[NameServer], context: Context, permit: Callable[[Service, Rule], None]
) -> Hierarchy:
    """The hierarchy of these servers. `permit` raises `Invalid` for a rule that a service cannot follow."""
    hierarchy = Hierarchy(context.lab.services.values())
    maker = RecordMaker(hierarchy, context)
    hosts: list[tuple[Zone, Rule]] = []
    for server in servers:
        service = server.service
        hierarchy.servers[service.name] = server
        text = dns_options(service).behavior
        for rule in rules.parse(text, context.problems) if text else ():
            try:
                permit(service, rule)
                if rule.kind == "octodns":
                    _add_octodns_zones(server, rule, maker)
                    continue
                if rule.kind not in _OWN_ZONE:
                    _point(server, rule, maker)
                    continue
                _refuse_to_mix(server.zones.get(rule.zone), rule)
                zone = server.zones.get(rule.zone) or _add_zone(hierarchy, server, rule.zone, rule)
                if rule.kind == "master":
                    maker.master(zone, rule)
                elif rule.kind == "file":
                    maker.file(zone, rule)
                elif rule.kind == "verbatim":
                    verbatim.take(zone, rule, hierarchy, context)
                else:
                    hosts.append((zone, rule))
            except Invalid as failure:
                rule.report(failure, context.problems)
            except LabError as failure:
                context.problems.extend(failure.problems)

    budget = context.shared(RecordLimit)
    for _, rule in hosts:
        budget.spend(2 * len(context.lab.services), rule)
    maker.generate()
    _link_secondaries(hierarchy)
    _name_hosts(hierarchy, [] if budget.is_over else hosts, maker, context)
    for zone in hierarchy.all_zones():
        _keep_whole_file(zone, context)
    _find_delegated(hierarchy)
    _complete(hierarchy, maker, context)
    hierarchy.authorities = [
        name
        for name, server in hierarchy.servers.items()
        if (server.zones or server.copies or server.scripted) and not server.recursive
    ]
    diagnose(hierarchy, context)
    return hierarchy


def _claim(server: NameServer, zone: str, rule: Rule, table: object) -> None:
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


def _refuse_to_mix(zone: Zone | None, rule: Rule) -> None:
    if zone and (rule.kind == "verbatim" or zone.verbatim is not None):
        message = f"{plain(zone.name)} has a 'verbatim' rule, so it can have no other on '{zone.server}'"
        raise Invalid(message, rule.kind, "with 'file' in its place, the file and the rules are merged")


def _add_zone(hierarchy: Hierarchy, server: NameServer, name: str, rule: Rule) -> Zone:
    _claim(server, name, rule, server.zones)
    zone = server.zones[name] = Zone(name, server.service.name, rule)
    hierarchy.zones.setdefault(name, []).append(zone)
    return zone


def _add_octodns_zones(server: NameServer, rule: Rule, maker: RecordMaker) -> None:
    from dnsb.images.dns.zones import octodns

    for name, records in octodns.records(rule, maker.context).items():
        _refuse_to_mix(server.zones.get(name), rule)
        zone = server.zones.get(name) or _add_zone(maker.hierarchy, server, name, rule)
        for record in records:
            maker.add(zone, record)


def _point(server: NameServer, rule: Rule, maker: RecordMaker) -> None:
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
    targets = {(target.address, target.name): target for target in tables[rule.kind].get(rule.zone, ())}
    for target in _targets(server.service, rule, maker):
        if rule.kind == "secondary" and target.service is server.service:
            hint = "it has that anycast address too: name the primary" * (
                target.address in target.service.anycast
            )
            raise Invalid(f"'{target.name}' cannot copy a zone from itself", target.word, hint or None)
        if rule.kind == "secondary" and target.service and not server.service.rip:
            raise Invalid(f"'{server.service.name}' needs a fixed address to be a secondary", rule.kind)
        if targets.setdefault((target.address, target.name), target) is target:
            edge = Edge(_EDGES[rule.kind], server.service.name, target.name, plain(rule.zone), rule.pos)
            server.edges.append(edge)
    tables[rule.kind][rule.zone] = list(targets.values())


def _targets(asker: Service, rule: Rule, maker: RecordMaker) -> Iterator[Target]:
    for word in rules.items(rule.words):
        address = maker.addresses(word)[0]
        if (named := maker.services.get(word)) and len(named.subnets) > 1:
            # Its first subnet may be one that no route leads to.
            routing, own = maker.context.shared(routing_of), (str(place.address) for place in named.subnets)
            address = next((one for one in own if routing.reaches(asker, one)), address)
        if holders := maker.hierarchy.holders(address):
            yield from (Target(holder, address, word, rule) for holder in holders)
        else:
            yield Target(None, address, word, rule)


def _link_secondaries(hierarchy: Hierarchy) -> None:
    for server in hierarchy.servers.values():
        for zone, targets in server.copies.items():
            for target in targets:
                if primary := hierarchy.servers.get(target.name):
                    primary.secondaries.setdefault(zone, []).append(server.service)


def _name_hosts(
    hierarchy: Hierarchy, hosts: list[tuple[Zone, Rule]], maker: RecordMaker, context: Context
) -> None:
    """Fills the `hosts` zones, and delegates those that nobody does from the nearest zone above."""
    made: list[tuple[Zone, Rule]] = []
    # The lab's own domain comes first, so that addresses lead back to the containers' host names.
    for zone, rule in sorted(hosts, key=lambda entry: not is_domain(entry[0], context.lab)):
        server = hierarchy.servers[zone.server]
        try:
            reverses = [
                server.zones.get(name) or _add_zone(hierarchy, server, name, rule)
                for name in reverse_zones(context.lab)
            ]
            maker.hosts(zone, [reverse for reverse in reverses if reverse.verbatim is None])
            made += [(zone, rule) for zone in (zone, *reverses)]
        except Invalid as failure:
            rule.report(failure, context.problems)
    maker.settle()
    for zone, rule in made:
        above = next((name for name in names.ancestors(zone.name) if name in hierarchy.zones), None)
        for parent in hierarchy.zones[above] if above else ():
            if parent.verbatim is None and zone.name not in parent.nodes and not parent.cut_above(zone.name):
                try:
                    like = Record(zone.name, "NS", DEFAULT_TTL, "", rule)
                    for address in _public(hierarchy, hierarchy.family(zone), zone.name):
                        maker.name_server(parent, zone.name, hierarchy.both(address), like)
                except Invalid as failure:
                    rule.report(failure, context.problems)


def _public(hierarchy: Hierarchy, members: Iterable[Service], zone: str) -> list[str]:
    return list(dict.fromkeys(address for member in members for address in hierarchy.public(member, zone)))


def _keep_whole_file(zone: Zone, context: Context) -> None:
    """A file with an SOA record is meant for a server as it is. So is an empty one that is all of a zone."""
    is_empty = not any(zone.nodes.values())
    for path in zone.files if zone.soa_file or is_empty else ():
        files = written.gather(path, zone.at, context.inputs)
        paths = {file.path for file in files}
        if is_empty or zone.soa_file in paths:
            servers = zone.get(zone.name, "NS")
            addresses = (zone.get(name, kind).values() for name in servers for kind in ("A", "AAAA"))
            zone.written = files
            zone.completion = as_text(
                record
                for record in chain(servers.values(), *addresses)
                if not (isinstance(record.at, Pos) and record.at.source.path in paths)
            )
            return


def _find_delegated(hierarchy: Hierarchy) -> None:
    for zone in hierarchy.all_zones():
        edges = hierarchy.servers[zone.server].edges
        for cut, addresses in zone.cuts.items():
            hierarchy.parents.setdefault(cut, []).append(zone)
            for record in zone.get(cut, "NS").values():
                glue = hierarchy.addresses_of(record.data, zone)
                addresses += glue
                for address in glue:
                    for target in [service.name for service in hierarchy.holders(address)] or [address]:
                        edges.append(Edge("delegation", zone.server, target, plain(cut), position(record.at)))


def _complete(hierarchy: Hierarchy, maker: RecordMaker, context: Context) -> None:
    """Gives each zone the SOA, NS and address records that the user did not, to agree with its parent."""
    hinted = [
        target.address for server in hierarchy.servers.values() for target in server.hints.get(ROOT, ())
    ]
    for name, copies in hierarchy.zones.items():
        parents = hierarchy.parents.get(name, ())
        named = dict.fromkeys(
            hinted if name == ROOT else (a for parent in parents for a in parent.cuts[name])
        )
        listed = [hierarchy.usual(address) for address in named if any(hierarchy.serves_at(address, name))]
        fronts = {service.name for address in listed for service in hierarchy.holders(address)}
        for zone in copies:
            members = hierarchy.family(zone)
            family = _public(hierarchy, members, name)
            if zone.verbatim is not None:
                if named:
                    verbatim.warn_of_far_servers(zone, hierarchy, context)
                if name == ROOT and not hierarchy.roots:
                    hierarchy.roots = [(names.host("ns-", address, ROOT), address) for address in family]
                continue
            # A primary that the parent does not name stays hidden. So does one behind a script.
            fronted = any(hierarchy.servers[front].scripted for front in fronts & hierarchy.servers.keys())
            unlisted = _public(hierarchy, (one for one in members[1:] if one.name not in fronts), name)
            is_named = any(member.name in fronts for member in members)
            public = [*listed, *unlisted] if fronted or is_named else family
            try:
                _complete_apex(zone, public, maker)
            except Invalid:
                message = f"the zone name {names.shown(plain(name))} leaves no room for its server's name"
                context.problems.error(message, zone.at)
                continue
            for parent in parents:
                _copy_glue(parent, zone, ("A", "AAAA") if has_ipv6(context.lab) else ("A",))
            if name == ROOT and not hierarchy.roots:
                hierarchy.roots = [
                    (ns, a) for ns in zone.get(ROOT, "NS") for a in hierarchy.addresses_of(ns, zone)
                ]


def _complete_apex(zone: Zone, servers: list[str], maker: RecordMaker) -> None:
    apex = zone.nodes[zone.name]
    if "NS" not in apex:
        for address in servers:
            maker.name_server(zone, zone.name, maker.hierarchy.both(address))
        if not servers:
            zone.add(Record(zone.name, "NS", DEFAULT_TTL, "localhost."))
    if "SOA" not in apex:
        mailbox = names.absolute("hostmaster", zone.name)
        ttl, timers = DEFAULT_TTL, f"{_QUICK} 2419200 60"
        if maker.context.lab.like_dnsb:
            is_copied = len(maker.hierarchy.family(zone)) > 1
            ttl, timers = 86400, f"{_QUICK if is_copied else '7200 3600'} 1209600 3600"
        zone.add(Record(zone.name, "SOA", ttl, f"{next(iter(apex['NS']))} {mailbox} 1 {timers}"))


def _copy_glue(parent: Zone, child: Zone, kinds: Iterable[str]) -> None:
    """Resolvers ask the child for the addresses that glue gave them, and would believe an NXDOMAIN."""
    for name in parent.get(child.name, "NS"):
        if name not in child.nodes and names.within(name, child.name):
            for record in (record for kind in kinds for record in parent.get(name, kind).values()):
                child.add(record)
