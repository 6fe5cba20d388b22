"""What the configs of NSD and Knot have in common, once they are read: zones, and places to listen."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dnsb.core.container import ServedZone
from dnsb.images.dns.config import listening
from dnsb.images.dns.config.addresses import omit_last_copy, single
from dnsb.images.dns.config.merge import MergedConfig, cede_zone, dotted, warn_if_empty, zone_key
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.unbound_parser import Setting
from dnsb.images.dns.config.user_config import EXTRA, UserConfig
from dnsb.images.dns.config.view import ServerView

NO_SUCH_ADDRESS = "the container does not have this address"


class DeclaredZone(NamedTuple):
    """A zone, with what its pattern or template adds."""

    name: str
    at: Setting
    # All of its own lines.
    lines: Sequence[Setting]
    # Both are absolute. A relative $INCLUDE starts in `directory`.
    file: str
    directory: str
    primaries: Sequence[str]
    # Whom it notifies, and the entries of the list of those who may transfer it.
    notified: Sequence[str]
    allowed: Sequence[str]
    # For a catalog whose members the server takes on: where it gets those from.
    member_primaries: Sequence[str] | None = None
    # For a catalog that the server writes itself.
    members: Sequence[str] | None = None
    # Whether anyone may ask it.
    is_open: bool = True
    # Whether the serial in its file counts.
    own_serial: bool = True
    # Whether it asks its primaries, or its members', with a key or over TLS.
    is_secured: bool = False


def merged(
    user_config: UserConfig, view: ServerView, zones: Iterable[DeclaredZone], start: StartScript
) -> MergedConfig:
    """The user's primary zone wins over the lab's records. A `secondary` rule replaces the user's zone."""
    ours, copies = {zone.name: zone for zone in view.zones}, {copy.name for copy in view.copies}
    declared, served = [], []
    for zone in zones:
        name = zone_key(zone.name)
        if name in copies or (name in ours and zone.primaries):
            for line in zone.lines:
                user_config.replace(line, why=f"the lab has a rule for {name}")
            continue
        if (primary := ours.pop(name, None)) and cede_zone(user_config, primary, zone.file, zone.at):
            declared.append(primary)
        if zone.primaries:
            omit_last_copy(user_config, zone.primaries, zone.file, start)
            served.append(ServedZone(dotted(name), "secondary"))
        elif zone.members is None:
            warn_if_empty(user_config, zone.file, zone.at)
            pos = user_config.pos(zone.at.path, zone.at.start)
            served.append(
                ServedZone(dotted(name), "primary", zone.file, zone.directory, "", zone.own_serial, pos)
            )
    base = bool(user_config.main)
    view = view._replace(zones=list(ours.values()), extra_conf=user_config.edited(EXTRA))
    return MergedConfig(view, {"base": base}, declared, controlled=not base, answers=not base, zones=served)


def own_places(
    user_config: UserConfig, setting: Setting, words: Iterable[str], port: str, taken: set[str]
) -> list[str]:
    """`words` are ADDRESS or ADDRESS@PORT. Off subnets, the service's own stands in for those that it lacks.

    `taken` has the places so far, since a server cannot listen twice at one.
    """
    service, kept = user_config.service, []
    for word in words:
        written, at, own_port = word.partition("@")
        address = single(written)
        if address is None and not listening.INTERFACE.fullmatch(written):
            # It is a mistake, for the server to name, or the path of a socket.
            kept.append(word)
            continue
        if address in ("::", "::1") and not service.has_ipv6:
            continue
        if address and listening.is_as_written(service):
            listening.warn_if_foreign(user_config, address, setting)
        elif written == "lo" and listening.is_as_written(service):
            address = "127.0.0.1"
        elif not address or listening.is_foreign(service, address):
            address = service.rip or "0.0.0.0"
        place = f"{address}@{own_port or port}"
        if place not in taken:
            taken.add(place)
            kept.append(word if address == single(written) else f"{address}{at}{own_port}")
    return kept


def places_to_add(user_config: UserConfig, taken: set[str], at: Setting | None) -> list[str]:
    """dnsb asks a server at port 53, of its own address and of the loopback. `at` says where it listens."""
    service = user_config.service
    if "0.0.0.0@53" in taken:
        return []
    own = service.rip
    if listening.is_as_written(service):
        own = None
        if taken.isdisjoint(f"{address}@53" for address in service.addresses):
            listening.warn_of_no_listener(user_config, at)
    wanted = (f"{address}@53" for address in ("127.0.0.1", own) if address)
    return [place for place in wanted if place not in taken]


def own_sources(user_config: UserConfig, setting: Setting) -> list[str]:
    """Those of its words that stay. Off subnets, a server sends from the one address that it has."""
    service = user_config.service
    if not listening.is_as_written(service):
        return [
            word for word in setting.words if single(word.partition("@")[0]) in (None, *service.addresses)
        ]
    for word in setting.words:
        listening.warn_if_foreign(user_config, word, setting)
    return list(setting.words)
