"""Stage 6: the addresses. A service keeps its address from one build to the next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Network
from itertools import chain

from dnsb.core.inputs import digest
from dnsb.core.model import INET, PACKAGE_CACHE, cache_mode, is_private
from dnsb.core.problems import LabError, error, position
from dnsb.core.values import Text
from dnsb.output import repair
from dnsb.output.state import State
from dnsb.pipeline import subnets
from dnsb.pipeline.check_keys import check_lab, misspelling, require
from dnsb.pipeline.job import Job
from dnsb.pipeline.results import Addresses, OutputDir, UnresolvedLab
from dnsb.pipeline.subnets import AssignedAddress, Membership, network_of, paired
from dnsb.pipeline.unknown_keys import UnknownKeys
from dnsb.pipeline.variables import Filler
from dnsb.pipeline.variant_network import network_for
from dnsb.targets.generate import placement

# The network's own address, the gateway, and .2, which is left for a static address.
_FIRST_FREE = 3
_LONGEST_NAME = 63
# Before a service's name, among the kept addresses: the one that carries its subnets.
_CARRIER = "_carrier-"
# Unique local addresses, and the two ranges for documentation.
_PRIVATE = tuple(map(IPv6Network, ("fc00::/7", "2001:db8::/32", "3fff::/20")))


def plan(job: Job, unresolved: UnresolvedLab) -> tuple[UnresolvedLab, OutputDir]:
    UnknownKeys(job, unresolved).check_top_level()
    unresolved = _fill_in(job, unresolved, "name", "demo")
    if suffix := ("" if job.variant.is_first else job.variant.suffix) + job.options.suffix:
        name = unresolved.doc["name"]
        unresolved = unresolved.put("name", Text.at(_suffixed(name, suffix), name.pos))
    project = job.options.project(job.path, unresolved.doc["name"])
    if job.makes_keys:
        repair.open_own(project)
    output_dir = OutputDir(project, State.load(project, job.problems))
    if suffix:
        unresolved = _fill_in(job, unresolved, "inet", "10.88.0.0/24")
        inet = unresolved.doc["inet"]
        taken = [subnet.network for subnet in subnets.read(job, unresolved, network(inet), None).values()]
        own = network_for(job, unresolved.doc, network(inet), taken, output_dir.state)
        unresolved = unresolved.put("inet", Text.at(str(own), inet.pos))
    return assign(job, unresolved, output_dir.state), output_dir


def _suffixed(name: str, suffix: str) -> str:
    whole = name + suffix
    return (
        whole if len(whole) <= _LONGEST_NAME else f"{whole[: _LONGEST_NAME - 7]}-{digest(whole.encode())[:6]}"
    )


def _fill_in(job: Job, unresolved: UnresolvedLab, key: str, example: str) -> UnresolvedLab:
    doc = unresolved.doc
    if key not in doc and misspelling(doc, key):
        raise LabError([])
    require(doc, key, example)
    return unresolved._replace(doc=check_lab(doc.put(key, Filler(job, doc, unresolved).text(doc[key]))))


def network(inet: str) -> IPv4Network:
    network = network_of(inet, IPv4Network, "an IPv4 network", "10.88.0.0/24")
    unusable = network.is_loopback or network.is_link_local or network.is_reserved or inet.startswith("0.")
    if not is_private(network) or unusable:
        hint = "use a part of 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 or 100.64.0.0/10"
        raise error(f"'{inet}' is not a private network", inet, hint)
    return network


def assign(job: Job, unresolved: UnresolvedLab, state: State) -> UnresolvedLab:
    unresolved = _fill_in(job, unresolved, "inet", "10.88.0.0/24")
    inet = network(unresolved.doc["inet"])
    if unresolved.doc.get("gateway"):
        unresolved = _fill_in(job, unresolved, "gateway", "10.88.0.254")
    gateway = int(_gateway(unresolved, inet))
    inet6 = None
    if "inet6" in unresolved.doc:
        unresolved = _fill_in(job, unresolved, "inet6", "fd00:88::/64")
        inet6 = _network6(unresolved.doc["inet6"], inet)
    routed = subnets.read(job, unresolved, inet, inet6)
    members = subnets.requests(job, unresolved, routed) if routed else {}
    static, automatic, dynamic, written = _requests(job, unresolved, inet, members)
    # On a network that spans machines, Swarm takes an address for each of them.
    dynamic += machines if (machines := len(unresolved.doc.get("machines") or ())) > 1 else 0
    kept = state.section("addresses")
    usable = range(int(inet.network_address) + 2, int(inet.broadcast_address))
    remembered = {name: _number(text) for name, text in kept.items() if _number(text) in usable}
    remembered = {name: number for name, number in remembered.items() if number != gateway}
    holders = dict(static)
    waiting = []
    for name in automatic:
        number = remembered.get(name)
        if number is not None and number not in holders:
            holders[number] = name
        else:
            waiting.append(name)
            if number is not None:
                what = "carrier address" if name.startswith(_CARRIER) else "address"
                taken = f"'{holders[number]}' now has {_text(number)}"
                job.problems.warn(f"'{name.removeprefix(_CARRIER)}' gets a new {what}: {taken}")
    reserved = _dynamic_range(unresolved, inet, dynamic, holders | {gateway: ""}) if dynamic else range(0)
    free = (
        address
        for address in _free(usable, holders, set(remembered.values()), reserved)
        if address != gateway
    )
    for name in waiting:
        if (number := next(free, None)) is None:
            raise _too_small(unresolved, inet, len(static) + len(automatic) + len(reserved), len(reserved))
        holders[number] = name
    dynamic_range = f"{_text(reserved.start)}/{33 - len(reserved).bit_length()}" if reserved else None
    real = {name: _text(number) for number, name in holders.items()}
    for name in list(kept):
        if name not in remembered or remembered[name] in holders or remembered[name] in reserved:
            del kept[name]
    kept.update(real)
    places = subnets.assign(members, routed, real, state, job.problems)
    builds = unresolved.builds.copy()
    first = {**real, **{name: str(interfaces[0].address) for name, interfaces in places.items()}}
    for name in (name for name in unresolved.builds if name in first):
        if not (name in members and any(members[name].addresses.values())):
            assigned = AssignedAddress.at(first[name], position(name))
            builds[name] = builds[name].put("address", written.get(name) or assigned)
    real = {
        name: real[_CARRIER + name] if name in members else real[name] for name in first if name in builds
    }
    planned = Addresses(real, dynamic_range, inet6, subnets=routed, places=places)
    if inet6 and not routed:
        cache = PACKAGE_CACHE if cache_mode(unresolved.doc.get("package_cache")) else None
        real6 = {name: paired(address, inet6) for name, address in real.items() if name != cache}
        planned = planned._replace(real6=real6)
    return unresolved.put("builds", builds)._replace(addresses=planned)


def _gateway(unresolved: UnresolvedLab, inet: IPv4Network) -> IPv4Address:
    if not (text := unresolved.doc.get("gateway")):
        return inet.network_address + 1
    with suppress(ValueError):
        if inet.network_address < IPv4Address(text) < inet.broadcast_address:
            return IPv4Address(text)
    hint = f"write one like {inet.broadcast_address - 1}"
    raise error(f"'{text}' is not the address of a host in {inet}", text, hint)


def _requests(
    job: Job, unresolved: UnresolvedLab, inet: IPv4Network, members: Mapping[str, Membership]
) -> tuple[dict[int, str], list[str], int, dict[str, Text]]:
    """Static addresses with their holders; who needs one; how many are left to Docker; what users wrote."""
    static: dict[int, str] = {}
    automatic: list[str] = []
    dynamic = 0
    written: dict[str, Text] = {}
    filler = Filler(job, unresolved.doc, unresolved)
    for name, config in unresolved.builds.items():
        if name in members and INET not in members[name].addresses:
            continue
        address = subnets.on_inet(members[name]) if name in members else config.get("address")
        if isinstance(address, AssignedAddress) or not isinstance(address, Text):
            address = None
        attached, given = placement(config)
        if not attached:
            if address:
                job.problems.error(f"'{name}' is not on the lab's network, so it has no address", address)
            continue
        if address is not None or given is not None:
            with job.problems.collect():
                address = _one_address(*(filler.text(t, name) for t in (given, address) if t is not None))
                if given is not None:
                    _refuse_outside(address, inet)
                if not address:
                    dynamic += 1
                    continue
                number = _static(job, unresolved, address, inet, static)
                written[name] = address
                if number is not None:
                    static[number] = name
                    continue
        elif name not in members and not isinstance(config.get("address", ""), str | None):
            hint = "only a service on 'subnets' can have several"
            job.problems.error("'address' must be a single value", config.key("address"), hint)
        automatic.append(name)
    _refuse_shared_outside(job, unresolved, written, static)
    # Last, so that services get the addresses that they would have without subnets.
    return static, [*automatic, *(_CARRIER + name for name in members)], dynamic, written


def _one_address(first: Text, *other: Text) -> Text:
    """Compose's `ipv4_address` counts as `address`."""
    if other and other[0] != first:
        hint = f"'address' is at {other[0].pos}; keep one of the two"
        raise error(f"this address is not the service's 'address', '{other[0]}'", first, hint)
    return first


