"""Puts the lab's zones beside those of the user's BIND config: at the top level, or in each view."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from dnsb.core.container import ServedZone
from dnsb.core.inputs import digest
from dnsb.images.dns.config import updates
from dnsb.images.dns.config.bind_parser import Statement, named
from dnsb.images.dns.config.merge import (
    OWN_ROOT,
    RULE_WINS,
    cede_zone,
    dotted,
    leads_to_lab,
    warn_if_empty,
    zone_key,
)
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import HOME, WORK, Primary, ServerView, names_of

_PRIMARY = ("primary", "master")
_KINDS: dict[str, Literal["primary", "secondary", "forward", "stub"]] = {
    "primary": "primary",
    "master": "primary",
    "secondary": "secondary",
    "slave": "secondary",
    "mirror": "secondary",
    "forward": "forward",
    "stub": "stub",
    "static-stub": "stub",
}
_CHANGING = ("allow-update", "update-policy", "inline-signing", "dnssec-policy", "auto-dnssec")
# With these, named signs a zone whose file is unsigned.
_SIGNING = ("inline-signing", "dnssec-policy")


class PlacedZones(NamedTuple):
    view: ServerView
    # What `zones.j2` sees besides, by the file that it makes. "" stands for the main config.
    scopes: dict[str, dict[str, Any]]
    declared: list[Primary]
    # Those of the user's config.
    zones: list[ServedZone]


def is_internet(statement: Statement) -> bool:
    """Whether a zone or a view is of the class IN."""
    return statement.inside is not None and "".join(statement.words[2:]).lower() in ("", "in")


def _kind(zone: Statement) -> str:
    statement = zone.child("type")
    return statement.value.lower() if statement else ""


def _allows(setting: Statement | None) -> bool:
    return setting is not None and any(element.name != "none" for element in setting.children)


def written(statements: Sequence[Statement]) -> Iterator[Statement]:
    """The `file` of each zone that named may write, or write beside."""
    is_open = any(map(_allows, named(statements, "allow-update")))
    for zone in named(statements, "zone"):
        if _kind(zone) != "hint" and (_kind(zone) not in _PRIMARY or is_open or zone.child(*_CHANGING)):
            yield from named(zone.children, "file")


def place(
    user_config: UserConfig,
    view: ServerView,
    top: Sequence[Statement],
    views: Sequence[Statement],
    options: Sequence[Statement],
    start: StartScript,
    directory: str,
) -> PlacedZones:
    settings = [*(child for block in views for child in block.children), *options]
    allowed = next(filter(_allows, named(settings, "allow-update")), None)
    if allowed and not start.obstacle:
        view = view._replace(zones=[_opened(user_config, zone, allowed) for zone in view.zones])
    scopes: dict[str, dict[str, Any]] = {}
    # The view that has each zone. The others refer to it, since two may not write one file.
    holders: dict[str, str] = {}
    declared: dict[str, Primary] = {}
    served: list[ServedZone] = []
    for number, scope in enumerate(views or [None]):
        zones = {
            zone_key(statement.value): statement
            for statement in named(scope.children if scope else top, "zone")
            if is_internet(statement)
        }
        taken = {name for name, zone in zones.items() if _stays(user_config, view, name, zone, declared)}
        for zone in zones.values():
            if zone_key(zone.value) in taken:
                served += _served(user_config, zone, scope, views, directory)
            if _kind(zone) in _PRIMARY and (file := zone.child("file")):
                warn_if_empty(user_config, file.value, file)
            if not _is_dynamic(zone, allowed) or start.obstacle:
                continue
            if zone_key(zone.value) in taken and _keep(user_config, view, zone, scope, settings, start):
                # Its file is read only at the start.
                declared.pop(zone_key(zone.value), None)
            else:
                _find_journal(user_config, zone, f"{number}-{zone.start}", start)
        path = f"{HOME}/views/{number}.conf" if scope else ""
        if scope:
            user_config.insert(
                scope.path, scope.inside or 0, f'include "{path}";', why="it has the lab's zones"
            )
        scopes[path] = {
            "skipped": taken | holders.keys(),
            "elsewhere": {name: holder for name, holder in holders.items() if name not in taken},
            "allowed": user_config.text(allowed.path)[allowed.inside : allowed.end] if allowed else "",
        }
        for name in names_of(view.zones, view.copies):
            if scope and name not in taken:
                holders.setdefault(name, scope.value)
    kept = [
        zone for zone in view.zones if any(zone.name not in scope["skipped"] for scope in scopes.values())
    ]
    return PlacedZones(
        view._replace(zones=kept), scopes, [zone._replace(live="") for zone in declared.values()], served
    )


def _served(
    user_config: UserConfig,
    zone: Statement,
    scope: Statement | None,
    views: Sequence[Statement],
    directory: str,
) -> Iterator[ServedZone]:
    name, pos = dotted(zone.value), user_config.pos(zone.path, zone.start)
    if link := zone.child("in-view"):
        others = (
            other for view in views if view.value == link.value for other in named(view.children, "zone")
        )
        zone = next((other for other in others if dotted(other.value) == name), zone)
    if kind := _KINDS.get(_kind(zone)):
        file = zone.child("file") if kind == "primary" else None
        path = posixpath.normpath(posixpath.join(directory, file.value)) if file else ""
        yield ServedZone(name, kind, path, directory if file else "", scope.value if scope else "", pos=pos)


def _opened(user_config: UserConfig, zone: Primary, allowed: Statement) -> Primary:
    if zone.live:
        return zone
    if why := updates.why_not(zone):
        user_config.warn(f"this does not apply to '{zone.name}', which {why}", allowed)
        return zone
    return zone._replace(live=updates.live_file(zone))


def _stays(
    user_config: UserConfig, view: ServerView, name: str, zone: Statement, declared: dict[str, Primary]
) -> bool:
    """Whether the user's zone is kept in place of the lab's. If not, it is removed."""
    kind, file = _kind(zone), next((statement.value for statement in named(zone.children, "file")), "")
    if kind in ("hint", "mirror") and name == ".":
        is_served = "." in names_of(view.zones, view.copies, view.stubs)
        stays = not (view.hints or is_served) or (
            not is_served and leads_to_lab(user_config, view, file, zone)
        )
    elif primary := next((ours for ours in view.zones if ours.name == name), None):
        stays = kind in _PRIMARY or zone.child("in-view") is not None
        if kind in _PRIMARY and cede_zone(user_config, primary, file, zone):
            declared[name] = primary
    else:
        stays = name not in names_of(view.copies, view.forwards, view.stubs)
        if stays and name == "." and kind == "forward":
            # It may stand beside the lab's root hints.
            return False
    if not stays:
        user_config.replace(zone, why=OWN_ROOT if kind in ("hint", "mirror") else RULE_WINS)
    return stays


def _is_dynamic(zone: Statement, allowed: Statement | None) -> bool:
    is_open = _allows(zone.child("allow-update") or allowed) or zone.child("update-policy")
    return bool(is_open) and _kind(zone) in _PRIMARY


def _keep(
    user_config: UserConfig,
    view: ServerView,
    zone: Statement,
    scope: Statement | None,
    settings: Sequence[Statement],
    start: StartScript,
) -> bool:
    """Has the server work on a copy of the zone that outlives the container. Returns whether it can."""
    file = zone.child("file")

    def has(*names: str) -> bool:
        """The zone's own setting wins over its view's, and that over the options'."""
        values = (next(iter(named([*zone.children, *settings], name)), None) for name in names)
        return any(value and value.value.lower() not in ("no", "none", "off", "text") for value in values)

    # A file that is binary, or that holds the signatures, cannot take an edit as text.
    is_special = has("masterfile-format") or (has("auto-dnssec") and not has("inline-signing"))
    if not file or is_special or not user_config.service.image.generated:
        return False
    ours = [primary.file for primary in view.zones if primary.file == file.value]
    source = next(iter(user_config.find(file.value, file.path) or ours), "")
    if not (ours or user_config.has(source)) or start.is_shared(source):
        return False
    key = digest(f"{scope.value if scope else ''} {zone_key(zone.value)}".encode(errors="replace"))
    copy = f"{updates.COPIES}/own.{re.sub(r'[^a-z0-9.-]', '+', zone_key(zone.value))[:160]}.{key[:8]}"
    directory = next(iter(user_config.directories()), posixpath.dirname(source))
    start.live.append(
        updates.compiled(zone_key(zone.value), source, copy, directory)._replace(signed=has(*_SIGNING))
    )
    why = "the zone takes updates, so the server works on a copy"
    user_config.replace(file, f'file "{copy}";', why=why)
    for journal in named(zone.children, "journal"):
        user_config.replace(journal, why=why)
    return True


def _find_journal(user_config: UserConfig, zone: Statement, unique: str, start: StartScript) -> None:
    """A zone that takes updates needs a journal, which is beside its file unless that is read-only."""
    file = zone.child("file")
    if not file or zone.child("journal"):
        return
    if file.value.startswith("/") and not start.can_write(file.value):
        start.writable(f"{WORK}/journals")
        journal = f"{WORK}/journals/{unique}-{posixpath.basename(file.value)}.jnl"
        user_config.insert(
            zone.path, zone.inside or 0, f'journal "{journal}";', why="your folder is read-only"
        )
