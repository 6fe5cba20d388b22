"""What a named.conf serves, whom it relies on, and what of it would shut a lab out."""

from __future__ import annotations

import os
import posixpath
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Network
from secrets import token_bytes

from dnsb.core.problems import Pos
from dnsb.core.words import some
from dnsb.images.dns.config import bind_parser
from dnsb.images.dns.config.bind_parser import Statement
from dnsb.images.dns.config.retired_options import retired
from dnsb.images.dns.propose.machines import DEBIAN_PARTS, ServerFolder
from dnsb.images.dns.propose.setup import NO_REAL_ROOT, Pointer, Pointing, Setup
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.images.dns.zones.rdata import IPV4

_PRIMARIES = ("primaries", "masters", "remote-servers")
# Debian's package has these, so the image does.
_STOCK = {*DEBIAN_PARTS, "zones.rfc1918", "bind.keys", "rndc.key"}
_STOCK_ZONES = {"db.local", "db.127", "db.0", "db.255", "db.empty"}
# Red Hat's, for the same zones.
_BUILT_IN = {*_STOCK_ZONES, "named.localhost", "named.loopback", "named.empty"}
_CLIENTS = ("allow-query", "allow-recursion", "allow-query-cache")
_OWN_ADDRESSES = ("allow-query-on", "allow-recursion-on", "allow-query-cache-on")
_SOURCES = {"query-source": "address *", "transfer-source": "*", "notify-source": "*"}
_OTHER_FILES = ("key-file", "cert-file", "ca-file", "dhparam-file", "bindkeys-file")
_NO = ("no", "false", "0")


# A question comes from the server's own address, which these all match.
_ITSELF = ("any", "localhost", "localnets")


def read_bind(machine: ServerFolder, inet: IPv4Network) -> Setup:
    try:
        return _BindSetup(machine, inet).read()
    except bind_parser.Unreadable as failure:
        raise machine.files.located(failure) from None


