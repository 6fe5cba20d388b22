"""What an unbound.conf serves, whom it relies on, and what of it would shut a lab out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Network, ip_address

from dnsb.core.problems import Pos
from dnsb.core.words import some
from dnsb.images.dns.config import unbound_parser
from dnsb.images.dns.config.bind_parser import Unreadable
from dnsb.images.dns.config.unbound_parser import Clause, Setting
from dnsb.images.dns.propose.machines import ServerFolder
from dnsb.images.dns.propose.setup import NO_REAL_ROOT, Pointer, Pointing, Setup
from dnsb.images.dns.propose.zones import ZoneContent
from dnsb.images.dns.zones import names, rdata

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
        self.setup, self.files, self.inet = Setup(machine, recursive=True), machine.files, inet
        self.clauses = unbound_parser.read(*self.files.main("unbound.conf"), self._include)
        self.server = Clause(
            None, [setting for c in self.clauses if c.name == "server" for setting in c.settings]
        )
        self.files.directory = self.files.absolute(_last(self.server, "directory"))

    def _include(self, include: Setting) -> Iterator[tuple[str, str]]:
        for path in self.files.matches(include.value):
            if (text := self.files.open(path)) is not None:
                yield path, text
            else:
                self.files.made[path] = "# Your file was not found.\n"
                text = f"{path} is not here, so an empty file stands in; put yours under 'volumes'"
                self.setup.lacks(self._at(include), text)

    def _at(self, setting: Setting) -> Pos:
        return self.files.pos(setting.path, setting.start)

    def read(self) -> Setup:
        self._use_own_address()
        self._let_lab_in()
        self._find_other_files()
        self._local_data()
        for clause in self.clauses:
            if clause.head and (zone := self.setup.zone_name(_last(clause, "name") or "..")):
                self._zone(zone, clause, self._at(clause.head))
        return self.setup

    def _zone(self, zone: str, clause: Clause, at: Pos) -> None:
        kinds: dict[str, Pointing] = {
            "forward-zone": "forward",
            "stub-zone": "stub",
            "auth-zone": "secondary",
        }
        keys = ("forward-addr", "forward-host", "stub-addr", "stub-host", "primary", "master", "url")
        targets = [setting.value.partition("@")[0].partition("#")[0] for setting in clause.all(*keys)]
        file = _last(clause, "zonefile")
        if targets and clause.name in kinds:
            self.setup.pointers.append(
                Pointer(zone, kinds[clause.name], targets, at, self.setup.copy(zone, file))
            )
        elif targets:
            self.setup.lacks(at, f"the lab cannot fetch this policy from {some(targets)}; give it a zonefile")
            self.files.find(file or ".")
        elif file:
            content = self.setup.primary(zone, file, at)
            if content and clause.name == "auth-zone" and _last(clause, "for-downstream") != "no":
                self.setup.zones[zone] = content

    def _use_own_address(self) -> None:
        listens = self.server.all("interface", "ip-address")
        port = _last(self.server, "port") or "53"
        given = [listen.value if "@" in listen.value else f"{listen.value}@{port}" for listen in listens]
        addresses = (word.partition("@")[0] for word in given)
        self.setup.addresses = [
            a for a in addresses if rdata.IPV4.fullmatch(a) and not a.startswith(("0.", "127."))
        ]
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

    def _local_data(self) -> None:
        setup = self.setup
        lan = _last(self.server, "unblock-lan-zones") == "yes"
        setup.closed |= {zone for zone in _LOCAL if not (lan and zone.endswith(".in-addr.arpa."))}
        for setting in self.server.all("local-zone"):
            if zone := setup.zone_name(setting.value):
                passes = setting.words[-1].endswith(("transparent", "nodefault", "inform"))
                (setup.opened if passes else setup.closed).add(zone)
        sets: dict[tuple[str, str], list[str]] = {}
        for setting in self.server.all("local-data", "local-data-ptr"):
            # A line that cannot be read gets no check, and Unbound says what is wrong with it.
            with suppress(names.Invalid, ValueError):
                name, kind, data = _record(setting)
                sets.setdefault((name, kind), []).append(data)
        setup.questions += ZoneContent(names.ROOT, None, sets).samples()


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
