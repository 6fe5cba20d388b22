"""What a named.conf serves, and which files it needs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from dnsb.core.problems import Pos
from dnsb.core.words import some
from dnsb.images.dns.config import bind_parser
from dnsb.images.dns.config.bind_listening import SOURCES, SOURCES_V6
from dnsb.images.dns.config.bind_parser import Statement, named, walk
from dnsb.images.dns.config.retired_options import retired
from dnsb.images.dns.options import RETIRED_OPTIONS
from dnsb.images.dns.propose.bind_access import BindAccess, first_word
from dnsb.images.dns.propose.bind_views import BindViews
from dnsb.images.dns.propose.machines import DEBIAN_PARTS, ServerFolder
from dnsb.images.dns.propose.setup import NO_REAL_ROOT, PUT_YOURS, Setup, new_secret, real_addresses
from dnsb.images.dns.zones.names import ROOT

# Debian's package has these, so the image does.
_STOCK = {*DEBIAN_PARTS, "zones.rfc1918", "bind.keys", "rndc.key"}
# A lab can do without these: keys, and what other systems' packages have.
_DISPENSABLE = re.compile(r"key|secret|tsig|rfc191[28]|crypto-policies|root-hints", re.I)
_OTHER_FILES = ("key-file", "cert-file", "ca-file", "dhparam-file", "bindkeys-file")


def read_bind(machine: ServerFolder) -> Setup:
    try:
        return _BindSetup(machine).read()
    except bind_parser.Unreadable as failure:
        raise machine.files.located(failure) from None


class _BindSetup:
    def __init__(self, machine: ServerFolder) -> None:
        self.setup, self.files = Setup(machine), machine.files
        if not os.path.lexists(self.files.folder / "named.conf"):
            parts = (f'include "/etc/bind/{part}";\n' for part in DEBIAN_PARTS)
            self.files.made["/etc/bind/named.conf"] = "".join(parts)
            self.setup.guessed.append("there is no named.conf, so one like Debian's includes your files")
        main = self.files.main("named.conf")
        # `directory` says where a relative include lies, and may itself stand in an include.
        self._lost: dict[str, Statement] = {}
        self._stock: set[str] = set()
        for options in named(bind_parser.read(*main, self._include), "options"):
            if directory := options.child("directory"):
                self.files.directory = self.files.absolute(directory.value)
        if "named.conf.options" in self._stock:
            self.files.directory = "/var/cache/bind"
        for found in (self._lost, self.files.used, self.files.moved):
            found.clear()
        self.top = bind_parser.read(*self.files.main("named.conf"), self._include)

    def _include(self, include: Statement) -> Iterator[tuple[str, str]]:
        for path in self.files.matches(include.value):
            if (text := self.files.open(path)) is not None:
                yield path, text
            elif path.removeprefix("/etc/bind/") in _STOCK:
                self._stock.add(path.removeprefix("/etc/bind/"))
            else:
                self._lost[path] = include

    def _at(self, statement: Statement) -> Pos:
        return self.files.pos(statement.path, statement.start)

    def read(self) -> Setup:
        self._stand_in_for_includes()
        access = self.setup.access = BindAccess(self.setup, self.top)
        sources = named(walk(self.top), *SOURCES, *SOURCES_V6)
        self.setup.sources = real_addresses([word for rule in sources for word in rule.words])
        self._find_other_files()
        if gone := list(retired(self.top)):
            listed = some(list(dict.fromkeys(statement.name for statement in gone)))
            remedy = f"remove that, or give the service 'allow: {RETIRED_OPTIONS}'"
            self.setup.lacks(self._at(gone[0]), f"BIND no longer has {listed}, so the lab fails; {remedy}")
        BindViews(self.setup, self.top, access).read()
        return self.setup

    def _stand_in_for_includes(self) -> None:
        """What people leave out of a copy is mostly keys, without which named would not start."""
        wanted: dict[str, None] = {}
        defined = {"local-ddns", *(["rndc-key"] if "rndc.key" in self._stock else [])}
        for statement in walk(self.top):
            words = [word.lstrip("!") for word in statement.words]
            if statement.name == "key" and statement.children:
                defined.add(statement.value.rstrip("."))
            elif "key" in words[:-1]:
                wanted[words[words.index("key") + 1]] = None
            elif "keys" in words:
                wanted |= dict.fromkeys(
                    words[1:2] if statement.name == "keys" else map(first_word, statement.children[-1:])
                )
        keys = [key for key in wanted if key.rstrip(".") not in defined]
        inner = [block for block in self.top if block.name != "view"]
        for path, include in sorted(self._lost.items(), key=lambda entry: "key" not in entry[0]):
            nested = any(
                block.path == include.path and block.start < include.start < block.end for block in inner
            )
            here, keys = ([], keys) if nested else (keys, [])
            what = "the server will not start"
            if here or _DISPENSABLE.search(path):
                self.files.made[path] = "".join(map(_key, here)) or "# Your file was not found.\n"
                what = (
                    f"a file with new secrets for {some(here)} stands in"
                    if here
                    else "an empty file stands in"
                )
            self.setup.lacks(self._at(include), f"{path} is not here, so {what}; {PUT_YOURS}")

    def _find_other_files(self) -> None:
        for statement in walk(self.top):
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
                first_word(anchor) == ROOT for anchor in statement.children
            ):
                self.setup.options.append("dnssec-validation no;")
                self.setup.lacks(self._at(statement), NO_REAL_ROOT)


def _key(name: str) -> str:
    return f'key "{name}" {{ algorithm hmac-sha256; secret "{new_secret(name.rstrip("."))}"; }};\n'
