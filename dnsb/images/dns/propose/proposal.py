"""Puts the servers into one lab, with clients for their views and a stand-in for all that lies outside."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network

from dnsb.core.inputs import display
from dnsb.core.words import plural, some
from dnsb.images.dns.propose.machines import service_name
from dnsb.images.dns.propose.setup import Setup, View
from dnsb.images.dns.propose.stand_in import MARK, OUTSIDE, StandIn
from dnsb.images.dns.propose.transfers import Transfers
from dnsb.images.dns.propose.view_checks import ViewChecks, known_content, members
from dnsb.images.dns.propose.zones import PLAIN_NAME, Question
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.interfaces.proposal import Existing, Proposal

_TITLES = {"bind": "BIND", "unbound": "Unbound", "nsd": "NSD", "knot": "Knot"}
_OPTIONS_FILE = "/usr/local/etc/lab.conf.options"


class DnsProposal(Proposal):
    def __init__(self, existing: Existing, setups: Sequence[Setup], inet: IPv4Network) -> None:
        title = _TITLES[setups[0].machine.software]
        kind = f"{title}'s config" if len(setups) == 1 else f"{len(setups)} DNS servers"
        super().__init__(existing, kind, roomy=True)
        self.inet = inet
        self.keeps_addresses = inet != existing.inet
        views = [view for setup in setups for view in setup.views if view.client is not None]
        policies = {policy.zone for view in views for policy in view.policies}
        # By zone, the view in which another server of the lab finds it.
        self._holders = {
            zone: view
            for view in reversed(views)
            for zone in view.zones
            if zone != "localhost." and zone not in policies
        }
        # BIND recurses unless it is told not to, so a server with zones counts only if there is no other.
        recursive = [view for view in views if view.recursive]
        resolving = [view.setup for view in recursive if self._is_resolver(view)]
        self._resolvers = resolving or [view.setup for view in recursive]
        # `dnsb dig` asks the first resolver.
        self.setups: Sequence[Setup] = sorted(setups, key=lambda setup: setup not in self._resolvers)
        self._names = {setup.machine.name for setup in setups}
        self.stand_in = StandIn(self._new_name(MARK), existing)
        self.transfers = Transfers(setups)
        self._rules: dict[Setup, dict[str, str]] = {setup: {} for setup in setups}
        # The services that ask, by the address that each stands for.
        self._clients: dict[str, str] = {}
        self._add_checks()
        self._add_services()
        self._tell_findings()

    def _is_resolver(self, view: View) -> bool:
        return bool(view.pointers or view.policies) or self._holders.keys().isdisjoint(view.zones)

    def _new_name(self, name: str) -> str:
        while name in self._names:
            name += "-2"
        self._names.add(name)
        return name

    def add_rule(self, setup: Setup, zone: str, kind: str, target: str) -> None:
        self._rules[setup].setdefault(zone, f"{plain(zone)} {kind} {target}")

    def _add_checks(self) -> None:
        views = [view for setup in self.setups for view in setup.views]
        for view in views:
            for pointer in (pointer for pointer in view.pointers if pointer.kind == "secondary"):
                self.transfers.locate_primary(view.setup, pointer.zone, pointer.addresses)
            for catalog in view.catalogs:
                for member in members(known_content(view, catalog.zone, self.transfers))[:1]:
                    self.transfers.locate_primary(view.setup, member, catalog.primaries)
        all_checks = [ViewChecks(view, self) for view in views]
        for checks in all_checks:
            checks.follow_pointers()
        for checks in all_checks:
            if checks.view.recursive and checks.view.setup in self._resolvers:
                self._resolve(checks)
        for checks in all_checks:
            view, asked = checks.view, checks.finish()
            if view.client is not None and view.name and not asked:
                view.setup.missing.append(f"the view {view.name} goes unchecked: it has nothing to ask for")
            for question in asked if view.client is not None else ():
                self.add_check(**question.check(view.setup.machine.name, self._client(view)))
        if "checks" not in self.lab:
            # A test needs a check, and a server with no zone must at least answer for none.
            self.add_check(**Question(OUTSIDE, "SOA", rcode="REFUSED").check(self.setups[0].machine.name))

    def _client(self, view: View) -> str:
        if not view.client:
            return ""
        if owner := self.transfers.owner([view.client]):
            return owner.machine.name
        if view.client not in self._clients:
            self._clients[view.client] = self._new_name(service_name(f"client {view.name}"))
        return self._clients[view.client]

    def _add_services(self) -> None:
        awaited = self.transfers.awaited()
        for setup in self.setups:
            self._add_server(setup, awaited[setup])
        if self.stand_in.rules:
            self.add_service(
                self.stand_in.name,
                "bind",
                ref="std:auth",
                stands_for=self.stand_in.addresses,
                files={_OPTIONS_FILE: "allow-transfer { any; };\n"} if self.stand_in.addresses else {},
                behavior=_lines(self.stand_in.rules),
            )
        for address, name in self._clients.items():
            self.add_service(name, "client", stands_for=address)
        self.settings["inet"] = str(self.inet)
        if self.keeps_addresses and self.transfers.owner([str(self.inet[1])]):
            self.settings["gateway"] = str(self.inet[-2])

    def _is_named(self, setup: Setup) -> bool:
        """Whether a transfer or a view depends on its address. The lab lets in any other by its network."""
        copies = any(setup in (secondary, *its) for secondary, its in self.transfers.primaries.items())
        clients = [view.client for other in self.setups for view in other.views if view.client]
        asks = not set(clients).isdisjoint(self.transfers.addresses[setup])
        return copies or asks or any(view.name or view.client for view in setup.views)

    def _add_server(self, setup: Setup, awaited: Sequence[Setup]) -> None:
        machine, addresses = setup.machine, self.transfers.addresses[setup]
        options = _lines(dict.fromkeys(setup.options))
        is_bind = machine.software == "bind"
        is_kept = self.keeps_addresses and addresses == list(machine.addresses[:1])
        waits = [other.machine.name for other in awaited]
        if self.stand_in.addresses and any(c.takes_stand_in for v in setup.views for c in v.catalogs):
            waits.append(self.stand_in.name)
        self.add_service(
            machine.name,
            self.add_image(
                f"{machine.name}-image", machine.software, setup.series, dependency=setup.packages
            ),
            ref="std:recursor" if setup in self._resolvers else None,
            address=machine.addresses[0] if self.keeps_addresses else None,
            stands_for=addresses if self._is_named(setup) and not is_kept else None,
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
        known = [address for addresses in self.transfers.addresses.values() for address in addresses]
        if self.keeps_addresses:
            self.found.append(
                f"their addresses, which they keep; do not run this lab on a host that uses {self.inet}"
            )
        elif not alone and known and self._resolvers:
            self.missing.append(
                f"they cannot keep their addresses ({some(known)}), which takes one"
                " private network that this host does not use; so rules lead the resolvers to each zone"
            )

    def _describe(self, setup: Setup) -> str:
        zones = list(dict.fromkeys(plain(z) for view in setup.views for z in view.held if z != "localhost."))
        parts = [f"{plural(len(zones), 'zone')} ({some(zones)})"] if zones else []
        if views := [view.name for view in setup.views if view.name]:
            parts.append(f"{plural(len(views), 'view')} ({some(views)})")
        if primaries := self.transfers.primaries.get(setup):
            parts.append(f"a secondary of {some(list(dict.fromkeys(p.machine.name for p in primaries)))}")
        parts += ["a resolver"] * (setup in self._resolvers)
        where = f"{setup.machine.name}, in {display(setup.machine.files.folder)}"
        return f"{where}: {' and '.join(parts) or 'no zone of its own'}"

    def _resolve(self, checks: ViewChecks) -> None:
        """Leads a resolver to the other machines' zones, and to a root."""
        view, setup, stand_in = checks.view, checks.view.setup, self.stand_in
        pointed = {pointer.zone for other in setup.views for pointer in other.pointers}
        has_root = any(pointer.zone == ROOT for pointer in view.pointers)
        whole = self.keeps_addresses and ROOT in self._holders
        forwards = has_root and not self._rules[setup].get(ROOT, "").endswith(stand_in.name)
        for zone, holder in self._holders.items():
            if setup.holds(zone) or zone in pointed or not PLAIN_NAME.fullmatch(zone):
                continue
            if not forwards and (not whole or has_root):
                if not view.catalogs:
                    self.add_rule(setup, zone, "stub", holder.setup.machine.name)
            elif not self._is_delegated(zone):
                continue
            # Which of the holder's views it gets is not known here.
            is_in_all = all(zone in other.zones for other in holder.setup.views if other.held)
            if view.passes_on(zone) and is_in_all and not view.catalogs:
                checks.ask(*checks.sample(zone, holder.setup))
        if not has_root and ROOT not in self._holders:
            self.add_rule(setup, ROOT, "hint", stand_in.name)
            asked = stand_in.serve(ROOT)
            setup.missing.append(
                f"the root servers are outside the lab, so '{stand_in.name}' takes their place"
            )
            if view.passes_on(OUTSIDE) and not any(names.within(OUTSIDE, zone) for zone in view.held):
                checks.ask(asked)

    def _is_delegated(self, zone: str) -> bool:
        """Whether referrals lead to it from the root."""
        parent = next((above for above in names.ancestors(zone) if above in self._holders), None)
        if parent is None:
            return zone == ROOT
        return (zone, "NS") in self._holders[parent].zones[parent].sets and self._is_delegated(parent)


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
