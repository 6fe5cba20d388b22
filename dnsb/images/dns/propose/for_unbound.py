"""What an unbound.conf serves, whom it relies on, and whom it lets in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address

from dnsb.core.problems import Pos
from dnsb.core.words import some
from dnsb.images.dns.config import unbound_parser
from dnsb.images.dns.config.addresses import most_specific, single
from dnsb.images.dns.config.bind_parser import Unreadable
from dnsb.images.dns.config.unbound_parser import Clause, Setting
from dnsb.images.dns.propose.machines import ServerFolder, fragment_folders
from dnsb.images.dns.propose.setup import (
    NO_REAL_ROOT,
    PUT_YOURS,
    Asker,
    Pointer,
    Pointing,
    ResponsePolicy,
    ServerAccess,
    Setup,
    Treatment,
    View,
    has_usual_port,
    real_addresses,
)
from dnsb.images.dns.propose.zones import ZoneContent
from dnsb.images.dns.zones import names, rdata

_MAIN = "/etc/unbound/unbound.conf"
_KINDS: dict[str, Pointing] = {"forward-zone": "forward", "stub-zone": "stub", "auth-zone": "secondary"}
_TLS = ("-tls-upstream", "-ssl-upstream")
_FILES = (
    *("tls-service-key", "tls-service-pem", "trust-anchor-file", "trusted-keys-file", "python-script"),
    *("server-key-file", "server-cert-file", "control-key-file", "control-cert-file"),
)
# Unbound answers for these itself, unless it is told otherwise.
_LOCAL = (
    *("test.", "invalid.", "onion.", "localhost.", "home.arpa.", "10.in-addr.arpa.", "168.192.in-addr.arpa."),
    *(f"{number}.172.in-addr.arpa." for number in range(16, 32)),
)


def read_unbound(machine: ServerFolder) -> Setup:
    try:
        return _UnboundSetup(machine).read()
    except Unreadable as failure:
        raise machine.files.located(failure) from None


class _UnboundAccess(ServerAccess):
    def __init__(self, setup: Setup, server: Clause) -> None:
        port = _last(server, "port") or "53"
        words = [setting.value for setting in server.all("interface", "ip-address")]
        words += ["0.0.0.0", "::"] * (_last(server, "interface-automatic") == "yes")
        super().__init__(
            setup, [word if "@" in word else f"{word}@{port}" for word in words], "interface: {}@53"
        )
        self._server, self._admitted = server, "127.0.0.1"
        self.entries = [rule.value for rule in server.all("access-control", "access-control-view")]

    def let_in(self, address: str) -> None:
        self._admitted = address
        self.setup.options.append(f"access-control: {address} allow")
        self.setup.lacks(None, f"it serves only the loopback, so the lab lets in its own address, {address}")

    def treat(self, asker: Asker) -> Treatment | None:
        client, (common, *views) = asker.client or asker.at, self.setup.views
        action = (
            "allow"
            if client == self._admitted
            else self._chosen("access-control", "action", asker) or "refuse"
        )
        if action in ("deny", "refuse"):
            return Treatment(refuses=True) if action == "refuse" else None
        own = [view for view in views if view.name == self._chosen("access-control-view", "view", asker)]
        return Treatment([*own, common], action.startswith("allow"), refuses=action == "refuse_non_local")

    def _chosen(self, by_client: str, by_interface: str, asker: Asker) -> str:
        """The most specific rule for the client counts, or else one for the interface."""
        rules = self._server.all(f"interface-{by_interface}")
        hosts = ((rule, rule.value.partition("@")[0]) for rule in rules)
        here = (
            rule for rule, host in hosts if host != "lo" and single(host) in (None, asker.at, "0.0.0.0", "::")
        )
        rule = most_specific(self._server.all(by_client), asker.client or asker.at) or next(here, None)
        return rule.words[-1] if rule else ""


class _UnboundSetup:
    def __init__(self, machine: ServerFolder) -> None:
        self.setup, self.files = Setup(machine), machine.files
        self.view = self.setup.add_view()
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
        self.setup.access = _UnboundAccess(self.setup, self.server)
        self.setup.addresses = real_addresses(self.setup.access.places)
        self.setup.sources = real_addresses([rule.value for rule in self.server.all("outgoing-interface")])
        self._drop_tls()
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
            has_tls = any(s.name.endswith(_TLS) and s.value == "yes" for s in clause.settings)
            is_plain = has_usual_port([s.value for s in clause.all(*keys)]) and not (
                has_tls or self.setup.drops_tls
            )
            copy = self.setup.copy(zone, file)
            view.pointers.append(Pointer(zone, _KINDS[clause.name], targets, at, is_plain, copy))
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
        for clause in self.clauses:
            if clause.head and clause.name == "view":
                self._local_data(self.setup.add_view(_last(clause, "name"), self._at(clause.head)), clause)

    def _drop_tls(self) -> None:
        for name in ("tls-upstream", "ssl-upstream"):
            if _last(self.server, name) == "yes":
                self.setup.drops_tls = True
                self.setup.options.append(f"{name}: no")
                self.setup.lacks(
                    self._at(self.server.all(name)[-1]), "no stand-in has TLS, so the lab turns it off"
                )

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