class _BindSetup:
    def __init__(self, machine: ServerFolder, inet: IPv4Network) -> None:
        self.setup, self.files, self.inet = Setup(machine), machine.files, inet
        if not os.path.lexists(self.files.folder / "named.conf"):
            parts = (f'include "/etc/bind/{part}";\n' for part in DEBIAN_PARTS)
            self.files.made["/etc/bind/named.conf"] = "".join(parts)
            self.setup.guessed.append("there is no named.conf, so one like Debian's includes your files")
        main = self.files.main("named.conf")
        # `directory` says where a relative include lies, and may itself stand in an include.
        self._lost: dict[str, Statement] = {}
        for options in bind_parser.named(bind_parser.read(*main, self._include), "options"):
            if directory := options.child("directory"):
                self.files.directory = self.files.absolute(directory.value)
        self._lost.clear()
        self.files.used.clear()
        self.top = bind_parser.read(*self.files.main("named.conf"), self._include)
        self.options = [
            statement for block in bind_parser.named(self.top, "options") for statement in block.children
        ]
        self.acls = {acl.value: acl for acl in bind_parser.named(self.top, "acl")}

    def _include(self, include: Statement) -> Iterator[tuple[str, str]]:
        for path in self.files.matches(include.value):
            if (text := self.files.open(path)) is not None:
                yield path, text
            elif path.removeprefix("/etc/bind/") not in _STOCK:
                self._lost[path] = include

    def _at(self, statement: Statement) -> Pos:
        return self.files.pos(statement.path, statement.start)

    def _admits(self, rule: Statement | None) -> bool:
        return admits(rule, self.acls, self.inet)

    def read(self) -> Setup:
        self._stand_in_for_includes()
        self._let_lab_in()
        self._use_own_address()
        self._find_other_files()
        if gone := list(retired(self.top)):
            listed = some(list(dict.fromkeys(statement.name for statement in gone)))
            self.setup.lacks(self._at(gone[0]), f"BIND no longer has {listed}, so the lab runs without")
        views = list(bind_parser.named(self.top, "view"))
        seen = next((view for view in views if self._is_seen(view)), None)
        for view in views:
            if view is not seen:
                self._zones(view.children, asked=False)
                remedy = "for checks of it, make 'inet' a network that it is the first to match"
                self.setup.lacks(self._at(view), f"the lab does not see the view {view.value}; {remedy}")
        if seen or not views:
            self._serve(seen.children if seen else self.top, in_view=bool(seen))
        return self.setup

    def _is_seen(self, view: Statement) -> bool:
        is_internet = all(word.upper() == "IN" for word in view.words[2:])
        return is_internet and all(
            self._admits(view.child(f"match-{x}")) for x in ("clients", "destinations")
        )

    def _serve(self, scope: Sequence[Statement], *, in_view: bool) -> None:
        settings = {statement.name: statement for statement in (*self.options, *scope)}
        recursion = settings.get("recursion")
        self.setup.recursive = recursion is None or recursion.value.lower() not in _NO
        # The lab's options do not reach into a view.
        refusing = [
            statement
            for statement in bind_parser.named(scope, *_CLIENTS)
            if in_view and not self._admits(statement)
        ]
        for rule in refusing:
            self.setup.recursive = False
            self.setup.lacks(
                self._at(rule), f"{rule.name} refuses the lab; make 'inet' a network that it lists"
            )
        if (forwarders := settings.get("forwarders")) and forwarders.children:
            self._point(ROOT, "forward", forwarders)
        self._zones(scope, asked=all(rule.name != "allow-query" for rule in refusing))

    def _zones(self, scope: Sequence[Statement], *, asked: bool) -> None:
        for block in bind_parser.named(scope, "zone"):
            if zone := self.setup.zone_name(block.value):
                rule = block.child("allow-query")
                if asked and rule and not self._admits(rule):
                    self.setup.closed.add(zone)
                    self.setup.guessed.append(
                        f"{plain(zone)} has no checks, as its allow-query refuses the lab"
                    )
                self._zone(zone, block, asked and self._admits(rule))

    def _zone(self, zone: str, block: Statement, asked: bool) -> None:
        kind, file = (statement.value if (statement := block.child(key)) else "" for key in ("type", "file"))
        if shared := block.child("in-view"):
            views = (view for view in bind_parser.named(self.top, "view") if view.value == shared.value)
            for other in (
                zone_statement
                for view in views
                for zone_statement in bind_parser.named(view.children, "zone")
            ):
                if other.value == block.value and not other.child("in-view"):
                    self._zone(zone, other, asked)
        elif kind in ("primary", "master", "redirect") and file:
            self._primary(zone, file, block, asked and kind != "redirect")
        elif kind == "hint" and file:
            if not self.files.find(file) and not file.startswith("/usr/share/dns/"):
                self.setup.guessed.append(f"{file} is not here, so the lab's root hints are used")
        elif not asked:
            return
        elif kind in ("secondary", "slave") and (primaries := block.child(*_PRIMARIES)):
            copy = self.setup.copy(zone, file)
            self.setup.pointers.append(
                Pointer(zone, "secondary", self._targets(primaries), self._at(block), copy)
            )
        elif servers := block.child(*_PRIMARIES, "server-addresses", "server-names"):
            self._point(zone, "stub", servers)
        elif (forwarders := block.child("forwarders")) and forwarders.children:
            self._point(zone, "forward", forwarders)

    def _primary(self, zone: str, file: str, block: Statement, asked: bool) -> None:
        if not self.files.find(file) and self.files.absolute(file).removeprefix("/etc/bind/") in _STOCK_ZONES:
            return
        form = block.child("masterfile-format") or next(
            bind_parser.named(self.options, "masterfile-format"), None
        )
        content = self.setup.primary(zone, file, self._at(block), is_text=not form or form.value == "text")
        is_in = all(word.upper() == "IN" for word in block.words[2:])
        if (
            content
            and asked
            and is_in
            and (zone == "localhost." or posixpath.basename(file) not in _BUILT_IN)
        ):
            self.setup.zones[zone] = content

    def _point(self, zone: str, kind: Pointing, servers: Statement) -> None:
        self.setup.pointers.append(Pointer(zone, kind, self._targets(servers), self._at(servers)))

    def _targets(self, servers: Statement) -> list[str]:
        """With the addresses of a named list in its place."""
        lists = {
            statement.value: statement.children for statement in bind_parser.named(self.top, *_PRIMARIES)
        }
        items = (statement for item in servers.children for statement in lists.get(_first(item), [item]))
        return list(dict.fromkeys(map(_first, items)))

    def _stand_in_for_includes(self) -> None:
        """What people leave out of a copy is mostly keys, without which named would not start."""
        wanted: dict[str, None] = {}
        defined = {"rndc-key", "local-ddns"}
        for statement in bind_parser.walk(self.top):
            words = [word.lstrip("!") for word in statement.words]
            if statement.name == "key" and statement.children:
                defined.add(statement.value.rstrip("."))
            elif "key" in words[:-1]:
                wanted[words[words.index("key") + 1]] = None
            elif "keys" in words:
                wanted |= dict.fromkeys(
                    words[1:2] if statement.name == "keys" else map(_first, statement.children[-1:])
                )
        keys = [key for key in wanted if key.rstrip(".") not in defined]
        inner = [block for block in self.top if block.name != "view"]
        for path, include in sorted(self._lost.items(), key=lambda entry: "key" not in entry[0]):
            nested = any(
                block.path == include.path and block.start < include.start < block.end for block in inner
            )
            here, keys = ([], keys) if nested else (keys, [])
            self.files.made[path] = "".join(map(_key, here)) or "# Your file was not found.\n"
            what = f"a file with new secrets for {some(here)}" if here else "an empty file"
            self.setup.lacks(
                self._at(include), f"{path} is not here, so {what} stands in; put yours under 'volumes'"
            )

    def _let_lab_in(self) -> None:
        for rule in bind_parser.named(self.options, *_CLIENTS, *_OWN_ADDRESSES):
            # Whoever allows recursion to nobody means that.
            if not self._admits(rule) and [_first(item) for item in rule.children] != ["none"]:
                self.setup.options.append(f"{rule.name} {{ localnets; }};")
                self.setup.lacks(
                    self._at(rule), f"{rule.name} leaves out {self.inet}, so the lab's network stands in"
                )
        for rule in bind_parser.named(self.options, "blackhole"):
            if self._admits(rule):
                self.setup.options.append("blackhole { none; };")
                self.setup.lacks(self._at(rule), f"blackhole covers {self.inet}, so the lab empties it")

    def _use_own_address(self) -> None:
        listens = list(bind_parser.named(self.options, "listen-on"))
        given = [_first(item) for rule in listens for item in rule.children]
        self.setup.addresses = [
            word for word in given if IPV4.fullmatch(word) and not word.startswith("127.")
        ]
        usual = [rule for rule in listens if rule.words[1:] in ((), ("port", "53"))]
        if listens and not any(map(self._admits, usual)):
            self.setup.options.append("listen-on { any; };")
            self.setup.cannot_listen(self._at(listens[0]), given)
        for rule in bind_parser.named(self.options, *_SOURCES):
            if address := next(filter(IPV4.fullmatch, rule.words), None):
                self.setup.options.append(f"{rule.name} {_SOURCES[rule.name]};")
                self.setup.lacks(
                    self._at(rule), f"the lab cannot send from {address}, so its own address stands in"
                )
        if notified := [
            rule for rule in bind_parser.named(bind_parser.walk(self.top), "also-notify") if rule.children
        ]:
            targets = some(list(dict.fromkeys(word for rule in notified for word in self._targets(rule))))
            self.setup.lacks(
                self._at(notified[0]), f"no NOTIFY leaves the lab for {targets}; nothing needs it"
            )

    def _find_other_files(self) -> None:
        for statement in bind_parser.walk(self.top):
            if (
                statement.name in _OTHER_FILES
                and not self.files.find(statement.value)
                and self.files.absolute(statement.value) not in self.files.made
                and "/etc/ssl/certs/" not in statement.value
            ):
                self.setup.lacks(
                    self._at(statement), f"{statement.value} is not here; put it under 'volumes'"
                )
            elif statement.name == "key-directory":
                for path in self.files.matches(f"{statement.value}/K*"):
                    self.files.find(path)
            elif statement.name in ("trust-anchors", "managed-keys", "trusted-keys") and any(
                _first(anchor) == ROOT for anchor in statement.children
            ):
                self.setup.options.append("dnssec-validation no;")
                self.setup.lacks(self._at(statement), NO_REAL_ROOT)


