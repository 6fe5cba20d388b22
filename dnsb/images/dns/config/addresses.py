"""Puts the lab's addresses into the user's config, where that names the production ones of `stands_for`.

An access list then says of a service what it says in production, be that yes or no.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core.model import Service
from dnsb.images.dns.config.bind_parser import Statement, named
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.unbound_parser import Clause, Setting
from dnsb.images.dns.config.user_config import Span, TextSpan, UserConfig

if TYPE_CHECKING:
    from dnsb.context import Context

Address = IPv4Address | IPv6Address
BIND_PRIMARIES = ("primaries", "masters", "remote-servers")
_BIND_TARGETS = (*BIND_PRIMARIES, "also-notify", "forwarders", "server-addresses", "parental-agents")
_BIND_OWN = (
    "listen-on",
    "match-destinations",
    "allow-query-on",
    "allow-recursion-on",
    "allow-query-cache-on",
)
BIND_QUERY_LISTS = ("allow-query", "allow-recursion", "allow-query-cache")
_BIND_CLIENTS = (
    *BIND_QUERY_LISTS,
    *("acl", "match-clients", "blackhole"),
    *("allow-transfer", "allow-notify", "allow-update", "allow-update-forwarding"),
)
_UNBOUND_TARGETS = ("primary", "master", "allow-notify", "forward-addr", "stub-addr")


class AddressRange(NamedTuple):
    first: Address
    last: Address

    def covers(self, word: str) -> bool:
        address = ip_address(word)
        return address.version == self.first.version and int(self.first) <= int(address) <= int(self.last)


def address_range(word: str) -> AddressRange | None:
    """Of an address, a prefix, `A-B` or NSD's `A&MASK`. BIND's prefixes may be short, as is 10/8."""
    first, dash, last = word.partition("-")
    address, slash, length = word.replace("&", "/").partition("/")
    padding = ".0" * (3 - address.count(".")) if slash and ":" not in address else ""
    try:
        if dash:
            return AddressRange(ip_address(first), ip_address(last))
        network = ip_network(address + padding + slash + length, strict=False)
    except ValueError:
        return None
    return AddressRange(network[0], network[-1])


def covers(word: str, address: str) -> bool:
    return (span := address_range(word)) is not None and span.covers(address)


def single(word: str) -> str | None:
    """The address in its usual spelling, if the word is just one."""
    span = address_range(word)
    return str(span.first) if span and span.first == span.last else None


def is_neighbour(address: str, own: Iterable[str]) -> bool:
    """What BIND's `localnets` is taken to mean in production, whose netmasks no config tells."""
    return any(covers(f"{other}/{64 if ':' in other else 24}", address) for other in own)


def _by_address(context: Context) -> dict[str, Service]:
    services: dict[str, Service] = {}
    for service in context.lab.services.values():
        for address in service.stands_for:
            if not service.rip:
                context.problems.error(f"'{service.name}' has no address to put in place of this", address)
            elif (other := services.setdefault(address, service)) is not service:
                context.problems.error(f"'{other.name}' stands for {address} too", address)
    return services


class Correction(NamedTuple):
    """The lab's addresses that an entry of an access list must gain and lose."""

    gains: list[str]
    loses: list[str]
    why: str


class AddressMap:
    def __init__(self, user_config: UserConfig) -> None:
        self._user_config = user_config
        self._services = user_config.context.shared(_by_address)
        others = {service.name: service for service in self._services.values()}
        others.pop(user_config.service.name, None)
        self._others = list(others.values())

    def service(self, word: str) -> Service | None:
        """The one at an address, which may have a port or a name behind it."""
        return self._services.get(single(word.partition("@")[0].partition("#")[0]) or "")

    def redirect(self, at: Span, words: Iterable[str]) -> None:
        """These words of `at` name servers."""
        for word in words:
            address = word.partition("@")[0].partition("#")[0]
            if (service := self.service(word)) and service.rip != address:
                why = f"'{service.name}' stands for {address}"
                self._user_config.replace(self.span(at, address), str(service.rip), why=why)

    def span(self, at: Span, word: str) -> TextSpan:
        """Where the word stands by itself, and not as a part of a longer address."""
        text, start = self._user_config.text(at.path), at.start - 1
        while (start := text.index(word, start + 1)) < at.end:
            around = text[start - 1 : start] + text[start + len(word) : start + len(word) + 1]
            if not any(mark.isdigit() or mark == "." for mark in around):
                break
        return TextSpan(at.path, start, start + len(word))

    def correction(self, word: str) -> Correction | None:
        gains: list[str] = []
        loses: list[str] = []
        names = []
        for service in self._others:
            source, address = service.stands_for[0], str(service.rip)
            if word == "localnets":
                own = self._user_config.service
                was_in = is_neighbour(source, own.stands_for or (own.addresses if own.subnets else ()))
                is_in = not own.subnets or any(
                    a.network == b.network for a in own.subnets for b in service.subnets
                )
            else:
                was_in, is_in = covers(word, source), covers(word, address)
            if was_in != is_in:
                (gains if was_in else loses).append(address)
                names.append(f"'{service.name}' stands for {source}")
        return Correction(gains, loses, ", ".join(names)) if names else None

    def ranges(self, word: str) -> tuple[list[str], str] | None:
        """What takes the place of an entry, in a language that has ranges and no negation; and why."""
        if not ((span := address_range(word)) and (correction := self.correction(word))):
            return None
        words = [] if span.first == span.last else [word]
        if correction.loses:
            edges = [int(span.first) - 1, *sorted(int(IPv4Address(a)) for a in correction.loses)]
            gaps = zip(edges, [*edges[1:], int(span.last) + 1], strict=True)
            words = [
                f"{IPv4Address(low + 1)}-{IPv4Address(high - 1)}" for low, high in gaps if high > low + 1
            ]
        # A list must not become empty, which Knot takes for everyone.
        return [*correction.gains, *words] or ["0.0.0.0"], correction.why

    def follow(self, primaries: Iterable[str], file: str, start: StartScript) -> None:
        """With its last copy of the zone, a secondary would answer although no transfer works."""
        lab = self._user_config.context.lab
        addresses = filter(None, (single(word.partition("@")[0]) for word in primaries))
        # With production's addresses, a primary that is no service of the lab may be the very mistake.
        if file and (lab.subnets or self._services or any(covers(str(lab.inet), a) for a in addresses)):
            for path in self._user_config.find(file):
                start.omit(path, why="the zone must come from its primary in the lab")


