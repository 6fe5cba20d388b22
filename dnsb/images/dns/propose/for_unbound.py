"""What an unbound.conf serves, whom it relies on, and what of it would shut a lab out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Network, ip_address

from dnsb.core.problems import Pos
from dnsb.core.words import some
from dnsb.images.dns.config import unbound_parser
from dnsb.images.dns.config.addresses import covers_network, most_specific
from dnsb.images.dns.config.bind_parser import Unreadable
from dnsb.images.dns.config.unbound_parser import Clause, Setting
from dnsb.images.dns.propose.clients import candidates
from dnsb.images.dns.propose.machines import ServerFolder, fragment_folders
from dnsb.images.dns.propose.setup import (
    NO_REAL_ROOT,
    PUT_YOURS,
    Pointer,
    Pointing,
    ResponsePolicy,
    Setup,
    View,
    real_addresses,
)
from dnsb.images.dns.propose.zones import ZoneContent
from dnsb.images.dns.zones import names, rdata

_MAIN = "/etc/unbound/unbound.conf"
_KINDS: dict[str, Pointing] = {"forward-zone": "forward", "stub-zone": "stub", "auth-zone": "secondary"}
_FILES = (
    *("tls-service-key", "tls-service-pem", "trust-anchor-file", "trusted-keys-file", "python-script"),
    *("server-key-file", "server-cert-file", "control-key-file", "control-cert-file"),
)
# Unbound answers for these itself, unless it is told otherwise.
_LOCAL = (
    *("test.", "invalid.", "onion.", "localhost.", "home.arpa.", "10.in-addr.arpa.", "168.192.in-addr.arpa."),
    *(f"{number}.172.in-addr.arpa." for number in range(16, 32)),
)


def read_unbound(machine: ServerFolder, inet: IPv4Network) -> Setup:
    try:
        return _UnboundSetup(machine, inet).read()
    except Unreadable as failure:
        raise machine.files.located(failure) from None


class _UnboundSetup:
    def __init__(self, machine: ServerFolder, inet: IPv4Network) -> None:
        self.setup, self.files, self.inet = Setup(machine), machine.files, inet
        self.view = self.setup.add_view()
        self.view.recursive = True
        if not os.path.lexists(self.files.folder / "unbound.conf"):
            self._include_fragments()
        self.clauses = unbound_parser.read(*self.files.main(_MAIN), self._include)
        self.server = Clause(
            None, [setting for c in self.clauses if c.name == "server" for setting in c.settings]
        )
        self.files.directory = self.files.absolute(_last(self.server, "directory"))

    def _include_fragments(self) -> None:
        """With `server:` first, a fragment may also hold settings without their clause."""
        files, lines = self.files, []
        for folder in fragment_folders(files.folder):
            if folder == files.folder and files.place == "/etc/unbound":
                files.place += "/unbound.conf.d"
            place = files.place if folder == files.folder else f"{files.place}/{folder.name}"
            lines += [f'server:\ninclude: "{place}/*.conf"\n']
        files.directory = "/etc/unbound"
        files.made[_MAIN] = "".join(lines)
        self.setup.guessed.append("there is no unbound.conf, so one that includes your *.conf is made")

    def _include(self, include: Setting) -> Iterator[tuple[str, str]]:
        for path in self.files.matches(include.value):
            if (text := self.files.open(path)) is not None:
                yield path, text
            else:
                text = f"{path} is not here, so the server will not start; {PUT_YOURS}"
                self.setup.lacks(self._at(include), text)

    def _at(self, setting: Setting) -> Pos:
        return self.files.pos(setting.path, setting.start)

    def read(self) -> Setup:
        self._use_own_address()
        self._let_lab_in()
        self._find_other_files()
        self._local_data(self.view, self.server)
        for clause in self.clauses:
            is_zone = clause.name == "rpz" or clause.name.endswith("-zone")
            if clause.head and is_zone and (zone := self.setup.zone_name(_last(clause, "name") or "..")):
                self._zone(zone, clause, self._at(clause.head))
        self._views()
        return self.setup

    def _zone(self, zone: str, clause: Clause, at: Pos) -> None:
        keys = ("forward-addr", "forward-host", "stub-addr", "stub-host", "primary", "master", "url")
        targets = [setting.value.partition("@")[0].partition("#")[0] for setting in clause.all(*keys)]
        view, file = self.view, _last(clause, "zonefile")
        if _last(clause, "for-downstream") == "no":
            view.hidden.add(zone)
        if targets and clause.name in _KINDS:
            view.pointers.append(Pointer(zone, _KINDS[clause.name], targets, at, self.setup.copy(zone, file)))
        elif targets and not (file and self.files.find(file)):
            text = f"the policy zone {names.plain(zone)} goes unchecked: the lab cannot fetch it from"
            self.setup.lacks(at, f"{text} {some(targets)}; give it a zonefile")
        elif file:
            view.held[zone] = self.setup.primary(zone, file, at)
            if clause.name == "auth-zone" and zone not in view.hidden:
                view.zones[zone] = view.held[zone]
            elif clause.name == "rpz" and clause.all("tags"):
                self.setup.lacks(at, f"the policy zone {names.plain(zone)} goes unchecked: it goes by tags")
            elif clause.name == "rpz":
                view.policies.append(ResponsePolicy(zone, _last(clause, "rpz-action-override"), at))

    def _views(self) -> None:
        """A view has local data alone. So only that is asked of it."""
        rules = self.server.all("access-control-view")
        for clause in self.clauses:
            if not (clause.head and clause.name == "view"):
                continue
            name = _last(clause, "name")
            allowed = self._allowed(rule for rule in rules if rule.words[-1:] == (name,))
            able = (address for address in allowed if self._view_of(address) == name)
            view = self.setup.add_view(name, next(able, None))
            self._local_data(view, clause)
            if view.client is None:
                why = "no address has both it and access to the server"
                self.setup.lacks(self._at(clause.head), f"the view {name} goes unchecked: {why}")
        # The server's own questions would get that view, and not the local data of all.
        if not self.view.client and any(covers_network(rule.value, self.inet) for rule in rules):
            self.view.questions.clear()

    def _use_own_address(self) -> None:
        listens = self.server.all("interface", "ip-address")
        port = _last(self.server, "port") or "53"
        given = [listen.value if "@" in listen.value else f"{listen.value}@{port}" for listen in listens]
        self.setup.addresses = real_addresses(given)
        self.setup.sources = real_addresses([rule.value for rule in self.server.all("outgoing-interface")])
        if "0.0.0.0@53" not in given and (_last(self.server, "interface-automatic"), port) != ("yes", "53"):
            self.setup.options.append("interface: 0.0.0.0@53")
            if listens:
                self.setup.cannot_listen(self._at(listens[0]), [listen.value for listen in listens])
            else:
                self.setup.guessed.append("it listens only on loopback, so the lab adds its own address")
        for name in ("tls-upstream", "ssl-upstream"):
            if _last(self.server, name) == "yes":
                self.setup.options.append(f"{name}: no")
                self.setup.lacks(
                    self._at(self.server.all(name)[-1]), "no stand-in has TLS, so the lab turns it off"
                )

    def _let_lab_in(self) -> None:
        """The most specific rule counts."""
        rules: dict[int, Setting] = {}
        for rule in self.server.all("access-control"):
            with suppress(ValueError):
                if self.inet.subnet_of(network := IPv4Network(rule.value, strict=False)):
                    rules[network.prefixlen] = rule
        if not rules or not rules[max(rules)].words[-1].startswith("allow"):
            self.setup.options.append(f"access-control: {self.inet} allow")
            self.setup.guessed.append(f"its access-control leaves out {self.inet}, so the lab adds that")
            # A question from the server itself could then show no mistake in the list.
            allowed = self._allowed(self.server.all("access-control"))
            self.view.client = next((address for address in allowed if self._view_of(address) is None), "")

    def _allowed(self, rules: Iterable[Setting]) -> Iterator[str]:
        """An address from each of these rules' networks, if the server answers it."""
        access = self.server.all("access-control")
        for address in candidates(rule.value for rule in rules):
            rule = most_specific(access, address)
            if rule and rule.words[-1].startswith("allow"):
                yield address

    def _view_of(self, address: str) -> str | None:
        rule = most_specific(self.server.all("access-control-view"), address)
        return rule.words[-1] if rule else None

    def _find_other_files(self) -> None:
        for setting in self.server.all("root-hints", "tls-cert-bundle"):
            self.files.find(setting.value)
        for clause in self.clauses:
            is_off = clause.name == "remote-control" and _last(clause, "control-enable") != "yes"
            for setting in clause.all(*_FILES):
                if setting.value and not (
                    self.files.find(setting.value) or is_off or "/usr/share/" in setting.value
                ):
                    self.setup.lacks(
                        self._at(setting), f"{setting.value} is not here; put it under 'volumes'"
                    )
        for setting in self.server.all("trust-anchor"):
            if setting.value.startswith(". "):
                self.setup.options.append("val-permissive-mode: yes")
                self.setup.lacks(self._at(setting), NO_REAL_ROOT)

    def _local_data(self, view: View, clause: Clause) -> None:
        lan = _last(self.server, "unblock-lan-zones") == "yes"
        view.closed |= {zone for zone in _LOCAL if not (lan and zone.endswith(".in-addr.arpa."))}
        for setting in clause.all("local-zone"):
            if zone := self.setup.zone_name(setting.value):
                passes = setting.words[-1].endswith(("transparent", "nodefault", "inform"))
                (view.opened if passes else view.closed).add(zone)
        sets: dict[tuple[str, str], list[str]] = {}
        for setting in clause.all("local-data", "local-data-ptr"):
            # A line that cannot be read gets no check, and Unbound says what is wrong with it.
            with suppress(names.Invalid, ValueError):
                name, kind, data = _record(setting)
                sets.setdefault((name, kind), []).append(data)
        view.questions += ZoneContent(names.ROOT, None, sets).samples()


def _record(setting: Setting) -> tuple[str, str, str]:
    name, *words = re.findall(rdata.WORD, setting.value)
    while words and (words[0].isdigit() or words[0].upper() == "IN"):
        del words[0]
    if setting.name == "local-data-ptr":
        name, words = ip_address(name).reverse_pointer, ["PTR", *words]
    kind, *data = words
    kind, text = rdata.parse(rdata.type_name(kind), data, names.ROOT)
    return names.absolute(name), kind, str(text)


def _last(clause: Clause, name: str) -> str:
    settings = clause.all(name)
    return settings[-1].value if settings else ""
