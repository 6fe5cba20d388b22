"""The views of a named.conf: who sees each, and its zones, policies and catalogs."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence

from dnsb.core.problems import Pos
from dnsb.images.dns.config.addresses import BIND_PRIMARIES, BIND_QUERY_LISTS
from dnsb.images.dns.config.bind_parser import Statement, named, walk
from dnsb.images.dns.propose.clients import BindClient, candidates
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

_NO = ("no", "false", "0")
_EMPTY_ZONE = "$TTL 60\n@ SOA localhost. nobody.invalid. 1 3600 600 86400 60\n@ NS localhost.\n"


def first_word(statement: Statement) -> str:
    return "".join(statement.words[:1])


def _is_internet(block: Statement) -> bool:
    return all(word.upper() == "IN" for word in block.words[2:])


class BindViews:
    def __init__(
        self, setup: Setup, top: Sequence[Statement], itself: BindClient, widened: Sequence[Statement]
    ) -> None:
        """`widened` are the options to which the lab adds its network."""
        self._setup, self._files, self._top, self._widened = setup, setup.machine.files, top, widened
        self._itself = itself._replace(own=setup.addresses)
        self._options = [statement for block in named(top, "options") for statement in block.children]
        self._views = [view for view in named(top, "view") if _is_internet(view)]
        self._lists = {block.value: block.children for block in named(top, *BIND_PRIMARIES)}

    def _at(self, statement: Statement) -> Pos:
        return self._files.pos(statement.path, statement.start)

    def read(self) -> None:
        for rule in named(walk(self._top), "also-notify"):
            self._setup.notified += real_addresses(self._targets(rule))
        for rule in named(walk(self._top), "allow-transfer"):
            self._setup.allowed += self._entries(rule)
        for block in self._views:
            client = self._client(block)
            if client is None:
                why = "no address that the lab can ask from is let in by it, and by no view before it"
                self._setup.lacks(self._at(block), f"the view {block.value} goes unchecked: {why}")
            self._serve(self._setup.add_view(block.value, client and client.address), block.children, client)
        if not self._views:
            client = (self._client(None) if self._widened else None) or self._itself
            self._serve(self._setup.add_view("", client.address), self._top, client)

    def _entries(self, rule: Statement, above: tuple[str, ...] = ()) -> Iterator[str]:
        """The words of a list that let someone in, with those of a named list in its place."""
        for word in (first_word(item) for item in walk(rule.children)):
            if (acl := self._itself.acls.get(word)) and word not in above:
                yield from self._entries(acl, (*above, word))
            else:
                yield word

    def _passes(self, client: BindClient, rule: Statement | None) -> bool:
        return client.passes(rule) or (rule in self._widened and not client.address)

    def _setting(self, scope: Sequence[Statement], *names: str) -> Statement | None:
        """The first of these that is given. A view's own wins over that in the options."""
        found = (rule for name in names for rule in named([*scope, *self._options], name))
        return next(found, None)

    def _recurses(self, scope: Sequence[Statement], client: BindClient) -> bool:
        recursion = self._setting(scope, "recursion")
        rules = (
            self._setting(scope, "allow-recursion", "allow-query-cache", "allow-query"),
            self._setting(scope, "allow-query-cache", "allow-recursion", "allow-query"),
        )
        is_on = recursion is None or recursion.value.lower() not in _NO
        return is_on and all(self._passes(client, rule) for rule in rules)

    def _sees(self, client: BindClient, view: Statement) -> bool:
        destinations = view.child("match-destinations")
        servers = [self._itself, *(self._itself._replace(address=a) for a in self._setup.addresses)]
        return client.passes(view.child("match-clients")) and any(s.passes(destinations) for s in servers)

    def _client(self, view: Statement | None) -> BindClient | None:
        """One that gets this view, and if possible its recursion.

        The server itself will do. But where the lab lets it in, it cannot show a mistake in the lists.
        """
        scope = view.children if view else ()
        rules = named([*scope, *self._options], "match-clients", *BIND_QUERY_LISTS)
        addresses = candidates([word for rule in rules for word in self._entries(rule)])
        others = [self._itself._replace(address=a) for a in addresses if a not in self._setup.addresses]
        others = [other for other in others if not any(map(other.passes, named(self._options, "blackhole")))]
        able = [
            client
            for client in ([*others, self._itself] if self._widened else [self._itself, *others])
            if next((block for block in self._views if self._sees(client, block)), None) is view
            and self._passes(client, self._setting(scope, "allow-query"))
        ]
        return next((client for client in able if self._recurses(scope, client)), next(iter(able), None))

    def _serve(self, view: View, scope: Sequence[Statement], client: BindClient | None) -> None:
        view.recursive = client is not None and self._recurses(scope, client)
        if (forwarders := self._setting(scope, "forwarders")) and forwarders.children:
            self._point(view, ROOT, "forward", forwarders)
        for block in named(scope, "zone"):
            if not (zone := self._setup.zone_name(block.value)):
                continue
            block = self._shared(block)
            rule = block.child("allow-query") or self._setting(scope, "allow-query")
            if client and not self._passes(client, rule):
                view.hidden.add(zone)
            self._zone(view, zone, block)
        self._policies(view, self._setting(scope, "response-policy"))
        self._catalogs(view, self._setting(scope, "catalog-zones"))
        for zone in sorted(view.hidden - {p.zone for p in view.policies} - {c.zone for c in view.catalogs}):
            self._setup.guessed.append(f"{plain(zone)} has no checks, as its allow-query refuses the lab")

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
                is_signed = any("key" in item.words for item in self._items(entry))
                view.catalogs.append(CatalogZone(zone, self._targets(entry), self._at(entry), not is_signed))

    def _zone(self, view: View, zone: str, block: Statement) -> None:
        kind, file = (statement.value if (statement := block.child(key)) else "" for key in ("type", "file"))
        if kind in ("primary", "master", "redirect") and file:
            self._primary(view, zone, file, block, kind != "redirect" and _is_internet(block))
        elif kind == "hint" and file:
            if not self._files.find(file) and not file.startswith("/usr/share/dns/"):
                self._setup.guessed.append(f"{file} is not here, so the lab's root hints are used")
        elif kind in ("secondary", "slave") and (primaries := block.child(*BIND_PRIMARIES)):
            copy = self._setup.copy(zone, file)
            view.pointers.append(Pointer(zone, "secondary", self._targets(primaries), self._at(block), copy))
        elif servers := block.child(*BIND_PRIMARIES, "server-addresses", "server-names"):
            self._point(view, zone, "stub", servers)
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
            view.held[zone] = content
            if zone not in view.hidden:
                view.zones[zone] = content

    def _point(self, view: View, zone: str, kind: Pointing, servers: Statement) -> None:
        view.pointers.append(Pointer(zone, kind, self._targets(servers), self._at(servers)))

    def _items(self, servers: Statement) -> list[Statement]:
        """With those of a named list in its place."""
        return [inner for item in servers.children for inner in self._lists.get(first_word(item), [item])]

    def _targets(self, servers: Statement) -> list[str]:
        return list(dict.fromkeys(map(first_word, self._items(servers))))
