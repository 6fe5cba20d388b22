"""A part of stage 6: reads `subnets`, and gives each service its addresses on them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from dnsb.core.model import INET, PACKAGE_CACHE, ROUTER, Interface, Subnet
from dnsb.core.problems import LabError, Problems, error, position, suggest
from dnsb.core.values import Map, Text, listed
from dnsb.output.state import State
from dnsb.pipeline.job import Job
from dnsb.pipeline.results import UnresolvedLab
from dnsb.pipeline.variables import Filler
from dnsb.targets.generate import placement

Network = TypeVar("Network", bound=IPv4Network | IPv6Network)
SUBNETS_HINT = "add a line like 'subnets: {office: 192.168.1.0/24}' at the top"
# It names an interface in each container, where the engine's own are lo, eth0 and so on.
_NAME = re.compile(r"(?!(?:lo|all|default|eth\d+)$)[A-Za-z][A-Za-z0-9_-]{0,14}")
_NOT_UNICAST = tuple(
    map(
        ip_network,
        ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "::/8", "fe80::/9", "ff00::/8"),
    )
)


class AssignedAddress(Text):
    """An address that dnsb chose, so a later pass may choose again."""

    __slots__ = ()


class Membership(NamedTuple):
    """The subnets that a service joins, and the addresses that it asks for on each."""

    name: str
    is_router: bool
    addresses: Mapping[str, Sequence[Text]]


def is_unicast(network: IPv4Network | IPv6Network) -> bool:
    return not any(network.overlaps(other) for other in _NOT_UNICAST)


def address_of(text: Text) -> IPv4Address | IPv6Address:
    with suppress(ValueError):
        if "%" not in text:
            return ip_address(text)
    hint = "leave the length out: the subnet gives it" if "/" in text else None
    raise error(f"'{text}' is not an IP address", text, hint)


def read(
    job: Job, unresolved: UnresolvedLab, inet: IPv4Network, inet6: IPv6Network | None
) -> dict[str, Subnet]:
    """With `inet` among them, as the first. Empty if the lab has none."""
    if not unresolved.doc.get("subnets"):
        for config in (config for config in unresolved.builds.values() if config.get("subnets")):
            raise error("this lab has no subnets", config.key("subnets"), SUBNETS_HINT)
        return {}
    written = Filler(job, unresolved.doc, unresolved).key(unresolved.doc["subnets"], None, "subnets")
    if written is None:
        raise LabError([])
    problems, subnets = Problems(), {INET: Subnet(inet, inet6)}
    for name, networks in written.items():
        with problems.collect():
            _check_name(name)
            subnet = _subnet(name, listed(networks), inet6)
            for other_name, other in subnets.items():
                for mine, theirs in zip(subnet[:2], other[:2], strict=True):
                    if mine and theirs and mine.overlaps(theirs):
                        owner = f"'{INET}'" if other_name == INET else f"the subnet '{other_name}'"
                        at = next((text for text in listed(networks) if ip_network(text) == mine), name)
                        raise error(f"{mine} overlaps {theirs} of {owner}", at)
            subnets[str(name)] = subnet
    problems.check()
    return subnets


def _check_name(name: str) -> None:
    if name == INET:
        raise error(f"'{INET}' is the name of the lab's own network", name, "give this subnet another")
    if not _NAME.fullmatch(name):
        hint = "use up to 15 letters, digits, '_' and '-', with a letter first; not lo, all, default or eth0"
        raise error(f"'{name}' cannot name a subnet, since it also names a network interface", name, hint)


def _subnet(name: str, texts: Sequence[Text], inet6: IPv6Network | None) -> Subnet:
    networks = list(map(_network, texts))
    four = [network for network in networks if isinstance(network, IPv4Network)]
    six = [network for network in networks if isinstance(network, IPv6Network)]
    if len(four) != 1 or len(six) > 1:
        hint = f"write '{name}: 192.0.2.0/24', or '{name}: [192.0.2.0/24, \"2001:db8::/64\"]'"
        raise error(f"the subnet '{name}' needs one IPv4 network, and may have one IPv6 network", name, hint)
    if six and six[0].num_addresses < four[0].num_addresses:
        raise error(
            f"{six[0]} has fewer addresses than {four[0]}", texts[networks.index(six[0])], "/64 is usual"
        )
    if inet6 and not six:
        # The first 32 bits of `inet6`, then the IPv4 network: so it is stable without being stored.
        six = [IPv6Network((int(inet6[0]) >> 96 << 96 | int(four[0][0]) << 64, 64))]
    return Subnet(four[0], six[0] if six else None, position(name))


def network_of(text: str, parse: Callable[..., Network], what: str, example: str) -> Network:
    try:
        network = parse(text, strict=False)
    except ValueError:
        network = None
    if network is None or "/" not in text or "%" in text:
        raise error(f"'{text}' is not {what}", text, f"write one like {example}")
    if network.network_address != ip_address(text.partition("/")[0]):
        raise error(f"'{text}' does not start its network", text, f"did you mean '{network}'?")
    return network


def _network(text: Text) -> IPv4Network | IPv6Network:
    network = network_of(text, ip_network, "a network", "192.0.2.0/24")
    if not is_unicast(network):
        raise error(f"{text} has addresses that no host can have: loopback, link-local or multicast", text)
    return network


def requests(job: Job, unresolved: UnresolvedLab, subnets: Mapping[str, Subnet]) -> dict[str, Membership]:
    """By service, for all that are on the lab's network. The package cache needs no subnet."""
    filler, problems = Filler(job, unresolved.doc, unresolved), Problems()
    requests = {}
    for name, config in unresolved.builds.items():
        with problems.collect():
            joined = _texts(config, "subnets", name, filler)
            is_cache = name == PACKAGE_CACHE and unresolved.doc.get("package_cache")
            if joined and is_cache:
                raise error("the package cache is on no subnet: it serves them all", config.key("subnets"))
            if joined and not placement(config).attached:
                hint = "its 'network_mode' or 'networks' takes it off the network that carries them"
                raise error(f"'{name}' cannot be on subnets", config.key("subnets"), hint)
            if placement(config).attached and not is_cache:
                addresses = _by_subnet(name, joined, _texts(config, "address", name, filler), subnets)
                requests[name] = Membership(name, _is_router(unresolved, name, filler), addresses)
    problems.check()
    return requests


