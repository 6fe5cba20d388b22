"""Fills a zone from the rules `master`, `file` and `hosts`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network
from itertools import chain, product

from dnsb.context import Context
from dnsb.core.model import Lab
from dnsb.core.problems import Pos, suggest
from dnsb.images.dns.zones import names, rdata, zonefile
from dnsb.images.dns.zones.generate import RecordLimit
from dnsb.images.dns.zones.names import Invalid, plain, shown
from dnsb.images.dns.zones.rdata import DEFAULT_TTL, FIELDS, IPV4
from dnsb.images.dns.zones.rules import FORMS, Rule, items
from dnsb.images.dns.zones.zone import Hierarchy, Record, Zone, address_record

# Each hint costs a comparison with every service, so in a huge lab only the first mistakes get one.
_MOST_COMPARISONS = 200_000
_BETWEEN_COMMAS = re.compile(rf"(?:{rdata.QUOTED}|\\.|[^,])+")
_REVERSE = (".in-addr.arpa.", ".ip6.arpa.")


class RecordMaker:
    def __init__(self, hierarchy: Hierarchy, context: Context) -> None:
        self.hierarchy = hierarchy
        self.context = context
        self.services = context.lab.services
        # Records whose last word is a service or a name in the zone: which, shows once the zone is full.
        self._waiting: list[tuple[Zone, Record, str, Rule]] = []
        self._comparisons = 0
        self._held_back: dict[Zone, list[Iterable[Record]]] = {}
        # Names that may lack their final dot, each with its word, and whether it is in a record's data.
        self._dotless: list[tuple[Zone, str, str, Rule, bool]] = []

    def address(self, word: str) -> str:
        """The address that a target stands for."""
        if service := self.services.get(word):
            if service.ip is None:
                hint = "it leaves its address to Docker, or is not on the lab's network"
                raise Invalid(f"'{word}' has no fixed address", word, hint)
            return service.ip
        if IPV4.fullmatch(word):
            return word
        if ":" in word or not word.strip("0123456789./@"):
            raise Invalid(f"{shown(word)} is not an IPv4 address", word)
        raise Invalid(f"no service named {shown(word)}", word, self._suggest(word))

    def addresses(self, word: str) -> list[str]:
        """All that a server's name or address stands for. An address is only itself."""
        if ":" not in word:
            return self.hierarchy.both(self.address(word)) if word in self.services else [self.address(word)]
        address = rdata.parse("AAAA", [word], names.ROOT)[1] if has_ipv6(self.context.lab) else None
        if address is None:
            raise Invalid(f"{shown(word)} is not an IPv4 address", word, "for IPv6, give the lab an 'inet6'")
        return [address]

    def _address6(self, word: str) -> str:
        if (service := self.services.get(word)) and service.ip6 is None:
            self.address(word)
            hint = None if has_ipv6(self.context.lab) else "give the lab a line like 'inet6: fd00:88::/64'"
            raise Invalid(f"'{word}' has no IPv6 address", word, hint)
        return rdata.parse("AAAA", [(service and service.ip6) or word], names.ROOT)[1]

    def _suggest(self, word: str) -> str | None:
        self._comparisons += len(self.services)
        return suggest(word, self.services) if self._comparisons < _MOST_COMPARISONS else None

    def master(self, zone: Zone, rule: Rule) -> None:
        name, word, *words = rule.words
        owner = self._name(name, zone, rule)
        if word.upper() == "IN" or word.isdigit():
            raise Invalid(f"expected a record type, not {shown(word)}", word, f"write: {FORMS['master']}")
        kind = rdata.type_name(word)
        ttl = DEFAULT_TTL
        if len(words) > 1 and _starts_with_ttl(kind, words, zone.name):
            ttl = rdata.seconds(words.pop(0))
        if kind == "TXT" and words[0] != "\\#" and self.context.lab.like_dnsb:
            words = [piece for word in words for piece in _BETWEEN_COMMAS.findall(word)]
        if kind not in FIELDS or words[0] == "\\#":
            kind, data = rdata.parse(kind, words, zone.name)
            _warn_of_false_quotes(words, rule, self.context)
            self.add(zone, Record(owner, kind, ttl, data, rule))
        elif kind == "A":
            for item in items(words):
                self.add(zone, Record(owner, kind, ttl, self.address(item), rule))
        elif kind == "AAAA":
            for item in items(words):
                self.add(zone, Record(owner, kind, ttl, self._address6(item), rule))
        else:
            for fields in [[item] for item in items(words)] if kind in ("NS", "PTR") else [words]:
                record = Record(owner, kind, ttl, rdata.parse(kind, fields, zone.name)[1].lower(), rule)
                last = fields[-1]
                if kind in ("NS", "MX", "SRV", "CNAME") and (
                    last in self.services or IPV4.fullmatch(last) or ("." not in last and last != "@")
                ):
                    if names.within(owner, zone.name):
                        zone.nodes.setdefault(owner, {})
                    self._waiting.append((zone, record, last, rule))
                    continue
                if kind != "SOA":
                    self._name(last, zone, rule, kind)
                self.add(zone, record)

    def _name(self, word: str, zone: Zone, rule: Rule, kind: str = "") -> str:
        """`kind` is the record's type, if the name is in its data."""
        name = names.absolute(word, zone.name)
        if zone.name != names.ROOT and word[-1] != "." and word != "@":
            # Seldom meant: the zone's name twice over, or a host within a reverse zone.
            is_host = bool(kind) and "." in word and word.rpartition(".")[2].isalpha()
            if names.within(names.absolute(word), zone.name) or (is_host and zone.name.endswith(_REVERSE)):
                self._dotless.append((zone, name, word, rule, bool(kind)))
        return name

    def _warn_of_missing_dots(self) -> None:
        """But not where the name leads somewhere as it stands: a dot would then break what works."""
        owners = {name for _, name, _, _, in_data in self._dotless if not in_data}
        for zone, name, word, rule, _ in self._dotless:
            holders = self.hierarchy.zones.get(self.hierarchy.holder(name) or "", ())
            exists = any(name in holder.nodes or holder.cut_above(name) for holder in holders)
            if not exists or (name in owners and zone in holders):
                hint = f"a name without a final dot is relative to the zone; write '{word}.'"
                self.context.problems.warn(f"{shown(word)} stands for {plain(name)}", rule.at(word), hint)

    def add(self, zone: Zone, record: Record) -> None:
        problems = self.context.problems
        if record.kind == "SOA" and isinstance(record.at, Pos):
            zone.soa_file = record.at.source.path
        if zone in self._held_back:
            self._held_back[zone].append([record])
        elif not names.within(record.name, zone.name):
            message = f"{plain(record.name)} is outside the zone {plain(zone.name)}, so it is left out"
            problems.warn(message, record.at)
        elif record.kind == "SOA" and record.name != zone.name:
            problems.error(f"the SOA record of {plain(zone.name)} must have the name '@'", record.at)
        elif record.kind == "SOA" and zone.get(zone.name, "SOA").keys() - {record.data}:
            problems.error(f"{plain(zone.name)} has a second SOA record", record.at)
        else:
            zone.add(record)

    def file(self, zone: Zone, rule: Rule) -> None:
        budget, at = self.context.shared(RecordLimit), rule.at(rule.words[0])
        path = self.context.inputs.locate(zonefile.unquoted(rule.words[0]), at)
        source = zonefile.load(path, at, self.context)
        zone.files.append(path)
        if zonefile.is_empty(source.text):
            self.context.problems.warn(f"the zone file '{source.name}' is empty", at)
        spent = budget.spent
        records = zonefile.read(source, zone.name, self.context)
        if budget.spent > spent:
            self._held_back.setdefault(zone, []).append(records)
            return
        for record in records:
            self.add(zone, record)

    def generate(self) -> None:
        """Adds what $GENERATE gives, and all after it, once the whole lab is known to fit the limit."""
        held_back, self._held_back = self._held_back, {}
        for zone, parts in held_back.items():
            for record in chain.from_iterable(parts):
                self.add(zone, record)

    def hosts(self, zone: Zone, reverses: Sequence[Zone]) -> None:
        """Names every service, but for names that the user has given an address or an alias."""
        for service in self.services.values():
            if service.ip is None:
                continue
            name = names.host("", service.name, zone.name)
            spellings = [name]
            for other in (names.join(service.name, zone.name), f"{service.hostname}."):
                with suppress(Invalid):
                    if other != name and names.within(other := names.absolute(other), zone.name):
                        spellings.append(other)
            for spelling in spellings:
                self._give_addresses(zone, spelling, self.hierarchy.both(service.ip))
            own = [address for address in service.addresses if address not in service.anycast]
            for address, reverse in product(own or [service.ip], reverses):
                pointer = names.reverse(address)
                if not reverse.nodes.get(pointer) and names.within(pointer, reverse.name):
                    reverse.add(Record(pointer, "PTR", DEFAULT_TTL, spellings[-1]))

    def _give_addresses(self, zone: Zone, name: str, addresses: Sequence[str]) -> None:
        node = zone.nodes.get(name, ())
        if "A" not in node and "CNAME" not in node and name not in zone.cuts:
            for address in addresses[: 1 if "AAAA" in node else None]:
                zone.add(address_record(name, address, DEFAULT_TTL))

    def name_server(
        self, zone: Zone, owner: str, addresses: Sequence[str], like: Record | None = None
    ) -> None:
        """Adds an NS record for the server with these addresses, and its glue."""
        label = self.hierarchy.label(addresses[0])
        name = names.host("ns-", label, owner.removeprefix("*.") or names.ROOT)
        children = self.hierarchy.zones.get(owner, ())
        holders = [zone] if names.within(owner, zone.name) else []
        is_redirected = owner != names.ROOT and any(child.get(owner, "DNAME") for child in children)
        if is_redirected and owner == zone.name:
            # Nothing can be below a DNAME, so the name goes into the zone above.
            above = self.hierarchy.holder(parent := next(names.ancestors(owner)))
            name = names.host("ns-", label, above or parent)
            holders = [other for other in self.hierarchy.zones.get(above or "", ()) if other.verbatim is None]
        elif is_redirected or any(
            child.verbatim is not None and name not in child.nodes for child in children
        ):
            # The child would deny that name, and resolvers would believe it.
            name = names.host("ns-", label, zone.name)
            if name in zone.cuts:
                name = names.host("host-ns-", label, zone.name)
        ttl, at = (like.ttl, like.at) if like else (DEFAULT_TTL, None)
        self.add(zone, Record(owner, "NS", ttl, name, at))
        for holder, address in product(holders, addresses):
            holder.add(address_record(name, address, ttl))

    def settle(self) -> None:
        """Adds the records that name a service. But for NS, a name that the zone has itself comes first."""
        aliases = {(zone, record.name) for zone, record, _, _ in self._waiting if record.kind == "CNAME"}
        # Delegations go first, since they decide where an address may be added.
        for zone, record, word, rule in sorted(self._waiting, key=lambda entry: entry[1].kind != "NS"):
            try:
                self._settle(zone, record, word, aliases)
            except Invalid as failure:
                rule.report(failure, self.context.problems)
        self._warn_of_missing_dots()

    def _settle(self, zone: Zone, record: Record, word: str, aliases: set[tuple[Zone, str]]) -> None:
        is_address = IPV4.fullmatch(word) or (record.kind == "NS" and word.count(":") > 1)
        if word not in self.services and not is_address:
            name = record.data.rpartition(" ")[2]
            by_wildcard = record.kind != "NS" and names.join("*", zone.name) in zone.nodes
            if name not in zone.nodes and not by_wildcard and not self.context.lab.like_dnsb:
                hint = self._suggest(word) or ""
                if not hint.startswith("did"):
                    hint = f"for a name that is meant not to exist, write it in full: {name}"
                also = "" if record.kind == "NS" else f", and no such name in {plain(zone.name)}"
                raise Invalid(f"no service named {shown(word)}{also}", word, hint)
            self.add(zone, record)
        elif record.kind == "NS":
            self.name_server(zone, record.name, self.addresses(word), record)
        else:
            name = names.host("", word, zone.name)
            if name in zone.cuts or (record.kind == "CNAME" and name == record.name):
                name = names.host("host-", word, zone.name)
            if not zone.get(name, "A") and (zone, name) not in aliases:
                self._give_addresses(zone, name, self.addresses(word))
            self.add(zone, record._replace(data=" ".join((*record.data.split()[:-1], name))))


