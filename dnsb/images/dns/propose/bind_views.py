"""The views of a named.conf, each with its zones, policies and catalogs."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from dnsb.core.problems import Pos
from dnsb.images.dns.config.addresses import BIND_PRIMARIES, covers
from dnsb.images.dns.config.bind_parser import Statement, named, walk
from dnsb.images.dns.propose.bind_access import BindAccess, first_word
from dnsb.images.dns.propose.for_zones import STOCK_ZONE
from dnsb.images.dns.propose.setup import (
    CatalogZone,
    Pointer,
    Pointing,
    ResponsePolicy,
    Setup,
    View,
    real_addresses,
)
from dnsb.images.dns.zones.names import ROOT, plain

_UNUSUAL = re.compile(r"(?:^| )(?:key |tls |port (?!53\b))")
_EMPTY_ZONE = "$TTL 60\n@ SOA localhost. nobody.invalid. 1 3600 600 86400 60\n@ NS localhost.\n"


def _is_internet(block: Statement) -> bool:
    return all(word.upper() == "IN" for word in block.words[2:])


class BindViews:
    def __init__(self, setup: Setup, top: Sequence[Statement], access: BindAccess) -> None:
        self._setup, self._files, self._top, self._access = setup, setup.machine.files, top, access
        self._setting = access.setting
        self._views = [view for view in named(top, "view") if _is_internet(view)]
        self._lists = {block.value: block for block in named(top, *BIND_PRIMARIES)}

    def _at(self, statement: Statement) -> Pos:
        return self._files.pos(statement.path, statement.start)

    def read(self) -> None:
        for rule in named(walk(self._top), "also-notify"):
            self._setup.notified += real_addresses(self._targets(rule))
        for rule in named(walk(self._top), "allow-transfer"):
            self._setup.allowed += self._access.words(rule)
        for block in self._views:
            self._serve(self._setup.add_view(block.value, self._at(block)), block.children)
        if not self._views:
            self._serve(self._setup.add_view(), self._top)

    def _serve(self, view: View, scope: Sequence[Statement]) -> None:
        self._access.scopes[view] = scope
        if (forwarders := self._setting(scope, "forwarders")) and forwarders.children:
            self._point(view, ROOT, "forward", forwarders)
        for block in named(scope, "zone"):
            if zone := self._setup.zone_name(block.value):
                block = self._shared(block)
                if rule := block.child("allow-query"):
                    self._access.guards[view, zone] = rule
                self._zone(view, zone, block)
        self._policies(view, self._setting(scope, "response-policy"))
        self._catalogs(view, self._setting(scope, "catalog-zones"))

    def _shared(self, block: Statement) -> Statement:
        """The zone that an `in-view` stands for."""
        link = block.child("in-view")
        zones = (z for view in self._views if link and view.value == link.value for z in view.children)
        return next((zone for zone in named(zones, "zone") if zone.value == block.value), block)

    def _policies(self, view: View, block: Statement | None) -> None:
        for entry in named(block.children if block else (), "zone"):
            words = entry.words[2:]
            override = words[words.index("policy") + 1].lower() if "policy" in words[:-1] else ""
            if zone := self._setup.zone_name(entry.value):
                view.policies.append(ResponsePolicy(zone, override, self._at(entry)))

    def _catalogs(self, view: View, block: Statement | None) -> None:
        for entry in named(block.children if block else (), "zone"):
            if zone := self._setup.zone_name(entry.value):
                view.catalogs.append(
                    CatalogZone(zone, self._targets(entry), self._at(entry), self._is_plain(entry))
                )

    def _zone(self, view: View, zone: str, block: Statement) -> None:
        kind, file = (statement.value if (statement := block.child(key)) else "" for key in ("type", "file"))
        if kind in ("primary", "master", "redirect") and file:
            self._primary(view, zone, file, block, kind != "redirect" and _is_internet(block))
        elif kind == "hint" and file:
            if not self._files.find(file) and not file.startswith("/usr/share/dns/"):
                self._setup.guessed.append(f"{file} is not here, so the lab's root hints are used")
        elif kind in ("secondary", "slave") and (primaries := block.child(*BIND_PRIMARIES)):
            copy = self._setup.copy(zone, file)
            targets, is_plain = self._targets(primaries), self._is_plain(primaries)
            view.pointers.append(Pointer(zone, "secondary", targets, self._at(block), is_plain, copy))
        elif servers := block.child(*BIND_PRIMARIES, "server-addresses", "server-names"):
            if block.child("forwarders") or all(p[:2] != (ROOT, "forward") for p in view.pointers):
                self._point(view, zone, "stub", servers)
            else:
                why = "BIND asks the forwarders instead, unless the zone has 'forwarders { };'"
                self._setup.lacks(self._at(block), f"the stub zone {plain(zone)} goes unchecked: {why}")
        elif (forwarders := block.child("forwarders")) and forwarders.children:
            self._point(view, zone, "forward", forwarders)

    def _primary(self, view: View, zone: str, file: str, block: Statement, is_asked: bool) -> None:
        files = self._files
        is_stock = STOCK_ZONE.fullmatch(posixpath.basename(file))
        if is_stock and not files.find(file):
            # The image has Debian's, and another system's are as good as empty.
            if not files.absolute(file).startswith("/etc/bind/db."):
                files.made[files.absolute(file)] = _EMPTY_ZONE
            return
        form = block.child("masterfile-format") or self._setting((), "masterfile-format")
        content = self._setup.primary(zone, file, self._at(block), is_text=not form or form.value == "text")
        if is_asked and (zone == "localhost." or not is_stock):
            view.held[zone] = view.zones[zone] = content

    def _point(self, view: View, zone: str, kind: Pointing, servers: Statement) -> None:
        view.pointers.append(
            Pointer(zone, kind, self._targets(servers), self._at(servers), self._is_plain(servers))
        )

    def _items(self, servers: Statement) -> list[Statement]:
        """With those of a named list in its place."""
        lists = ((item, self._lists.get(first_word(item))) for item in servers.children)
        return [inner for item, listed in lists for inner in (listed.children if listed else [item])]

    def _targets(self, servers: Statement) -> list[str]:
        return list(dict.fromkeys(map(first_word, self._items(servers))))

    def _is_plain(self, servers: Statement) -> bool:
        lists = filter(None, (self._lists.get(first_word(item)) for item in servers.children))
        parts = (servers, *servers.children, *lists, *self._items(servers), self._setting((), "port"))
        texts = (" ".join(part.words) for part in parts if part)
        keyed = (block.value for block in named(walk(self._top), "server") if block.child("keys"))
        has_key = any(covers(word, a) for word in keyed for a in real_addresses(self._targets(servers)))
        return not has_key and not any(map(_UNUSUAL.search, texts))
