"""Puts the servers into one lab, with a stand-in for all that they would ask outside it."""

from __future__ import annotations

from collections.abc import Sequence
from ipaddress import IPv4Network

from dnsb.core.inputs import display
from dnsb.core.words import plural, some
from dnsb.images.dns.propose.setup import Pointer, Setup
from dnsb.images.dns.propose.zones import PLAIN_NAME, Question, ZoneContent, file_rule, questions, read_zone
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.interfaces.proposal import Existing, Proposal

_TITLES = {"bind": "BIND", "unbound": "Unbound"}
_OPTIONS_FILE = "/usr/local/etc/lab.conf.options"
_ROLES = {"forward": "forwarder", "stub": "server", "secondary": "primary"}
# What the stand-in holds where it has no file of the user's. No resolver keeps this name to itself.
_OUTSIDE = "outside.example."
_MARK = "stand-in"


class DnsProposal(Proposal):
    def __init__(self, existing: Existing, setups: Sequence[Setup], inet: IPv4Network) -> None:
        title = _TITLES[setups[0].machine.software]
        kind = f"{title}'s config" if len(setups) == 1 else f"{len(setups)} DNS servers"
        super().__init__(existing, kind, roomy=True)
        self.inet = inet
        self.keeps_addresses = inet != existing.inet
        self.by_address = {a: setup for setup in setups for a in (*setup.addresses, *setup.machine.addresses)}
        self.holders = {
            zone: setup for setup in reversed(setups) for zone in setup.zones if zone != "localhost."
        }
        # BIND recurses unless it is told not to, so a server with zones counts only if there is no other.
        recursive = [setup for setup in setups if setup.recursive]
        self.resolvers = [
            setup for setup in recursive if setup.pointers or not self._zones_of(setup)
        ] or recursive
        # `dnsb dig` asks the first resolver.
        self.setups = sorted(setups, key=lambda setup: setup not in self.resolvers)
        self.stand_in = _MARK
        while any(setup.machine.name == self.stand_in for setup in setups):
            self.stand_in += "-2"
        # The stand-in's rules by zone, and each machine's own.
        self.served: dict[str, str] = {}
        self.rules: dict[str, dict[str, str]] = {setup.machine.name: {} for setup in setups}
        self._add_servers()
        self._tell_findings()

    def _zones_of(self, setup: Setup) -> list[str]:
        return [zone for zone in setup.zones if zone in self.holders]

    def _add_servers(self) -> None:
        for setup in self.setups:
            self._ask(setup, [*questions(setup.zones), *setup.questions])
            for pointer in setup.pointers:
                self._follow(setup, pointer)
        for setup in self.resolvers:
            self._resolve(setup)
        for setup in self.setups:
            self._add_server(setup)
        if self.served:
            self.add_service(self.stand_in, "bind", ref="std:auth", behavior=_lines(self.served))
        self.settings["inet"] = str(self.inet)
        if self.keeps_addresses and str(self.inet[1]) in self.by_address:
            self.settings["gateway"] = str(self.inet[-2])

    def _tell_findings(self) -> None:
        alone = len(self.setups) == 1
        for setup in self.setups:
            self.found.append(self._describe(setup))
            self.guessed += (text if alone else f"{setup.machine.name}: {text}" for text in setup.guessed)
        self.missing += dict.fromkeys(text for setup in self.setups for text in setup.missing)
        if self.keeps_addresses:
            self.found.append(
                f"their addresses, which they keep; do not run this lab on a host that uses {self.inet}"
            )
        elif not alone and self.by_address:
            self.missing.append(
                f"they cannot keep their addresses ({some(list(self.by_address))}), which takes one"
                " private network that this host does not use; so rules lead the resolvers to each zone"
            )

    def _describe(self, setup: Setup) -> str:
        zones = [plain(zone) for zone in self._zones_of(setup)]
        parts = [f"{plural(len(zones), 'zone')} ({some(zones)})"] if zones else []
        parts += ["a resolver"] * (setup in self.resolvers)
        where = f"{setup.machine.name}, in {display(setup.machine.files.folder)}"
        return f"{where}: {' and '.join(parts) or 'no zone that the lab can ask for'}"

    def _add_server(self, setup: Setup) -> None:
        machine = setup.machine
        options = "".join(f"{line}\n" for line in dict.fromkeys(setup.options))
        is_bind = machine.software == "bind"
        self.add_service(
            machine.name,
            machine.software,
            ref="std:recursor" if setup in self.resolvers else None,
            address=machine.addresses[0] if self.keeps_addresses else None,
            volumes=machine.files.volumes(),
            files=machine.files.made | ({_OPTIONS_FILE: options} if options and is_bind else {}),
            extra_conf=None if is_bind else options,
            behavior=_lines(self.rules[machine.name]),
        )

    def _ask(self, setup: Setup, asked: Sequence[Question]) -> None:
        for question in asked:
            self.add_check(**question.check(setup.machine.name))

    def _rule(self, setup: Setup, zone: str, kind: str, target: str) -> None:
        self.rules[setup.machine.name].setdefault(zone, f"{plain(zone)} {kind} {target}")

    def _follow(self, setup: Setup, pointer: Pointer) -> None:
        zone, kind, addresses, at, copy = pointer
        # A rule for it would make the server a resolver.
        if kind != "secondary" and not setup.recursive:
            return
        peer = next(
            (owner for a in addresses if (owner := self.by_address.get(a)) and owner is not setup), None
        )
        holder = peer or (self.holders.get(zone) if kind == "secondary" else None)
        content = (holder and holder.zones.get(zone)) or copy
        if peer and self.keeps_addresses and peer.machine.addresses[0] in addresses:
            asked = _sample(content)
        elif not PLAIN_NAME.fullmatch(zone):
            setup.lacks(at, f"{some(addresses)} cannot be reached, and no rule can name {plain(zone)}")
            return
        elif peer and kind != "secondary":
            # A primary would not know its secondary by the new address, so that case goes to the stand-in.
            self._rule(setup, zone, kind, peer.machine.name)
            asked = _sample(content)
        else:
            self._rule(setup, zone, kind, self.stand_in)
            asked = self._serve(zone, content)
            whose = "" if zone == ROOT else f" of {plain(zone)}"
            text = f"the {_ROLES[kind]}{whose} at {some(addresses)} is outside the lab"
            setup.lacks(at, f"{text}, so '{self.stand_in}' takes its place; give that the records you need")
        if kind == "secondary" or (asked and setup.passes_on(asked[0].name)):
            self._ask(setup, asked)
        elif asked:
            setup.guessed.append(
                f"it answers for {plain(asked[0].name)} itself, so its {kind} zone has no check"
            )

    def _serve(self, zone: str, content: ZoneContent | None) -> list[Question]:
        """Gives the stand-in a zone, and returns a question that shows it."""
        # It is read again as the rule will read it, which may not find what it includes.
        if content and content.file and not read_zone(content.file, zone, self.existing).mistakes:
            rule, asked = file_rule(zone, content.file, self.existing), _sample(content)
        else:
            name = _OUTSIDE if zone == ROOT else zone
            rule = f"{plain(zone)} master {_OUTSIDE if zone == ROOT else '@'} TXT {_MARK}"
            asked = [Question(name, "TXT", [_MARK])]
        return asked if self.served.setdefault(zone, rule) == rule else [Question(zone, "SOA")]

    def _resolve(self, setup: Setup) -> None:
        """Leads a resolver to the other machines' zones, and to a root."""
        pointed = {pointer.zone for pointer in setup.pointers}
        whole = self.keeps_addresses and ROOT in self.holders
        forwards = ROOT in pointed and not self.rules[setup.machine.name].get(ROOT, "").endswith(
            self.stand_in
        )
        for zone, holder in self.holders.items():
            if zone in setup.zones or zone in pointed or not PLAIN_NAME.fullmatch(zone):
                continue
            if not forwards and (not whole or ROOT in pointed):
                self._rule(setup, zone, "stub", holder.machine.name)
            elif not self._is_delegated(zone):
                continue
            if setup.passes_on(zone):
                self._ask(setup, _sample(holder.zones[zone]))
        if ROOT not in pointed and ROOT not in self.holders:
            self._rule(setup, ROOT, "hint", self.stand_in)
            asked = self._serve(ROOT, None)
            setup.missing.append(
                f"the root servers are outside the lab, so '{self.stand_in}' takes their place"
            )
            if setup.passes_on(_OUTSIDE) and not any(names.within(_OUTSIDE, zone) for zone in setup.zones):
                self._ask(setup, asked)

    def _is_delegated(self, zone: str) -> bool:
        """Whether referrals lead to it from the root."""
        parent = next((above for above in names.ancestors(zone) if above in self.holders), None)
        if parent is None:
            return zone == ROOT
        return (zone, "NS") in self.holders[parent].zones[parent].sets and self._is_delegated(parent)


def _sample(content: ZoneContent | None) -> list[Question]:
    return (content.samples() or [Question(content.zone, "SOA")])[:1] if content else []


def _lines(rules: dict[str, str]) -> str:
    return "".join(f"{rule}\n" for rule in rules.values())