def _warn_of_false_quotes(words: Sequence[str], rule: Rule, context: Context) -> None:
    for word in words:
        if word[0] in "'“‘„" and any(other[-1] in "'”’“" for other in words):
            hint = 'only straight double quotes hold text together: "like this"'
            context.problems.warn(f"the quote in {shown(word)} becomes part of the data", rule.at(word), hint)
            return


def _starts_with_ttl(kind: str, words: Sequence[str], origin: str) -> bool:
    """Whether the first of several words is the optional TTL, and not the start of the data."""
    if not rdata.TTL.fullmatch(words[0]):
        return False
    if words[1] == "\\#":
        return True
    if kind in rdata.STRINGS:
        return words[0].isdigit()
    if kind in FIELDS:
        return len(words) > len(FIELDS[kind]) and words[1][0] != ","
    for start in (0, 1):
        with suppress(Invalid):
            rdata.parse(kind, words[start:], origin)
            return start == 1
    return False


def reverse_zones(lab: Lab) -> list[str]:
    """The smallest that cover the lab's networks, but for one that lies within another."""
    zones = dict.fromkeys(map(_reverse_zone, lab.networks))
    return [zone for zone in zones if zones.keys().isdisjoint(names.ancestors(zone))]


def _reverse_zone(network: IPv4Network | IPv6Network) -> str:
    if network.version == 6:
        return names.reverse(str(network.network_address))[2 * (32 - network.prefixlen // 4) :]
    octets = str(network.network_address).split(".")[: max(1, min(network.prefixlen // 8, 3))]
    return names.reverse(".".join(octets))


def has_ipv6(lab: Lab) -> bool:
    return any(network.version == 6 for network in lab.networks)


def is_domain(zone: Zone, lab: Lab) -> bool:
    return plain(zone.name) == (lab.domain or "").lower().rstrip(".")