def _refuse_outside(text: Text, inet: IPv4Network) -> None:
    with suppress(ValueError):
        if IPv4Address(text) in inet:
            return
    raise error(f"'{text}' is not an address of the lab's network {inet}", text)


def _static(
    job: Job, unresolved: UnresolvedLab, text: Text, inet: IPv4Network, static: dict[int, str]
) -> int | None:
    """The address as a number; None if it lies outside the network."""
    try:
        address = IPv4Address(text)
    except ValueError:
        raise error(
            f"'{text}' is not an IPv4 address", text, f"write one like {inet.network_address + 2}"
        ) from None
    if address not in inet:
        hint = "${ip} and DNS data keep it; the container gets another, ${rip}"
        job.problems.warn(f"{text} is outside the lab's network {inet}", text, hint)
        return None
    special = {
        inet.network_address: "network",
        _gateway(unresolved, inet): "gateway",
        inet.broadcast_address: "broadcast",
    }
    if address in special:
        raise error(f"{text} is the {special[address]} address of {inet}", text)
    if int(address) in static:
        raise _duplicate(unresolved, text, static[int(address)])
    return int(address)


def _refuse_shared_outside(
    job: Job, unresolved: UnresolvedLab, written: dict[str, Text], static: dict[int, str]
) -> None:
    inside = set(static.values())
    holders: dict[str, str] = {}
    for name, address in written.items():
        if name not in inside and holders.setdefault(address, name) != name:
            job.problems.extend(_duplicate(unresolved, address, holders[address]).problems)