def _texts(config: Map, key: str, service: str, filler: Filler) -> list[Text]:
    """What dnsb put there in an earlier pass is not the user's."""
    values = [value for value in listed(config.get(key)) if not isinstance(value, AssignedAddress)]
    if not all(isinstance(value, str) for value in values):
        raise error(f"'{key}' must be one value, or a list of them", config.key(key))
    return [filler.text(value, service) for value in values]


def _is_router(unresolved: UnresolvedLab, name: str, filler: Filler) -> bool:
    # Later stages report what is wrong with the image.
    with suppress(LabError):
        if isinstance(image := unresolved.builds[name].get("image"), Text):
            return unresolved.images.named(filler.text(image, name)).software == ROUTER
    return False


def _by_subnet(
    service: str, joined: Sequence[Text], addresses: Sequence[Text], subnets: Mapping[str, Subnet]
) -> dict[str, list[Text]]:
    result: dict[str, list[Text]] = {}
    for name in joined or [Text(INET)]:
        if name not in subnets:
            raise error(f"no subnet named '{name}'", name, suggest(name, subnets))
        if name in result:
            raise error(f"'{service}' is on '{name}' already", name)
        result[str(name)] = []
    for text in addresses:
        if not text:
            raise error("in a lab with subnets, Docker cannot choose an address", text, "leave 'address' out")
        address = address_of(text)
        home = next((name for name in subnets if any(address in net for net in subnets[name].networks)), None)
        if home not in result:
            places = " or ".join(
                f"'{name}' ({', '.join(map(str, subnets[name].networks))})" for name in result
            )
            hint = f"it is in '{home}': add that to the 'subnets' of '{service}'" if home else None
            raise error(f"{text} is outside {places}", text, hint)
        result[home].append(text)
    return result


def on_inet(request: Membership) -> Text | None:
    """The address in `inet` that it asks for."""
    asked = [text for text in request.addresses.get(INET, ()) if ":" not in text]
    if len(asked) > 1:
        raise error(f"a service has one IPv4 address in '{INET}'", asked[1], "on a subnet it may have more")
    return asked[0] if asked else None


