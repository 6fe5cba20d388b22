"""Puts the servers into one lab at their production addresses, with clients and stand-ins."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from ipaddress import ip_address
from itertools import count
from typing import Any

from dnsb.core.inputs import display
from dnsb.core.words import plural, some
from dnsb.images.dns.propose.clients import Clients
from dnsb.images.dns.propose.delegations import Delegations
from dnsb.images.dns.propose.locations import Locations
from dnsb.images.dns.propose.machines import service_name
from dnsb.images.dns.propose.setup import Asker, Setup, View
from dnsb.images.dns.propose.stand_in import MARK, OUTSIDE, StandIns
from dnsb.images.dns.propose.view_checks import ViewChecks, known_content, members, referrals
from dnsb.images.dns.propose.zones import PLAIN_NAME, Question
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.interfaces.proposal import Existing, OnePerLine, Proposal

_TITLES = {"bind": "BIND", "unbound": "Unbound", "nsd": "NSD", "knot": "Knot"}
_OPTIONS_FILE = "/usr/local/etc/lab.conf.options"
# Of the zones that a stranger sees, this many are asked for.
_MOST_PUBLIC = 20


class DnsProposal(Proposal):
    def __init__(self, existing: Existing, setups: Sequence[Setup]) -> None:
        title = _TITLES[setups[0].machine.software]
        kind = f"{title}'s config" if len(setups) == 1 else f"{len(setups)} DNS servers"
        super().__init__(existing, kind, roomy=True)
        self._names = {setup.machine.name for setup in setups}
        self.stand_ins = StandIns([self._new_name(MARK), self._new_name(f"{MARK}-zones")], existing)
        self.locations = _locate(setups)
        self.networks = self.locations.settle()
        self._strangers = self._choose_clients(setups)
        self._delegations = Delegations(setups, self.locations, self.stand_ins)
        # BIND recurses unless it is told not to, so a server with zones counts only if there is no other.
        recursive = [view for setup in setups for view in setup.views if view.recursive]
        resolving = [view.setup for view in recursive if self._is_resolver(view)]
        self._resolvers = resolving or [view.setup for view in recursive]
        # `dnsb dig` asks the first resolver.
        self.setups: Sequence[Setup] = sorted(setups, key=lambda setup: setup not in self._resolvers)
        self._rules: dict[Setup, dict[str, str]] = {setup: {} for setup in setups}
        self._waits: dict[Setup, list[str]] = {setup: [] for setup in setups}
        # The services that ask, by their address.
        self._clients: dict[str, str] = {}
        self._add_checks()
        self._add_services()
        self._tell_findings()

    def _choose_clients(self, setups: Sequence[Setup]) -> list[str]:
        """Returns the addresses that stand for everyone else."""
        addresses = self.locations.addresses
        taken = {*self.locations.named, *(address for own in addresses.values() for address in own)}
        # With several, it would depend on the routes which one a server sends from.
        senders = [own[0] for own in addresses.values() if [":" in a for a in own].count(":" in own[0]) == 1]
        clients = Clients(self.networks, taken, senders)
        has_resolver = any(
            not {*setup.views[0].all_zones} - {"localhost."} and _can_recurse(setup) for setup in setups
        )
        for setup in setups:
            only_serves = all(
                {*view.zones} - {"localhost."} and not (view.pointers or view.policies)
                for view in setup.views
            )
            is_authority = (
                has_resolver and only_serves and setup.access.recurses_by_default and not setup.access.entries
            )
            clients.choose(setup, addresses[setup], is_authority)
        return clients.strangers

    def _is_resolver(self, view: View) -> bool:
        return bool(view.pointers or view.policies) or self._delegations.holders.keys().isdisjoint(view.zones)

    def _new_name(self, wanted: str) -> str:
        choices = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
        self._names.add(name := next(name for name in choices if name not in self._names))
        return name

    def add_rule(self, setup: Setup, zone: str, kind: str, target: str) -> None:
        self._rules[setup].setdefault(zone, f"{plain(zone)} {kind} {target}")

    def add_wait(self, setup: Setup, name: str) -> None:
        self._waits[setup].append(name)

    def _add_checks(self) -> None:
        all_checks = [ViewChecks(view, self) for setup in self.setups for view in setup.views]
        for checks in all_checks:
            checks.follow_pointers()
        for checks in all_checks:
            if checks.view.recursive and checks.view.setup in self._resolvers:
                self._resolve(checks)
        for checks in all_checks:
            view, asked = checks.view, checks.finish()
            if not view.asker:
                continue
            if view.name and not asked:
                view.setup.lacks(view.at, f"the view {view.name} goes unchecked: it has nothing to ask for")
            self._ask(view.setup, view.asker, asked, view.name)
            for asker in view.others:
                self._ask(view.setup, asker, self._for_other(view, asker, asked), view.name)
        for setup in self.setups:
            for asker, refused in setup.refused.items():
                self._ask(setup, asker, refused)
        if "checks" not in self.lab:
            # A test needs a check, and a server with no zone must at least answer for none.
            self.add_check(**Question(OUTSIDE, "SOA", rcode="REFUSED").check(self.setups[0].machine.name))

    def _for_other(self, view: View, asker: Asker, asked: Sequence[Question]) -> list[Question]:
        """Enough to show that one more client, or one more address of the server, gets what it should."""
        recursion, zones = view.others[asker]
        policies = {policy.zone for policy in view.policies}
        # Of a secondary's zones, only those that the lab can fill.
        filled = [z for z in zones if z in view.held or any(names.within(q.name, z) for q in asked)]
        apexes = [Question(z, "SOA") for z in filled if PLAIN_NAME.fullmatch(z) and z not in policies]
        foreign = [q for q in asked if not any(names.within(q.name, zone) for zone in view.all_zones)]
        local = [question for question in asked if question in view.questions]
        if asker.client in self._strangers and view.asker and asker.at == view.asker.at:
            rest = foreign[-1:] if recursion else [*local[:1], *referrals(view, zones)]
            return [*apexes[:_MOST_PUBLIC], *rest]
        return (foreign[-1:] if recursion else []) or apexes[:1] or local[:1]

    def _ask(self, setup: Setup, asker: Asker, asked: Sequence[Question], view: str = "") -> None:
        name, is_first = setup.machine.name, asker.at == self.locations.addresses[setup][0]
        # Of the servers that share an address, each reaches itself.
        itself = name if asker.at in self.networks.anycast else ""
        for question in asked:
            client = self._client(asker.client, view) if asker.client else itself
            self.add_check(**question.check(name if is_first and ":" not in asker.at else asker.at, client))

    def _client(self, address: str, view: str) -> str:
        if owner := self.locations.owner([address]):
            return owner.machine.name
        if address not in self._clients:
            name = "outsider" if address in self._strangers else service_name(f"client {view}")
            self._clients[address] = self._new_name(name + "-v6" * (":" in address))
        return self._clients[address]

    def _resolve(self, checks: ViewChecks) -> None:
        """Leads a resolver to a root, and asks it for the other machines' zones."""
        view, setup, holders = checks.view, checks.view.setup, self._delegations.holders
        pointed = {pointer.zone: pointer.kind for pointer in view.pointers}
        uses_stand_in = ROOT in checks.stood_in if ROOT in pointed else ROOT not in holders
        finds = self._delegations.from_stand_in if uses_stand_in else self._delegations.from_own_root
        if uses_stand_in and ROOT not in pointed:
            name = self.stand_ins.assign(ROOT)[0].name
            self.add_rule(setup, ROOT, "hint", name)
            setup.missing.append(f"the root servers are outside the lab, so '{name}' takes their place")
            asked = self.stand_ins.serve(ROOT)
            if view.passes_on(OUTSIDE) and not any(names.within(OUTSIDE, zone) for zone in view.held):
                checks.ask(asked)
        lost = []
        for zone, holder in holders.items():
            above = (name for name in (zone, *names.ancestors(zone)) if name != ROOT)
            if setup.holds(zone) or not pointed.keys().isdisjoint(above):
                continue
            if not finds(zone):
                lost.append(plain(zone))
                continue
            self.stand_ins.root.recurses |= uses_stand_in and pointed.get(ROOT) == "forward"
            # Which of the holder's views it gets is not known here.
            if view.passes_on(zone) and all(
                zone in other.zones for other in holder.setup.views if other.held
            ):
                checks.ask(*checks.sample(zone, holder.setup))
        if lost and (uses_stand_in or ROOT in holders):
            setup.lacks(None, f"it is not asked for {some(lost)}: no delegation leads to a server of the lab")

    def _add_services(self) -> None:
        stand_ins = [stand_in for stand_in in self.stand_ins.both if stand_in.zones]
        addresses = {
            **{setup.machine.name: self.locations.addresses[setup] for setup in self.setups},
            **{
                one.name: sorted(one.addresses, key=lambda a: ":" in a) or [self.networks.invent()]
                for one in stand_ins
            },
            **{name: [address] for address, name in self._clients.items()},
        }
        self._subnets = self.networks.subnets(addresses)
        self.settings["inet"] = str(self.networks.inet(self.existing.inet, self._subnets.values()))
        self.settings["subnets"] = OnePerLine(
            (name, _one_or_list(map(str, networks))) for name, networks in self._subnets.items()
        )
        awaited = self.locations.awaited()
        for setup in self.setups:
            waits = [*(other.machine.name for other in awaited[setup]), *self._waits[setup]]
            self._add_server(setup, self._place(addresses[setup.machine.name]), waits)
        for stand_in in stand_ins:
            self.add_service(
                stand_in.name,
                "bind",
                ref="std:recursor" if stand_in.recurses else "std:auth",
                **self._place(addresses[stand_in.name]),
                files={_OPTIONS_FILE: "allow-transfer { any; };\n"} if stand_in.transfers else {},
                behavior=_lines(rule for zone in stand_in.zones for rule in self.stand_ins.rules[zone]),
            )
        for address, name in self._clients.items():
            self.add_service(name, "client", **self._place([address]))
        joined = [name for name, networks in self._subnets.items() if not self.networks.is_full(networks[0])]
        if len(joined) > 1 or self.networks.anycast:
            self.add_service(self._new_name("router"), "router", subnets=joined)

    def _place(self, addresses: Sequence[str]) -> dict[str, Any]:
        own = [address for address in addresses if address not in self.networks.anycast]
        subnets = (
            name
            for address in map(ip_address, own)
            for name, networks in self._subnets.items()
            if any(address in network for network in networks)
        )
        return {
            "subnets": _one_or_list(dict.fromkeys(subnets)),
            "address": _one_or_list(own),
            "anycast": _one_or_list(address for address in addresses if address not in own),
        }

    def _add_server(self, setup: Setup, place: dict[str, Any], waits: Sequence[str]) -> None:
        machine, options = setup.machine, _lines(dict.fromkeys(setup.options))
        is_bind = machine.software == "bind"
        self.add_service(
            machine.name,
            self.add_image(
                f"{machine.name}-image", machine.software, setup.series, dependency=setup.packages
            ),
            ref="std:recursor" if setup in self._resolvers else None,
            **place,
            lab_access=setup.needs_lab_access or None,
            depends_on={name: {"condition": "service_healthy"} for name in waits},
            volumes=machine.files.volumes(),
            files=machine.files.made | ({_OPTIONS_FILE: options} if options and is_bind else {}),
            extra_conf=None if is_bind else options,
            behavior=_lines(self._rules[setup].values()),
        )

    def _tell_findings(self) -> None:
        alone = len(self.setups) == 1
        for setup in self.setups:
            self.found.append(self._describe(setup))
            files = setup.machine.files
            moved = [f"{display(file)} is {path}" for path, file in files.moved.items() if path in files.used]
            guessed = [*setup.guessed, *([f"{some(moved)}, by the name alone"] if moved else [])]
            self.guessed += (text if alone else f"{setup.machine.name}: {text}" for text in guessed)
        self.missing += dict.fromkeys(text for setup in self.setups for text in setup.missing)
        self.guessed += (f"{address} is an anycast address" for address in self.networks.anycast)
        # No other setting goes by a netmask.
        local = (setup.access.networks for setup in self.setups if setup.access.counts_neighbours)
        if unknown := {
            str(net): None for networks in local for net in networks if net not in self.networks.given
        }:
            self.guessed.append(
                f"the size of {some(list(unknown))}, which decides who is in BIND's localnets"
            )

    def _describe(self, setup: Setup) -> str:
        zones = list(dict.fromkeys(plain(z) for view in setup.views for z in view.held if z != "localhost."))
        parts = [f"{plural(len(zones), 'zone')} ({some(zones)})"] if zones else []
        if views := [view.name for view in setup.views if view.name]:
            parts.append(f"{plural(len(views), 'view')} ({some(views)})")
        if primaries := self.locations.primaries.get(setup):
            parts.append(f"a secondary of {some(list(dict.fromkeys(p.machine.name for p in primaries)))}")
        parts += ["a resolver"] * (setup in self._resolvers)
        where = f"{setup.machine.name}, in {display(setup.machine.files.folder)}"
        return f"{where}: {' and '.join(parts) or 'no zone of its own'}"


