"""Whom a named.conf lets in, at which of its addresses, and into which view."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ipaddress import ip_address

from dnsb.images.dns.config.addresses import BIND_QUERY_LISTS, allows_nobody, covers
from dnsb.images.dns.config.bind_listening import listens_at
from dnsb.images.dns.config.bind_parser import Statement, named, walk
from dnsb.images.dns.propose.setup import Asker, ServerAccess, Setup, Treatment, View, real_addresses
from dnsb.images.dns.propose.stand_in import OUTSIDE
from dnsb.images.dns.zones import names

_NO = ("no", "false", "0")
_OWN = ("match-destinations", *(f"{name}-on" for name in BIND_QUERY_LISTS))
_RECURSION = ("allow-recursion", "allow-query-cache", "allow-query")
_CACHE = ("allow-query-cache", "allow-recursion", "allow-query")


def first_word(statement: Statement) -> str:
    return "".join(statement.words[:1])


class BindAccess(ServerAccess):
    def __init__(self, setup: Setup, top: Sequence[Statement]) -> None:
        super().__init__(setup)
        self._top, self._acls = top, {acl.value: acl for acl in named(top, "acl")}
        self._options = [statement for block in named(top, "options") for statement in block.children]
        # Each view's statements, and the `allow-query` of those of its zones that have their own.
        self.scopes: dict[View, Sequence[Statement]] = {}
        self.guards: dict[tuple[View, str], Statement] = {}
        every = list(walk(top))
        self.entries = self.words(*named(every, "match-clients", *BIND_QUERY_LISTS), negated=True)
        is_off = any(rule.value.lower() in _NO for rule in named(self._options, "recursion"))
        is_on = any(rule.value.lower() not in _NO for rule in named(every, "recursion"))
        self.recurses_by_default = (is_on or not is_off) and not any(named(self._options, *BIND_QUERY_LISTS))
        self.places = self.words(*named(self._options, "listen-on", "listen-on-v6"))
        asked_at = filter(self.listens, real_addresses(self.words(*named(every, *_OWN))))
        setup.addresses = real_addresses([*self.places, *asked_at])
        four = self.words(*named(self._options, "listen-on"))
        self.is_local = bool(four) and all(word.startswith("127.") or word == "none" for word in four)

    def words(self, *rules: Statement, negated: bool = False, above: tuple[str, ...] = ()) -> list[str]:
        """The words of these lists, with those of a named list in its place. `negated` ones may count too."""
        words = []
        for item in (item for rule in rules for item in walk(rule.children)):
            word = "".join(item.words).lstrip("!") if negated else first_word(item)
            is_named = word in self._acls and word not in above
            words += (
                self.words(self._acls[word], negated=negated, above=(*above, word)) if is_named else [word]
            )
        return words

    def setting(self, scope: Sequence[Statement], *names: str) -> Statement | None:
        """The first of these that is given. A view's own wins over that in the options."""
        return next((rule for name in names for rule in named([*scope, *self._options], name)), None)

    def listens(self, address: str) -> bool:
        return listens_at(address, self._options, self._top)

    def listener(self, address: str) -> str:
        return f"listen-on{'-v6' * (':' in address)} port 53 {{ {address}; }};"

    def let_in(self, address: str) -> None:
        self.setup.needs_lab_access = True
        self.setup.lacks(None, "it serves only the loopback, so 'lab_access' lets all of the lab in")

    def treat(self, asker: Asker) -> Treatment | None:
        client, is_open = asker.client or asker.at, self.setup.needs_lab_access
        widened = list(named(self._options, *BIND_QUERY_LISTS)) if is_open else []

        def admits(rule: Statement | None, address: str = client) -> bool:
            """No rule at all lets everyone in."""
            if rule is None or (rule in widened and not allows_nobody(rule)):
                return True
            return bool(self._verdict(rule.children, address, self._acls))

        if not is_open and any(map(admits, named(self._options, "blackhole"))):
            return None

        def matches(scope: Sequence[Statement]) -> bool:
            clients, places = (next(named(scope, name), None) for name in ("match-clients", _OWN[0]))
            return admits(clients) and admits(places, asker.at)

        if not (view := next((view for view, scope in self.scopes.items() if matches(scope)), None)):
            return Treatment(refuses=True)
        scope = self.scopes[view]

        def passes(*names: str) -> bool:
            rule = self.setting(scope, *names)
            at = self.setting(scope, *(f"{name}-on" for name in names[:2]))
            is_near = self._is("localnets", client) or names == ("allow-query",)
            return (admits(rule) if rule else is_near) and admits(at, asker.at)

        may_ask, recursion = passes("allow-query"), self.setting(scope, "recursion")
        is_on = recursion is None or recursion.value.lower() not in _NO
        has_cache = passes(*_CACHE) and bool(is_on or self.setting(scope, *_CACHE[:2]))
        hidden = frozenset(
            zone
            for zone in view.all_zones
            if not (admits(self.guards[view, zone]) if (view, zone) in self.guards else may_ask)
        )
        shown = [zone for zone in view.all_zones if zone not in hidden]
        return Treatment(
            [view] if may_ask or shown else [],
            is_on and may_ask and has_cache and passes(*_RECURSION),
            hidden,
            not (has_cache and may_ask) and not any(names.within(OUTSIDE, zone) for zone in shown),
        )

    def _verdict(
        self, items: Sequence[Statement], address: str, acls: Mapping[str, Statement]
    ) -> bool | None:
        """That of the first item that matches, or None."""
        for item in items:
            text = "".join(item.words)
            word = text.lstrip("!")
            if not word:
                matches = bool(self._verdict(item.children, address, acls))
            elif word in acls:
                # Without itself, so that a list that names itself comes to an end.
                others = {name: acl for name, acl in acls.items() if name != word}
                matches = bool(self._verdict(acls[word].children, address, others))
            else:
                matches = self._is(word, address)
            if matches:
                return word == text
        return None

    def _is(self, word: str, address: str) -> bool:
        is_own = address in self.own or ip_address(address).is_loopback
        if word == "localnets":
            return is_own or any(ip_address(address) in network for network in self.networks)
        return word == "any" or (is_own if word == "localhost" else covers(word, address))
