"""What a container needs to judge the user's zones: their files as saved, and a script for the checker."""

from __future__ import annotations

import posixpath
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dnsb.core.container import JudgedZone, Origin
from dnsb.core.files import Effect, File, Tree
from dnsb.core.problems import position
from dnsb.images.dns.config.merge import MergedConfig, dotted
from dnsb.images.dns.config.user_config import UserConfig, within
from dnsb.images.dns.config.view import HOME, Primary
from dnsb.images.dns.zones.zone import Zone

SCRIPT = f"{HOME}/judge.sh"
_WRITTEN = f"{HOME}/written"
_CHECKERS = {
    "bind": "named-checkconf",
    "nsd": "nsd-checkzone",
    "knot": "knotc",
    "pdns": "pdnsutil",
    "unbound": "unbound-checkconf",
}


class Judging(NamedTuple):
    """As in `ContainerSpec`. `files` has those of the verbatim zones, too."""

    judged: list[JudgedZone]
    files: Tree
    origins: list[Origin]


def prepare(
    user_config: UserConfig,
    fit: MergedConfig,
    zones: Mapping[str, Zone],
    main: str,
    effect: Effect,
    template: Callable[..., str],
) -> Judging:
    """`main` is the server's config, and `effect` that of its zone files."""
    service, result = user_config.service, Judging([], {}, [])
    if service.software not in _CHECKERS:
        return result
    for primary in (*fit.view.zones, *fit.declared):
        result.judged.extend(
            _of_rules(user_config, fit, primary, zones[dotted(primary.name)], effect, result)
        )
    for zone in (zone for zone in fit.zones if zone.kind == "primary" and zone.file):
        at = zone.pos or service.pos
        result.judged.append(JudgedZone(zone.name, zone.file, at, zone.view, zone.directory, alone=False))
    for file in {zone.file: None for zone in result.judged if zone.file in user_config.placed}:
        result.origins.extend(filter(None, [user_config.origin(file, file)]))
    if result.judged or fit.hides_zones:
        script = template(
            "common/judge.sh.j2",
            server=service.software,
            checker=_CHECKERS[service.software],
            zones=result.judged,
            # The user's `command` may name another config.
            config=main if service.compose.command is None else "",
            hides_zones=fit.hides_zones,
            settings=fit.zone_checks,
        )
        result.files[SCRIPT] = File(script.encode(errors="surrogateescape"), effect="live")
    return result


def _of_rules(
    user_config: UserConfig, fit: MergedConfig, primary: Primary, zone: Zone, effect: Effect, result: Judging
) -> Iterator[JudgedZone]:
    at = position(zone.at)
    if primary.file in user_config.placed:
        yield JudgedZone(zone.name, primary.file, at)
        return
    if zone.verbatim is not None or zone.written:
        yield JudgedZone(zone.name, _copy(user_config, primary, zone, effect, result), at)
    # Its files may be sound, each by itself, and clash with each other or with the rules.
    if zone.files and not zone.sound:
        views: Sequence[str] = fit.views or [""]
        yield from (JudgedZone(zone.name, primary.file, at, view, alone=False) for view in views)


def _copy(user_config: UserConfig, primary: Primary, zone: Zone, effect: Effect, result: Judging) -> str:
    """Puts the user's files into `result`, and returns the path of the first."""
    folder = f"{_WRITTEN}/{posixpath.basename(primary.file)}.d"
    paths = {file.path: f"{folder}/{number}.zone" for number, file in enumerate(zone.written)}
    is_served = zone.verbatim is not None
    if is_served:
        paths[zone.written[0].path] = primary.file

    def place(name: str, path: Path) -> str:
        is_given = name in user_config.placed or within(name, user_config.passed)
        return name if is_served and is_given else paths[path]

    for file in zone.written:
        data = file.including(place)
        if file is zone.written[0] and zone.completion:
            data += f"\n{zone.completion}".encode()
        result.files[paths[file.path]] = File(data, effect=effect if is_served else "live")
        result.origins.append(Origin(paths[file.path], 1, sys.maxsize, str(file.path), 1, True))
    return paths[zone.written[0].path]