def assign(
    requests: Mapping[str, Membership],
    subnets: Mapping[str, Subnet],
    in_inet: Mapping[str, str],
    state: State,
    problems: Problems,
) -> dict[str, tuple[Interface, ...]]:
    """Each service's interfaces. On `inet` it has its address of `in_inet`."""
    kept = state.section("subnets")
    places: dict[str, dict[str, Interface]] = {}
    for name, subnet in subnets.items():
        members = [request for request in requests.values() if name in request.addresses]
        holders = _fixed(name, subnet, members)
        first = in_inet if name == INET else _first_addresses(name, subnet, members, holders, kept, problems)
        places[name] = {
            member.name: _interface(name, subnet, member, first[member.name], holders)
            for member in members
            if member.name in first
        }
    return {
        service: tuple(places[name][service] for name in request.addresses)
        for service, request in requests.items()
        if all(service in places[name] for name in request.addresses)
    }


def _fixed(name: str, subnet: Subnet, members: Sequence[Membership]) -> dict[str, Text]:
    """Who asks for each address, with the place where it does."""
    holders: dict[str, Text] = {}
    four = subnet.network
    special = {four[0]: "network", four[-1]: "broadcast"} if four.num_addresses > 2 else {}
    for member in members:
        for text in member.addresses[name]:
            address = address_of(text)
            if isinstance(address, IPv4Address) and address in special:
                raise error(f"{text} is the {special[address]} address of {four}", text)
            if other := holders.get(str(address)):
                hint = (
                    "with 'count', put ${index} in it" if other.pos == text.pos else f"that is at {other.pos}"
                )
                raise error(f"{text} is already the address of '{other}'", text, hint)
            holders[str(address)] = Text.at(member.name, text.pos)
    return holders


def _first_addresses(
    name: str,
    subnet: Subnet,
    members: Sequence[Membership],
    fixed: Collection[str],
    kept: dict[str, dict[str, str]],
    problems: Problems,
) -> dict[str, str]:
    """Each member's first IPv4 address. One that asks for none keeps what it had."""
    network, taken = subnet.network, set(fixed)
    before = {service: text for service, text in kept.get(name, {}).items() if _is_host(text, network)}
    first: dict[str, str] = {}
    for member in members:
        if asked := [text for text in member.addresses[name] if ":" not in text]:
            first[member.name] = str(asked[0])
        elif (earlier := before.get(member.name)) in taken:
            problems.warn(
                f"'{member.name}' gets a new address on '{name}': another service now has {earlier}"
            )
        elif earlier:
            first[member.name] = earlier
            taken.add(earlier)
    # Routers come first, since people expect one at the lowest address.
    for member in sorted(members, key=lambda member: not member.is_router):
        if member.name not in first:
            free = (text for text in _candidates(network, member, set(before.values())) if text not in taken)
            if not (address := next(free, None)):
                message = f"{network} has no address left for '{member.name}'"
                raise error(message, subnet.pos, f"give '{name}' a larger network")
            first[member.name] = address
            taken.add(address)
    kept[name] = {**{service: text for service, text in before.items() if text not in taken}, **first}
    return first


def _is_host(text: str, network: IPv4Network) -> bool:
    address = IPv4Address(text)
    return address in network and (network.num_addresses <= 2 or address not in (network[0], network[-1]))


def _candidates(network: IPv4Network, member: Membership, earlier: Collection[str]) -> Iterator[str]:
    """The lowest two are left for routers, and a removed service's comes last, since it may return."""
    hosts = chain(islice(network.hosts(), 0 if member.is_router else 2, None), islice(network.hosts(), 2))
    return chain((text for text in map(str, hosts) if text not in earlier), sorted(earlier))


def _interface(
    name: str, subnet: Subnet, member: Membership, first: str, fixed: Mapping[str, Text]
) -> Interface:
    asked = [str(address_of(text)) for text in member.addresses[name]]
    six = next((text for text in asked if ":" in text), None)
    if subnet.network6 and not six and (holder := fixed.get(six := paired(first, subnet.network6))):
        raise error(f"{six} is the address of '{member.name}', since it goes with {first}", holder)
    return Interface(name, first, six, first, more=tuple(text for text in asked if text not in (first, six)))


def paired(address: str, network6: IPv6Network) -> str:
    """It follows from the IPv4 one, so it is stable without being stored.

    Where there is room, the two read alike: fd00::10:88:0:3 goes with 10.88.0.3.
    """
    if network6.prefixlen <= 64:
        return str(network6[int("".join(octet.zfill(4) for octet in address.split(".")), 16)])
    return str(network6[int(IPv4Address(address)) % network6.num_addresses])
