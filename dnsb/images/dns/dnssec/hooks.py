"""Runs the DNSSEC hooks. They edit `zone_text`, or files in `temp:/` and `key:/` that stand for the same."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from dnsb.context import Context
from dnsb.core.problems import Source, error
from dnsb.core.values import Map, Text, listed, to_plain
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import plain
from dnsb.images.dns.zones.zone import Zone
from dnsb.sandbox import zones as in_scripts
from dnsb.sandbox.memory import KEY, MemoryFiles

_ENDINGS = {"pre": ".unsigned", "post": ""}


class Edit(NamedTuple):
    """A file as hooks left it, and the last of them that had a hand in it."""

    text: str
    hook: Text

    def source(self, title: str) -> Source:
        return Source(f"<{title} after the hook at {self.hook.pos}>", self.text)


def hooks_of(settings: Map, phase: str) -> list[Text]:
    return [hook for hook in listed((settings.get("hooks") or {}).get(phase)) if hook]


def key_path(zone: Zone, ending: str) -> str:
    return f"{KEY}/{zone.server}/{in_scripts.ZoneName(zone.name).label}.{ending}"


def _folder(zone: Zone) -> str:
    return f"temp:/services/{zone.server}/zones/"


def _zone_path(zone: Zone, phase: str) -> str:
    return _folder(zone) + in_scripts.ZoneName(zone.name).filename + _ENDINGS[phase]


class Hooks:
    """Of all signed zones. `keys` is what `key:/` holds."""

    def __init__(self, zones: Mapping[Zone, Map], keys: MemoryFiles, context: Context) -> None:
        self._zones = zones
        self._keys = keys
        self._context = context
        self.any = any(settings.get("hooks") for settings in zones.values())

    def edit_zones(self, phase: str, texts: Mapping[Zone, str]) -> dict[Zone, Edit]:
        """Runs `pre` or `post`. Gives the zones that have such a hook, or that another's hook changed."""
        temp = self._context.sandbox().temp
        paths = {zone: _zone_path(zone, phase) for zone in texts}
        files = {zone: text.encode() for zone, text in texts.items()}
        for zone, path in paths.items():
            temp.put(path, files[zone])
        last: dict[Zone, Text] = {}
        self._keys.guard = _too_late
        self._guard_zones(phase)
        for zone, path in paths.items():
            for hook in hooks_of(self._zones[zone], phase):
                before = _text(files[zone])
                text = self._run(hook, zone, phase, zone_text=before).get("zone_text")
                if not isinstance(text, str):
                    raise error(f"this hook must leave text in 'zone_text', not {type(text).__name__}", hook)
                last[zone] = hook
                for other, other_path in paths.items():
                    if temp.kind(other_path) != "file":
                        raise error(f"this hook removes '{other_path}'", hook, "it may only edit that file")
                    if (data := temp.file(other_path).data) != files[other]:
                        files[other], last[other] = data, hook
                if text not in (before, _text(files[zone])):
                    if _text(files[zone]) != before:
                        raise error(
                            f"this hook edits both 'zone_text' and '{path}'", hook, "edit one of them"
                        )
                    files[zone] = text.encode()
                    temp.put(path, files[zone])
        return {zone: Edit(_ended(_text(files[zone])), hook) for zone, hook in last.items()}

    def edit_ds(self) -> dict[Zone, Edit]:
        """Runs `mid`. Gives the zones whose DS file it changed. A removed file counts as an empty one."""
        owners = {key_path(zone, "ds"): zone for zone in self._zones}
        edits: dict[Zone, Edit] = {}
        self._keys.guard = _only_ds
        self._guard_zones("mid")
        for zone, settings in self._zones.items():
            for hook in hooks_of(settings, "mid"):
                before = ds_files(self._keys)
                self._run(hook, zone, "mid")
                after = ds_files(self._keys)
                for path in (path for path in before | after if before.get(path) != after.get(path)):
                    if path in owners:
                        edits[owners[path]] = Edit(after.get(path, ""), hook)
                    else:
                        message = f"'{path}' belongs to no signed zone, so only {KEY}/all.ds gets its records"
                        hint = f"a parent takes a child's DS from a file such as {key_path(zone, 'ds')}"
                        self._context.problems.warn(message, hook, hint)
        return edits

    def _guard_zones(self, phase: str) -> None:
        """An edit to the file of another phase would be lost."""
        others = {
            _zone_path(zone, ending): ending for zone in self._zones for ending in _ENDINGS if ending != phase
        }

        def guard(name: str) -> None:
            if name in others:
                raise PermissionError(f"only a '{others[name]}' hook can change '{name}'")

        self._context.sandbox().temp.guard = guard

    def _run(self, hook: Text, zone: Zone, phase: str, **more: str) -> dict[str, Any]:
        lab = self._context.lab
        values = {
            **more,
            "zone": zone.name if lab.like_dnsb else plain(zone.name),
            "service_name": str(zone.server),
            "config": to_plain(lab.services[zone.server].config),
        }
        # It grows with the lab, and would be sent once for each zone.
        if "zone_graph" in hook:
            values["zone_graph"] = self._graph
        keys = None if phase == "pre" else self._keys
        return self._context.sandbox().run(hook, values, want=list(more), keys=keys)

    @cached_property
    def _graph(self) -> dict[str, dict[str, Any]]:
        graph: dict[str, dict[str, Any]] = {}
        for zone in self._zones:
            entry = {"service": str(zone.server), "children": [], "temp_path_prefix": _folder(zone)}
            graph.setdefault(zone.name, entry)
        for name, node in graph.items():
            node["parent"] = next((above for above in names.ancestors(name) if above in graph), None)
            if node["parent"]:
                graph[node["parent"]]["children"].append(name)
        return graph


def ds_files(keys: MemoryFiles) -> dict[str, str]:
    files = keys.tree(KEY).items()
    return {f"{KEY}/{path}": _ended(_text(file.data)) for path, file in files if path.endswith(".ds")}


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _ended(text: str) -> str:
    return text if text.endswith("\n") else f"{text}\n"


def _only_ds(name: str) -> None:
    if not name.endswith(".ds"):
        raise PermissionError(f"cannot change '{name}', only a .ds file; 'dnssec.include' takes other keys")


def _too_late(name: str) -> None:
    raise PermissionError(f"cannot change '{name}' once the zones are signed; a 'mid' hook edits DS records")
