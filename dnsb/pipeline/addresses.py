"""Stage 6: the IPv4 plan. A service keeps its address from one build to the next."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network
from itertools import chain

from dnsb.core.doc import Text
from dnsb.core.model import cache_mode, is_private
from dnsb.core.problems import LabError, error, position
from dnsb.output import mend
from dnsb.output.state import State
from dnsb.pipeline import addresses6
from dnsb.pipeline.job import Job
from dnsb.pipeline.keys_check import check_lab, check_lab_keys, misspelling, require
from dnsb.pipeline.results import Addresses, Draft, Home
from dnsb.pipeline.variables import Filler
from dnsb.targets.generate import placement

# The network's own address, the gateway, and .2, which is left for a static address.
_FIRST_FREE = 3


class Planned(Text):
    """An address that dnsb chose, so a later pass may choose again."""

    __slots__ = ()


def plan(job: Job, draft: Draft) -> tuple[Draft, Home]:
    check_lab_keys(draft.doc, job.problems)
    draft = _fill_in(job, draft, "name", "demo")
    project = job.options.project(job.path, draft.doc["name"])
    if job.makes_keys:
        mend.open_own(project)
    home = Home(project, State.load(project, job.problems))
    return assign(job, draft, home.state), home


def _fill_in(job: Job, draft: Draft, key: str, example: str) -> Draft:
    doc = draft.doc
    if key not in doc and misspelling(doc, key):
        raise LabError([])
    require(doc, key, example)
    return draft._replace(doc=check_lab(doc.put(key, Filler(job, doc, draft).text(doc[key]))))


def network(inet: str) -> IPv4Network:
    try:
        found = IPv4Network(inet, strict=False)
    except ValueError:
        found = None
    if found is None or "/" not in inet:
        raise error(f"'{inet}' is not an IPv4 network", inet, "write one like 10.88.0.0/24")
    if str(found.network_address) != inet.partition("/")[0]:
        raise error(f"'{inet}' does not start its network", inet, f"did you mean '{found}'?")
    unusable = found.is_loopback or found.is_link_local or found.is_reserved or inet.startswith("0.")
    if not is_private(found) or unusable:
        hint = "use a part of 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 or 100.64.0.0/10"
        raise error(f"'{inet}' is not a private network", inet, hint)
    return found


def assign(job: Job, draft: Draft, state: State) -> Draft:
    draft = _fill_in(job, draft, "inet", "10.88.0.0/24")
    inet = network(draft.doc["inet"])
    if draft.doc.get("gateway"):
        draft = _fill_in(job, draft, "gateway", "10.88.0.254")
    gateway = int(_gateway(draft, inet))
    static, automatic, dynamic, written = _requests(job, draft, inet)
    # On a network that spans machines, Swarm takes an address for each of them.
    dynamic += machines if (machines := len(draft.doc.get("machines") or ())) > 1 else 0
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
                job.problems.warn(f"'{name}' gets a new address: '{holders[number]}' now has {_text(number)}")
    reserved = _dynamic_range(draft, inet, dynamic, holders | {gateway: ""}) if dynamic else range(0)
    free = (one for one in _free(usable, holders, set(remembered.values()), reserved) if one != gateway)
    for name in waiting:
        if (number := next(free, None)) is None:
            raise _too_small(draft, inet, len(static) + len(automatic) + len(reserved), len(reserved))
        holders[number] = name
    dynamic_range = f"{_text(reserved.start)}/{33 - len(reserved).bit_length()}" if reserved else None
    real = {name: _text(number) for number, name in holders.items()}
    for name in list(kept):
        if name not in remembered or remembered[name] in holders or remembered[name] in reserved:
            del kept[name]
    kept.update(real)
    builds = draft.builds.copy()
    for name, address in real.items():
        config = builds[name] = builds[name].copy()
        config["address"] = written.get(name) or Planned.at(address, position(name))
    planned = Addresses(real, dynamic_range)
    if "inet6" in draft.doc:
        draft = _fill_in(job, draft, "inet6", "fd00:88::/64")
        inet6 = addresses6.network(draft.doc["inet6"], inet)
        has_cache = bool(cache_mode(draft.doc.get("package_cache")))
        planned = planned._replace(inet6=inet6, real6=addresses6.assign(inet6, real, has_cache))
    return draft.put("builds", builds)._replace(addresses=planned)


def _gateway(draft: Draft, inet: IPv4Network) -> IPv4Address:
    if not (text := draft.doc.get("gateway")):
        return inet.network_address + 1
    with suppress(ValueError):
        if inet.network_address < IPv4Address(text) < inet.broadcast_address:
            return IPv4Address(text)
    hint = f"write one like {inet.broadcast_address - 1}"
    raise error(f"'{text}' is not the address of a host in {inet}", text, hint)


def _requests(
    job: Job, draft: Draft, inet: IPv4Network
) -> tuple[dict[int, str], list[str], int, dict[str, Text]]:
    """Static addresses with their holders; who needs one; how many are left to Docker; what users wrote."""
    static: dict[int, str] = {}
    automatic: list[str] = []
    dynamic = 0
    written: dict[str, Text] = {}
    filler = Filler(job, draft.doc, draft)
    for name, config in draft.builds.items():
        address = config.get("address")
        if isinstance(address, Planned) or not isinstance(address, str):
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
                number = _static(job, draft, address, inet, static)
                written[name] = address
                if number is not None:
                    static[number] = name
                    continue
        elif config.get("address") is not None and not isinstance(config["address"], str):
            job.problems.error("'address' must be a single value", config.key("address"))
        automatic.append(name)
    _refuse_shared_outside(job, draft, written, static)
    return static, automatic, dynamic, written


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


def _static(job: Job, draft: Draft, text: Text, inet: IPv4Network, static: dict[int, str]) -> int | None:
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
        _gateway(draft, inet): "gateway",
        inet.broadcast_address: "broadcast",
    }
    if address in special:
        raise error(f"{text} is the {special[address]} address of {inet}", text)
    if int(address) in static:
        raise _duplicate(draft, text, static[int(address)])
    return int(address)


def _refuse_shared_outside(job: Job, draft: Draft, written: dict[str, Text], static: dict[int, str]) -> None:
    inside = set(static.values())
    holders: dict[str, str] = {}
    for name, address in written.items():
        if name not in inside and holders.setdefault(address, name) != name:
            job.problems.extend(_duplicate(draft, address, holders[address]).problems)


def _duplicate(draft: Draft, address: Text, holder: str) -> LabError:
    config = draft.builds[holder]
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


def _dynamic_range(draft: Draft, inet: IPv4Network, needed: int, holders: dict[int, str]) -> range:
    """The highest aligned block that holds no planned address. Docker skips a block's first and last."""
    start, end = int(inet.network_address), int(inet.broadcast_address) + 1
    least = 1 << (needed + 1).bit_length()
    # Roomy where that is possible, since a change of the range recreates the whole network.
    for size in (max(least, min(inet.num_addresses // 16, 256)), least):
        for low in range(end - size, start + _FIRST_FREE - 1, -size):
            if not any(number in holders for number in range(low, low + size)):
                return range(low, low + size)
    raise _too_small(draft, inet, len(draft.builds) - needed + least, least)


def _too_small(draft: Draft, inet: IPv4Network, needed: int, reserved: int) -> LabError:
    prefix = min(32 - (needed + _FIRST_FREE).bit_length(), inet.prefixlen - 1)
    room = max(0, inet.num_addresses - _FIRST_FREE - 1)
    taker = "Swarm" if len(draft.doc.get("machines") or ()) > 1 else "'address: \"\"'"
    part = f" ({reserved} of them in one block, for {taker})" if reserved else ""
    message = f"{inet} is too small: the lab needs {needed} addresses{part}, and it has room for {room}"
    return error(
        message, draft.doc["inet"], f"a /{prefix} would fit, such as {inet.supernet(new_prefix=prefix)}"
    )


def _text(number: int) -> str:
    return ".".join(map(str, number.to_bytes(4)))


def _number(text: str) -> int:
    return int.from_bytes(map(int, text.split(".")))