def _duplicate(unresolved: UnresolvedLab, address: Text, holder: str) -> LabError:
    config = unresolved.builds[holder]
    first = position(placement(config).address or config["address"])
    hint = "with 'count', put ${index} in the address" if first == address.pos else f"that is at {first}"
    return error(f"{address} is already the address of '{holder}'", address, hint)


def _free(usable: range, holders: dict[int, str], remembered: set[int], reserved: range) -> Iterator[int]:
    """A removed service's address comes last: it may return, and its container may still be running."""
    fresh = (number for number in usable[1:] if number not in remembered)
    return (
        number
        for number in chain(fresh, sorted(remembered))
        if number not in holders and number not in reserved
    )


def _dynamic_range(
    unresolved: UnresolvedLab, inet: IPv4Network, needed: int, holders: dict[int, str]
) -> range:
    """The highest aligned block that holds no planned address. Docker skips a block's first and last."""
    start, end = int(inet.network_address), int(inet.broadcast_address) + 1
    least = 1 << (needed + 1).bit_length()
    # Roomy where that is possible, since a change of the range recreates the whole network.
    for size in (max(least, min(inet.num_addresses // 16, 256)), least):
        for low in range(end - size, start + _FIRST_FREE - 1, -size):
            if not any(number in holders for number in range(low, low + size)):
                return range(low, low + size)
    raise _too_small(unresolved, inet, len(unresolved.builds) - needed + least, least)


def _too_small(unresolved: UnresolvedLab, inet: IPv4Network, needed: int, reserved: int) -> LabError:
    prefix = min(32 - (needed + _FIRST_FREE).bit_length(), inet.prefixlen - 1)
    room = max(0, inet.num_addresses - _FIRST_FREE - 1)
    taker = "Swarm" if len(unresolved.doc.get("machines") or ()) > 1 else "'address: \"\"'"
    part = f" ({reserved} of them in one block, for {taker})" if reserved else ""
    message = f"{inet} is too small: the lab needs {needed} addresses{part}, and it has room for {room}"
    return error(
        message, unresolved.doc["inet"], f"a /{prefix} would fit, such as {inet.supernet(new_prefix=prefix)}"
    )


def _text(number: int) -> str:
    return ".".join(map(str, number.to_bytes(4)))


def _number(text: str) -> int:
    return int.from_bytes(map(int, text.split(".")))


def _network6(inet6: str, inet: IPv4Network) -> IPv6Network:
    ipv6network = network_of(inet6, IPv6Network, "an IPv6 network", "fd00:88::/64")
    if not any(ipv6network.subnet_of(private) for private in _PRIVATE):
        raise error(f"'{inet6}' is not a private network", inet6, "use a part of fd00::/8 or 2001:db8::/32")
    if ipv6network.num_addresses < inet.num_addresses:
        hint = f"use a /{96 + inet.prefixlen} or more; /64 is usual"
        raise error(f"{ipv6network} has fewer addresses than {inet}", inet6, hint)
    return ipv6network
