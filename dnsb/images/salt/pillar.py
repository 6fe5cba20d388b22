"""A minion's pillar, and where in the user's files each value is written."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.model import Service
from dnsb.core.problems import Pos, error, position, suggest
from dnsb.core.secrets import SECRETS
from dnsb.core.words import quoted
from dnsb.images.salt.call import ask
from dnsb.images.salt.errors import Node, file_server
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.sources import Sources
from dnsb.images.salt.trees import PILLAR_DATA
from dnsb.images.salt.warm import PROGRAMS, Call, python_of

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

Keys = Sequence[str]
_ABSENT = object()


class PillarOrigin(NamedTuple):
    """`source` is an SLS, a key of the lab or an external pillar. `line` is None if it is not known."""

    source: str
    file: str | None
    line: int | None


class PillarValue(NamedTuple):
    """One value that is no mapping. It has several origins if Salt merged lists."""

    key: str
    value: Any
    origins: list[PillarOrigin]
    overrides: list[PillarOrigin]


def look_up(running: RunningLab, minion: Node, key: str | None) -> tuple[Any, list[PillarValue]]:
    """The value of a key such as `a:b`, or the whole pillar, and all that it holds. Secrets are hidden."""
    seen = ask(running, minion, Call("dnsb.pillar", look=True))
    pillar, keys = seen.pop("pillar"), key.split(":") if key else []
    _check_key(pillar, keys, minion)
    server = file_server(running, minion)
    request = seen | {"role": "minion" if "masterless" in server.roles else "master"}
    worker = [python_of(running, server), f"{PROGRAMS}/pillar_sources.py"]
    sources = (
        running.ask(server.name, worker, request)["sources"]
        if isinstance(minion, Service)
        else _once(running, server, worker, request)
    )
    files, values = Sources(server, running.context.inputs), []
    for path, value in _leaves(_at(pillar, keys), keys):
        having = [source for source in sources if _given(source, path) is not _ABSENT]
        same = [source for source in having if _given(source, path) == value]
        # What no source gave as it is was merged from lists, or else decrypted.
        winners = same[-1:] or (having if isinstance(value, list) else having[-1:])
        origins, overrides = (
            [_origin(server, files, source, path) for source in having if (source in winners) == wins]
            for wins in (True, False)
        )
        values.append(PillarValue(":".join(path), _hidden(value, path), origins, overrides[::-1]))
    return _hidden(_at(pillar, keys), keys), values


def _once(copies: RunningLab, server: Service, worker: Sequence[str], request: Mapping[str, Any]) -> Any:
    """A worker that stayed alive would lack the variables that only a copy's `exec` passes."""
    result = copies.exec(server.name, worker, stdin=json.dumps({**request, "id": 0}).encode() + b"\n")
    if result.code:
        raise error(
            f"Salt cannot trace the pillar on '{server.name}':{quoted(result.stderr.splitlines()[-10:])}"
        )
    return json.loads(result.stdout)["sources"]


def _hidden(value: Any, keys: Keys) -> Any:
    return SECRETS.hide(value, keys[-1] if keys else "")


def _check_key(pillar: Any, keys: Keys, minion: Node) -> None:
    for depth, key in enumerate(keys):
        if _at(pillar, keys[: depth + 1]) is _ABSENT:
            parent = _at(pillar, keys[:depth])
            names = [":".join([*keys[:depth], name]) for name in parent] if isinstance(parent, dict) else []
            hint = suggest(":".join([*keys[:depth], key]), names) if names else None
            if not pillar:
                hint = "it is empty: no target of the pillar's top file gives this minion anything"
            raise error(f"the pillar of '{minion.name}' has no key '{':'.join(keys)}'", hint=hint)


def _at(data: Any, keys: Keys) -> Any:
    """As in `pillar.get`, a number picks from a list."""
    for key in keys:
        if isinstance(data, list) and key.isdecimal() and int(key) < len(data):
            data = data[int(key)]
        else:
            data = data.get(key, _ABSENT) if isinstance(data, dict) else _ABSENT
    return data


def _leaves(value: Any, keys: Keys) -> Iterator[tuple[Keys, Any]]:
    if isinstance(value, dict) and (value or not keys):
        for key, inner in value.items():
            yield from _leaves(inner, [*keys, key])
    else:
        yield keys, value


def _given(source: Mapping[str, Any], keys: Keys) -> Any:
    under = source["under"]
    return _at(source["data"], keys[len(under) :]) if list(keys[: len(under)]) == under else _ABSENT


def _origin(server: Service, files: Sources, source: Mapping[str, Any], keys: Keys) -> PillarOrigin:
    options, keys = salt_options(server), keys[len(source["under"]) :]
    name = source.get("sls") or f"ext_pillar {source['module']}"
    if source.get("argument") == f"cat {PILLAR_DATA}":
        name, pos = "pillar_data", _written(options.pillar_data, keys)
    elif "module" in source:
        pos = _written(options.config, ["ext_pillar"])
    elif source["environment"] == "base" and name in options.pillar_sls:
        pos = _written(options.pillar_sls, [name, *keys])
    else:
        pos = files.pillar_key(source["environment"], name, keys)
    return PillarOrigin(name, pos.source.name if pos else None, (pos.line or None) if pos else None)


def _written(data: Any, keys: Keys) -> Pos | None:
    """The place in the lab file of the last of these keys that it has."""
    pos = position(data)
    for key in keys:
        if not (isinstance(data, dict) and key in data):
            break
        pos, data = position(next(name for name in data if name == key)), data[key]
    return pos
