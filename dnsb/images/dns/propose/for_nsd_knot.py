"""What an nsd.conf or a knot.conf serves, and whom it relies on."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence

from dnsb.core.problems import Pos
from dnsb.core.words import some
from dnsb.images.dns.config import knot_parser, nsd_parser
from dnsb.images.dns.config.bind_parser import Unreadable
from dnsb.images.dns.config.declared import DeclaredZone
from dnsb.images.dns.config.unbound_parser import Clause, Opener, Setting
from dnsb.images.dns.propose.machines import ServerFolder
from dnsb.images.dns.propose.setup import (
    PUT_YOURS,
    CatalogZone,
    Pointer,
    ServerAccess,
    Setup,
    has_usual_port,
    new_secret,
    real_addresses,
)
from dnsb.images.dns.propose.zones import ZoneContent
from dnsb.images.dns.zones import names

_NSD_KEY = 'key:\n  name: "{}"\n  algorithm: hmac-sha256\n  secret: "{}"\n'
_KNOT_KEY = 'key:\n  - id: "{}"\n    algorithm: hmac-sha256\n    secret: "{}"\n'
# Debian packs these apart.
_KNOT_MODULES = ("geoip", "dnstap")


def read_nsd(machine: ServerFolder) -> Setup:
    reader, files = _AuthoritativeSetup(machine), machine.files
    conf = nsd_parser.NsdConf(reader.clauses("nsd.conf", nsd_parser.read))
    files.directory = conf.directory
    rules = [
        rule
        for clause in conf.clauses
        for rule in clause.all("provide-xfr", "request-xfr", "allow-notify", "notify", "allow-query")
    ]
    wanted = [
        word for rule in rules for word in rule.words[rule.words.index(nsd_parser.target(rule)) + 1 :][:1]
    ]
    defined = ["NOKEY", "BLOCKED", *(setting.value for setting in conf.all("key", "name"))]
    reader.stand_in_for_keys(wanted, defined, _NSD_KEY)
    reader.find(conf.all("server", "tls-service-key", "tls-service-pem"))
    listening = [setting.value for setting in conf.listening()] or ["0.0.0.0", "::"]
    # With a line for one address, NSD no longer takes all.
    form = "ip-address: {}@53" + ("" if conf.listening() else "\nip-address: 0.0.0.0")
    reader.listen(listening, conf.last("port") or "53", form)
    reader.serve(conf.zones(files.open(conf.zone_list) or ""), conf.sources())
    if any(clause.all("catalog") for clause in conf.clauses):
        reader.setup.series = "4.12"
    return reader.setup


def read_knot(machine: ServerFolder) -> Setup:
    reader = _AuthoritativeSetup(machine)
    conf = knot_parser.KnotConf(reader.clauses("knot.conf", knot_parser.read))
    wanted = [word for section in ("acl", "remote") for key in conf.all(section, "key") for word in key.words]
    reader.stand_in_for_keys(wanted, [setting.value for setting in conf.all("key", "id")], _KNOT_KEY)
    reader.find([*conf.all("server", "key-file", "cert-file"), *conf.all("mod-geoip", "config-file")])
    listening = [word for setting in conf.listening() for word in setting.words]
    reader.listen(listening, "53", "server:\n  listen: {}@53")
    reader.serve(conf.zones(), conf.sources())
    sections = {clause.name for clause in conf.clauses}
    reader.setup.packages = [f"knot-module-{name}" for name in _KNOT_MODULES if f"mod-{name}" in sections]
    if conf.all("server", "listen-tls", "listen-quic") or conf.all("remote", "tls", "quic"):
        reader.setup.series = "3.4"
    return reader.setup


class _AuthoritativeSetup:
    def __init__(self, machine: ServerFolder) -> None:
        self.setup, self.files = Setup(machine), machine.files
        self.view = self.setup.add_view()
        self._lost: dict[str, Setting] = {}

    def clauses(self, name: str, read: Callable[[str, str, Opener], list[Clause]]) -> list[Clause]:
        try:
            return read(*self.files.main(name), self._include)
        except Unreadable as failure:
            raise self.files.located(failure) from None

    def _include(self, include: Setting) -> Iterator[tuple[str, str]]:
        for path in self.files.matches(posixpath.join(posixpath.dirname(include.path), include.value)):
            if (text := self.files.open(path)) is None:
                self._lost[path] = include
            else:
                yield path, text

    def _at(self, setting: Setting) -> Pos:
        return self.files.pos(setting.path, setting.start)

    def stand_in_for_keys(self, wanted: Iterable[str], defined: Iterable[str], form: str) -> None:
        """What people leave out of a copy is mostly keys, without which the server would not start."""
        known = {key.lower().rstrip(".") for key in defined}
        keys = [key for key in dict.fromkeys(wanted) if key.lower().rstrip(".") not in known]
        for path, include in sorted(self._lost.items(), key=lambda entry: "key" not in entry[0]):
            what = (
                f"a file with new secrets for {some(keys)} stands in" if keys else "the server will not start"
            )
            self.setup.lacks(self._at(include), f"{path} is not here, so {what}; {PUT_YOURS}")
            if keys:
                self.files.made[path] = "".join(form.format(key, new_secret(key.rstrip("."))) for key in keys)
            keys = []

    def find(self, settings: Iterable[Setting]) -> None:
        for setting in settings:
            if setting.value and not self.files.find(setting.value):
                self.setup.lacks(self._at(setting), f"{setting.value} is not here; put it under 'volumes'")

    def listen(self, words: Sequence[str], port: str, form: str) -> None:
        self.setup.addresses = real_addresses(words)
        self.setup.access = ServerAccess(
            self.setup, [word if "@" in word else f"{word}@{port}" for word in words], form
        )

    def serve(self, zones: Iterable[DeclaredZone], sources: Sequence[Setting]) -> None:
        self.setup.sources = real_addresses([word for setting in sources for word in setting.words])
        for declared in zones:
            if zone := self.setup.zone_name(declared.name):
                self._zone(zone, declared, self._at(declared.at))

    def _zone(self, zone: str, declared: DeclaredZone, at: Pos) -> None:
        setup, view = self.setup, self.view
        setup.notified += real_addresses(declared.notified)
        setup.allowed += declared.allowed
        asked = [*declared.primaries, *(declared.member_primaries or ())]
        is_plain = has_usual_port(asked) and not declared.is_secured
        if declared.member_primaries is not None:
            view.catalogs.append(CatalogZone(zone, declared.member_primaries, at, is_plain))
        # These servers answer no question about a catalog.
        if declared.member_primaries is not None or declared.members is not None:
            view.hidden.add(zone)
        elif not declared.is_open:
            view.hidden.add(zone)
            setup.guessed.append(f"{names.plain(zone)} has no checks, as it has an allow-query")
        if declared.primaries:
            copy = setup.copy(zone, declared.file)
            view.pointers.append(Pointer(zone, "secondary", declared.primaries, at, is_plain, copy))
        elif declared.members is not None:
            members = filter(None, map(setup.zone_name, declared.members))
            sets = {(f"{number}.zones.{zone}", "PTR"): [member] for number, member in enumerate(members)}
            view.held[zone] = ZoneContent(zone, None, sets)
        else:
            file = declared.file or f"a zonefile for {declared.name}"
            view.held[zone] = setup.primary(zone, file, at, directory=declared.directory)
            if zone not in view.hidden:
                view.zones[zone] = view.held[zone]
