"""The one merge rule, for includes, refs and what is generated. Neither side is changed."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from deepmerge.merger import Merger

from dnsb.core.problems import position
from dnsb.core.values import Map, Seq, Text, listed, to_plain

Path = list[str]
VOLUME_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
# A part of a volume, with its own colons. `temp:/data:ro` has no scheme, since no target follows.
_SOURCE = re.compile(
    r"git://(?:\[[^]]*\]|[^:/]*)(?::\d+)?[^:]*|resource:[^:]*(?=:)|(?:key|temp|file):[^:]*(?=:/)|[^:]*"
)
_TARGET = re.compile(r"[^:?#]*\?[^#]*#[^:]*|[^:]*")

_REPLACED = (["command"], ["entrypoint"], ["healthcheck", "test"])
_BY_NAME = (["environment"], ["labels"], ["sysctls"])
_BY_TARGET = (["volumes"], ["mounts"])


def merge(parent: Any, child: Any, path: Sequence[str] = ()) -> Any:
    """`child` over `parent`. `path` says where in a lab they stand, such as ("builds", NAME)."""
    return _MERGER.value_strategy(list(path), parent, child)


def volume_parts(volume: str) -> list[str]:
    """A volume in Compose's short syntax as [TARGET], [SOURCE, TARGET] or [SOURCE, TARGET, OPTIONS]."""
    parts = []
    for pattern in (_SOURCE, _TARGET):
        parts.append(next(pattern.finditer(volume))[0])
        if parts[-1] == volume:
            return parts
        volume = volume[len(parts[-1]) + 1 :]
    return [*parts, *volume.split(":")]


def volume_target(volume: Any) -> str:
    if isinstance(volume, str):
        return volume_parts(volume)[:2][-1].rstrip("/")
    return str(volume.get("target") if isinstance(volume, dict) else volume).rstrip("/")


def _service_key(path: Path) -> Path | None:
    if len(path) < 3 or path[0] != "builds":
        return None
    return path[3:] if path[2] == "compose" else path[2:]


def _holds_scripts(path: Path) -> bool:
    return path == ["auto"] or _service_key(path) in (["auto"], ["dnssec", "hooks"])


def _mappings(merger: Merger, path: Path, parent: dict[str, Any], child: dict[str, Any]) -> Map:
    tags = getattr(child, "tags", None) or {}
    # The tags stay, to act again: on a service's refs after the includes, then on what is generated.
    kept_tags = {**(getattr(parent, "tags", None) or {}), **tags} or None
    own_keys = {key: key for key in child}
    result = Map(
        ((own_keys.get(key, key), value) for key, value in parent.items() if key not in tags or key in child),
        position(child) or position(parent),
        kept_tags,
    )
    for key, value in child.items():
        if key in tags or result.get(key) is None:
            result[key] = value
        elif value is None:
            continue
        elif _holds_scripts(path):
            # By identity: a file that is included twice gives the very same script, which runs once.
            scripts = {id(script): script for script in (*listed(result[key]), *listed(value))}
            result[key] = Seq(scripts.values(), position(value))
        else:
            result[key] = merger.value_strategy([*path, key], result[key], value)
    return result


def _lists(merger: Merger, path: Path, parent: list[Any], child: list[Any]) -> list[Any]:
    key = _service_key(path)
    if key in _REPLACED:
        return child
    if key in _BY_NAME or key in _BY_TARGET:
        name = _name if key in _BY_NAME else volume_target
        return Seq({name(item): item for item in (*parent, *child)}.values(), position(child))
    # Equal checks are two checks, but for those of a file that is included twice.
    identity: Callable[[Any], object] = id if path == ["checks"] else _whole
    # What one list repeats is meant. The child's item counts, as the one that was written last.
    later = {identity(item): item for item in child}
    earlier = {identity(item) for item in parent}
    added = (item for item in child if identity(item) not in earlier)
    return Seq([*(later.get(identity(item), item) for item in parent), *added], position(child))


def _whole(item: Any) -> str:
    return item if isinstance(item, str) else repr(to_plain(item))


def _name(item: Any) -> str:
    return _whole(item).partition("=")[0]


def _unlike(merger: Merger, path: Path, parent: Any, child: Any) -> Any:
    if isinstance(parent, dict | list) and isinstance(child, dict | list):
        lenient = _service_key(path) in _BY_NAME
        first, second = _as_mapping(parent, lenient), _as_mapping(child, lenient)
        if first is not None and second is not None:
            return _mappings(merger, path, first, second)
    return child


def _as_mapping(value: dict[str, Any] | list[Any], lenient: bool) -> dict[str, Any] | None:
    """A `K=V` list as a mapping. Where `lenient`, a lone `K` counts too, as in Compose's `environment`."""
    if isinstance(value, dict):
        return value
    if not all(isinstance(item, str) and (lenient or "=" in item) for item in value):
        return None
    result = Map(pos=position(value))
    for item in value:
        key, equals, rest = item.partition("=")
        result[Text.at(key, position(item))] = Text.at(rest, position(item)) if equals else None
    return result


_MERGER = Merger([(dict, _mappings), (list, _lists)], ["override"], [_unlike])