def _first(statement: Statement) -> str:
    return "".join(statement.words[:1])


def _key(name: str) -> str:
    return f'key "{name}" {{ algorithm hmac-sha256; secret "{b64encode(token_bytes(32)).decode()}"; }};\n'


def admits(rule: Statement | None, acls: Mapping[str, Statement], inet: IPv4Network) -> bool:
    """No rule at all admits it."""
    return rule is None or bool(_verdict(rule.children, acls, inet))


def _verdict(items: Sequence[Statement], acls: Mapping[str, Statement], inet: IPv4Network) -> bool | None:
    """That of the first item that matches, or None."""
    for item in items:
        text = "".join(item.words)
        word = text.lstrip("!")
        if not word:
            matches = bool(_verdict(item.children, acls, inet))
        elif word in acls:
            # Without itself, so that a list that names itself comes to an end.
            others = {name: acl for name, acl in acls.items() if name != word}
            matches = bool(_verdict(acls[word].children, others, inet))
        else:
            matches = word in _ITSELF or _covers(word, inet)
        if matches:
            return word == text
    return None


def _covers(word: str, inet: IPv4Network) -> bool:
    """BIND lets a prefix leave out its last octets, as in 10/8."""
    address, _, length = word.partition("/")
    padded = address + ".0" * (3 - address.count("."))
    try:
        return inet.subnet_of(IPv4Network(f"{padded}/{length or 32}", strict=False))
    except ValueError:
        return False