def fit_bind(user_config: UserConfig, statements: Sequence[Statement], start: StartScript) -> None:
    """`statements` are those at every depth."""
    addresses = AddressMap(user_config)
    lists = {block.value: block.children for block in named(statements, *BIND_PRIMARIES) if block.value}
    for block in statements:
        if block.name in _BIND_CLIENTS:
            _correct_bind(user_config, addresses, block.children)
        elif block.name in (*_BIND_TARGETS, *_BIND_OWN) or is_catalog(block):
            for item in block.children:
                addresses.redirect(item, item.words[:1])
        elif block.name == "server":
            addresses.redirect(block, block.words[1:2])
        elif block.name == "zone" and (primaries := block.child(*BIND_PRIMARIES)):
            items = (inner for item in primaries.children for inner in lists.get(item.name, [item]))
            if file := block.child("file"):
                addresses.follow((item.name for item in items), file.value, start)


def allows_nobody(rule: Statement) -> bool:
    return all(item.words == ("none",) for item in rule.children)


def let_lab_into_bind(user_config: UserConfig, options: Sequence[Statement]) -> None:
    """Only a service with `stands_for` has an address that these lists could be meant for."""
    lab = user_config.context.lab
    others = (service for service in lab.services.values() if service is not user_config.service)
    judged = "".join(f"!{service.rip}; " for service in others if service.stands_for)
    networks = "".join(f"{network}; " for network in lab.networks)
    for rule in named(options, *BIND_QUERY_LISTS, "blackhole"):
        if rule.inside is not None and not allows_nobody(rule):
            entry = f"{'!' * (rule.name == 'blackhole')}{{ {judged}{networks}}};"
            user_config.insert(rule.path, rule.inside, entry, why="the service has 'lab_access'")


def is_catalog(zone: Statement) -> bool:
    """Whether it is an entry of `catalog-zones` that has a list of primaries."""
    return zone.name == "zone" and not {"default-primaries", "default-masters"}.isdisjoint(zone.words)


def _correct_bind(user_config: UserConfig, addresses: AddressMap, items: Sequence[Statement]) -> None:
    for item in items:
        _correct_bind(user_config, addresses, item.children)
        word = "".join(item.words).lstrip("!")
        if correction := addresses.correction(word):
            parts = [*(f"!{address}" for address in correction.loses), *correction.gains, word]
            is_one = single(word) and not correction.loses
            text = correction.gains[0] if is_one else f"{{ {'; '.join(parts)}; }}"
            user_config.replace(addresses.span(item, word), text, why=correction.why)


def fit_unbound(user_config: UserConfig, clauses: Sequence[Clause], start: StartScript) -> None:
    addresses = AddressMap(user_config)
    for clause in clauses:
        for setting in clause.all(*_UNBOUND_TARGETS):
            addresses.redirect(setting, setting.words[:1])
        # A policy zone's feed is outside the lab, and its file is all that there is.
        for file in (
            clause.all("zonefile") if clause.name == "auth-zone" and clause.all("primary", "master") else ()
        ):
            addresses.follow(
                (setting.value for setting in clause.all("primary", "master")), file.value, start
            )
    for service in user_config.context.lab.services.values():
        if service.stands_for and service.name != user_config.service.name:
            _give_access(user_config, clauses, service)


def _give_access(user_config: UserConfig, clauses: Sequence[Clause], service: Service) -> None:
    """Unbound goes by the most specific entry, so one for the service's own address settles it."""
    source = service.stands_for[0]
    why = f"'{service.name}' stands for {source}"
    for name in ("access-control", "access-control-view", "access-control-tag"):
        rules = [setting for clause in clauses for setting in clause.all(name) if len(setting.words) > 1]
        rule = most_specific(rules, source)
        if rule:
            user_config.insert(
                rule.path, rule.end, f"{name}: {service.rip} {_data(user_config, rule)}", why=why
            )
        elif rules and name == "access-control":
            user_config.insert(rules[0].path, rules[0].end, f"{name}: {service.rip} refuse", why=why)


def _data(user_config: UserConfig, rule: Setting) -> str:
    """What follows the address, as it is written."""
    return user_config.text(rule.path)[rule.start : rule.end].partition(rule.value)[2].lstrip("\"'").strip()


def most_specific(rules: Iterable[Setting], address: str) -> Setting | None:
    spans = ((address_range(rule.value), rule) for rule in rules)
    sized = {int(span.last) - int(span.first): rule for span, rule in spans if span and span.covers(address)}
    return sized[min(sized)] if sized else None