def _locate(setups: Sequence[Setup]) -> Locations:
    """Learns what the configs say of each other: first where the primaries are, then the secondaries."""
    locations = Locations(setups)

    def sources() -> Iterator[tuple[Setup, str, Sequence[str], str]]:
        for view in (view for setup in setups for view in setup.views):
            yield from ((view.setup, p.zone, p.addresses, p.kind) for p in view.pointers)
            for catalog in view.catalogs:
                for member in members(known_content(view, catalog.zone, locations))[:1]:
                    yield view.setup, member, catalog.primaries, "secondary"

    for setup, zone, addresses, kind in sources():
        # A forwarder need not be the zone's own server.
        holder = locations.holder(zone, setup)
        if kind == "secondary" or (zone != ROOT and holder and not locations.addresses[holder]):
            locations.locate_holder(setup, zone, addresses)
    for setup, zone, addresses, kind in sources():
        if kind == "secondary":
            locations.follow(setup, zone, addresses)
    return locations


def _can_recurse(setup: Setup) -> bool:
    access = setup.access
    return setup.machine.software == "unbound" or access.recurses_by_default or bool(access.entries)


def _one_or_list(values: Iterable[str]) -> str | list[str]:
    listed = list(values)
    return listed[0] if len(listed) == 1 else listed


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
