"""Fills a zone from the rules `master`, `file` and `hosts`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Network

from dnsb.context import Context
from dnsb.core.model import Lab
from dnsb.core.problems import suggest
from dnsb.images.dns import names, rdata, zonefile
from dnsb.images.dns.behavior import FORMS, Rule, items
from dnsb.images.dns.names import Invalid, plain, shown
from dnsb.images.dns.rdata import DEFAULT_TTL, FIELDS, IPV4
from dnsb.images.dns.zone import Hierarchy, Record, Zone

# Each hint costs a comparison with every service, so in a huge lab only the first mistakes get one.
_MOST_COMPARISONS = 200_000


class RecordMaker:
    def __init__(self, hierarchy: Hierarchy, context: Context) -> None:
        self.hierarchy = hierarchy
        self.context = context
        self.services = context.lab.services
        # Records whose last word is a service or a name in the zone: which, shows once the zone is full.
        self._waiting: list[tuple[Zone, Record, str, Rule]] = []
        self._comparisons = 0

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
        if words[0] == "\\#" or kind not in FIELDS:
            kind, data = rdata.parse(kind, words, zone.name)
            self.add(zone, Record(owner, kind, ttl, data, rule))
        elif kind == "A":
            for item in items(words):
                self.add(zone, Record(owner, kind, ttl, self.address(item), rule))
        else:
            for fields in [[item] for item in items(words)] if kind in ("AAAA", "NS", "PTR") else [words]:
                record = Record(owner, kind, ttl, rdata.parse(kind, fields, zone.name)[1], rule)
                last = fields[-1]
                if kind in ("NS", "MX", "SRV", "CNAME") and (
                    last in self.services or IPV4.fullmatch(last) or ("." not in last and last != "@")
                ):
                    if names.within(owner, zone.name):
                        zone.nodes.setdefault(owner, {})
                    self._waiting.append((zone, record, last, rule))
                    continue
                if kind not in ("AAAA", "SOA"):
                    self._name(last, zone, rule, data=True)
                self.add(zone, record)

    def _name(self, word: str, zone: Zone, rule: Rule, data: bool = False) -> str:
        name = names.absolute(word, zone.name)
        if zone.name != names.ROOT and word[-1] != "." and word != "@":
            full = names.absolute(word)
            # Seldom meant: the zone's name twice over, or a host within a reverse zone.
            if names.within(full, zone.name) or (data and "." in word and zone.name.endswith(".arpa.")):
                hint = f"a name without a final dot is relative to the zone; write '{word}.'"
                self.context.problems.warn(f"{shown(word)} stands for {plain(name)}", rule.at(word), hint)
        return name

    def add(self, zone: Zone, record: Record) -> None:
        problems = self.context.problems
        if not names.within(record.name, zone.name):
            message = f"{plain(record.name)} is outside the zone {plain(zone.name)}, so it is left out"
            problems.warn(message, record.at)
        elif record.kind == "SOA" and record.name != zone.name:
            problems.error(f"the SOA record of {plain(zone.name)} must have the name '@'", record.at)
        elif record.kind == "SOA" and zone.get(zone.name, "SOA").keys() - {record.data}:
            problems.error(f"{plain(zone.name)} has a second SOA record", record.at)
        else:
            zone.add(record)

    def file(self, zone: Zone, rule: Rule) -> None:

        inputs, at = self.context.inputs, rule.at(rule.words[0])
        source = inputs.source(inputs.locate(zonefile.unquoted(rule.words[0]), at), at)
        if not source.text.strip():
            self.context.problems.warn(f"the zone file '{source.name}' is empty", at)
        for record in zonefile.read(source, zone.name, self.context):
            self.add(zone, record)

    def hosts(self, zone: Zone, reverse: Zone) -> None:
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
                self._give_address(zone, spelling, service.ip)
            pointer = names.reverse(service.rip or service.ip)
            if not reverse.nodes.get(pointer) and names.within(pointer, reverse.name):
                reverse.add(Record(pointer, "PTR", DEFAULT_TTL, spellings[-1]))

    def _give_address(self, zone: Zone, name: str, address: str) -> None:
        node = zone.nodes.get(name, ())
        if "A" not in node and "CNAME" not in node and name not in zone.cuts:
            zone.add(Record(name, "A", DEFAULT_TTL, address))

    def name_server(self, zone: Zone, owner: str, address: str, like: Record | None = None) -> None:
        """Adds an NS record for the server at `address`, and its glue."""
        service = self.hierarchy.by_address.get(address)
        name = names.host("ns-", service.name if service else address, owner.removeprefix("*.") or names.ROOT)
        ttl, at = (like.ttl, like.at) if like else (DEFAULT_TTL, None)
        self.add(zone, Record(owner, "NS", ttl, name, at))
        if names.within(owner, zone.name):
            zone.add(Record(name, "A", ttl, address))

    def settle(self) -> None:
        """Adds the records that name a service. But for NS, a name that the zone has itself comes first."""
        aliases = {(zone, record.name) for zone, record, _, _ in self._waiting if record.kind == "CNAME"}
        # Delegations go first, since they decide where an address may be added.
        for zone, record, word, rule in sorted(self._waiting, key=lambda entry: entry[1].kind != "NS"):
            try:
                self._settle(zone, record, word, aliases)
            except Invalid as failure:
                rule.report(failure, self.context.problems)

    def _settle(self, zone: Zone, record: Record, word: str, aliases: set[tuple[Zone, str]]) -> None:
        if word not in self.services and not IPV4.fullmatch(word):
            name = record.data.rpartition(" ")[2]
            if name not in zone.nodes and (
                record.kind == "NS" or names.join("*", zone.name) not in zone.nodes
            ):
                hint = self._suggest(word) or ""
                if not hint.startswith("did"):
                    hint = f"for a name that is meant not to exist, write it in full: {name}"
                also = "" if record.kind == "NS" else f", and no such name in {plain(zone.name)}"
                raise Invalid(f"no service named {shown(word)}{also}", word, hint)
            self.add(zone, record)
        elif record.kind == "NS":
            self.name_server(zone, record.name, self.address(word), record)
        else:
            name = names.host("", word, zone.name)
            if name in zone.cuts or (record.kind == "CNAME" and name == record.name):
                name = names.host("host-", word, zone.name)
            if not zone.get(name, "A") and (zone, name) not in aliases:
                self._give_address(zone, name, self.address(word))
            self.add(zone, record._replace(data=" ".join((*record.data.split()[:-1], name))))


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


def reverse_zone(inet: IPv4Network) -> str:
    """The smallest in-addr.arpa zone that covers the network."""
    octets = str(inet.network_address).split(".")[: max(1, min(inet.prefixlen // 8, 3))]
    return names.reverse(".".join(octets))


def is_domain(zone: Zone, lab: Lab) -> bool:
    return plain(zone.name) == (lab.domain or "").lower().rstrip(".")
