"""What a picture of a lab shows: a card for each service, and the relations between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dnsb import images
from dnsb.core.events import Card, Relation, Topology
from dnsb.core.model import Edge, Service
from dnsb.core.words import plural

if TYPE_CHECKING:
    from dnsb.context import Context

# What a card is, and its colours, where its software does not say.
_OTHER = ("other", "#f1f5f9", "#76828f")
_OUTSIDE = ("outside", "#ffffff", "#76828f")
_SUBNET = ("subnet", "#e0f2fe", "#0284c7")
# The relations of a service to its subnets. By the second, a router hides the subnet.
ON, NAT = "on", "NAT"
_FOR_ZONES = ("delegation", "forward", "stub", "transfer")
_LONGEST_NAME = 32


def shortened(text: str) -> str:
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def some(values: Sequence[str], most: int) -> str:
    shown = ", ".join(". (root)" if value == "." else shortened(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} +{len(values) - most}"


def _card(service: Service, context: Context) -> Card:
    image = service.image
    made = " ".join(filter(None, [image.software, image.version]))
    address = service.ip or service.compose.network_mode or "dynamic address"
    if service.rip != service.ip:
        address = f"{service.ip} (really {service.rip})"
    family, facts = _OTHER, {}
    if service.software:
        with images.software_of(service) as kind:
            family = next(
                (kind.families[role] for role in (*service.roles, "*") if role in kind.families), _OTHER
            )
            facts = dict(kind.facts(service, context))
    facts = {name: values for name, values in {"anycast": service.anycast, **facts}.items() if values}
    software = image.registry or image.dockerfile or made
    copy_of = service.name.rpartition("-")[0] if service.name.endswith(f"-{service.number}") else ""
    roles = ", ".join(service.roles)
    return Card(service.name, *family, roles, software, address, facts, service.machine, copy_of)


def topology_of(context: Context, edges: Sequence[Edge]) -> Topology:
    lab = context.lab
    cards = {name: _card(service, context) for name, service in lab.services.items()}
    subjects: dict[tuple[str, str, str], dict[str, None]] = {}
    for edge in edges:
        if edge.target not in cards:
            cards[edge.target] = Card(edge.target, *_OUTSIDE, "no service of this lab")
        zones = subjects.setdefault((edge.kind, edge.source, edge.target), {})
        if edge.label and edge.kind in (*_FOR_ZONES, "resolver"):
            zones[edge.label] = None
    relations = [Relation(*ends, list(zone_names)) for ends, zone_names in subjects.items()]
    subnets = {}
    for service in lab.services.values():
        for place in service.subnets:
            # No service's name has a space.
            name, (first, *others) = f"subnet {place.network}", lab.subnets[place.network].networks
            subnets[name] = Card(
                name, *_SUBNET, address=str(first), facts={"IPv6": [*map(str, others)]} if others else {}
            )
            relations.append(
                Relation(NAT if place.network in service.nat else ON, service.name, name, place.addresses)
            )
    network = plural(len(subnets), "subnet") if subnets else lab.inet
    everything = [*cards.values(), *subnets.values()]
    return Topology(lab.name, f"{network}{', isolated' if lab.isolated else ''}", everything, relations)


def drawn_ends(lab: Topology) -> list[Relation]:
    """The relations, turned so that a subnet is drawn after its routers and before its other members."""
    counts = Counter(relation.source for relation in lab.relations if relation.kind in (ON, NAT))
    return [
        relation._replace(source=relation.target, target=relation.source)
        if relation.kind == ON and counts[relation.source] == 1
        else relation
        for relation in lab.relations
    ]


def card_lines(card: Card, most: int) -> list[str]:
    """What stands under the name, with at most `most` values of each fact."""
    what = " · ".join(filter(None, [card.role, shortened(card.software)]))
    facts = [f"{name}: {some(values, most)}" for name, values in card.facts.items()]
    return [
        line for line in (what, card.address, card.machine and f"machine: {card.machine}", *facts) if line
    ]
