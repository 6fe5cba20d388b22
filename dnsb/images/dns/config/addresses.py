"""Reads the addresses and access lists in the user's config."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

from dnsb.images.dns.config.bind_parser import Statement, named
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.unbound_parser import Clause, Setting
from dnsb.images.dns.config.user_config import UserConfig

Address = IPv4Address | IPv6Address
BIND_PRIMARIES = ("primaries", "masters", "remote-servers")
BIND_QUERY_LISTS = ("allow-query", "allow-recursion", "allow-query-cache")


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


def omit_last_copy(user_config: UserConfig, primaries: Iterable[str], file: str, start: StartScript) -> None:
    """With its last copy of the zone, a secondary would answer although no transfer works."""
    lab = user_config.context.lab
    addresses = filter(None, (single(word.partition("@")[0]) for word in primaries))
    # With production's addresses, a primary that is no service of the lab may be the very mistake.
    if file and (lab.subnets or any(covers(str(lab.inet), address) for address in addresses)):
        for path in user_config.find(file):
            start.omit(path, why="the zone must come from its primary in the lab")


def omit_binds_copies(user_config: UserConfig, statements: Sequence[Statement], start: StartScript) -> None:
    """`statements` are those at every depth."""
    lists = {block.value: block.children for block in named(statements, *BIND_PRIMARIES) if block.value}
    for zone in named(statements, "zone"):
        if (primaries := zone.child(*BIND_PRIMARIES)) and (file := zone.child("file")):
            items = (inner for item in primaries.children for inner in lists.get(item.name, [item]))
            omit_last_copy(user_config, (item.name for item in items), file.value, start)


def omit_unbounds_copies(user_config: UserConfig, clauses: Sequence[Clause], start: StartScript) -> None:
    """A policy zone keeps its file: its feed is outside the lab."""
    for zone in (clause for clause in clauses if clause.name == "auth-zone"):
        primaries = [setting.value for setting in zone.all("primary", "master")]
        for file in zone.all("zonefile") if primaries else ():
            omit_last_copy(user_config, primaries, file.value, start)


def allows_nobody(rule: Statement) -> bool:
    return all(item.words == ("none",) for item in rule.children)


def let_lab_into_bind(user_config: UserConfig, options: Sequence[Statement]) -> None:
    networks = "".join(f"{network}; " for network in user_config.context.lab.networks)
    for rule in named(options, *BIND_QUERY_LISTS, "blackhole"):
        if rule.inside is not None and not allows_nobody(rule):
            entry = f"{'!' * (rule.name == 'blackhole')}{{ {networks}}};"
            user_config.insert(rule.path, rule.inside, entry, why="the service has 'lab_access'")


def most_specific(rules: Iterable[Setting], address: str) -> Setting | None:
    spans = ((address_range(rule.value), rule) for rule in rules)
    sized = {int(span.last) - int(span.first): rule for span, rule in spans if span and span.covers(address)}
    return sized[min(sized)] if sized else None
