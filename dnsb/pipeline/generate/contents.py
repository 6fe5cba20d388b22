"""The files and volumes that the user gave a service."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from dnsb.context import Context
from dnsb.core.container import Passed
from dnsb.core.doc import Map, Text
from dnsb.core.files import FOLDER, File, Tree
from dnsb.core.inputs import script_file
from dnsb.core.merge import VOLUME_NAME, volume_parts, volume_target
from dnsb.core.model import Service
from dnsb.core.problems import error
from dnsb.output.reach import Reach
from dnsb.pipeline.generate import made
from dnsb.pipeline.variables import ORIGIN


class Given(NamedTuple):
    """What the user put into a service. Every key is a path in the container."""

    files: Tree
    # The options of each copied volume.
    copied: dict[str, list[str]]
    passed: dict[str, Passed]

    def amended(self, changes: Mapping[str, File | None]) -> Given:
        files = {path: file for path, file in {**self.files, **changes}.items() if file is not None}
        kept = {path: how for path, how in self.copied.items() if path in files or f"{path}/" in files}
        return self._replace(files=files, copied=kept)


def given(service: Service, reach: Reach, context: Context) -> Given:
    problems = context.problems
    result = Given({}, {}, {})
    volumes = {volume_target(volume): volume for volume in service.volumes}
    for volume in volumes.values():
        with problems.collect():
            _add_volume(volume, result, reach, context)
    for volume in service.mounts:
        with problems.collect():
            _pass(volume, result, reach)
    for path, text in service.files.items():
        with problems.collect():
            mode = 0o755 if text.startswith("#!") else 0o644
            result.files[_container_path(path, path)] = script_file(text.encode(), mode)
    return result


def _container_path(path: str, at: object) -> str:
    if not path.startswith("/"):
        raise error(f"'{path}' must be an absolute path in the container", at)
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if (
        not parts
        or ".." in parts
        or re.search(r"[:\\\x00-\x1f]", path)
        or max(len(p.encode()) for p in parts) > 255
    ):
        hint = "it cannot be '/', or hold '..', ':', '\\', a control character or a name of over 255 bytes"
        raise error(f"{str(path)!r} cannot be a path in the container", at, hint)
    return "/" + "/".join(parts)


def _pass(volume: Any, result: Given, reach: Reach) -> None:
    if isinstance(volume, Map) and not isinstance(volume.get("target"), str):
        raise error("a volume in Compose's long syntax needs a 'target'", volume)
    source = (
        f"{volume.get('source')}" if isinstance(volume, Map) else volume_parts(volume.removeprefix(ORIGIN))[0]
    )
    if source.startswith(made.SCHEMES):
        hint = "put it under 'volumes', as SOURCE:TARGET"
        raise error(f"'{source}' is not on disk, so it can only be copied", volume, hint)
    target = _container_path(volume_target(volume), volume)
    written = volume.removeprefix(ORIGIN) if isinstance(volume, str) and volume.startswith(ORIGIN) else volume
    as_written = written is not volume and not written.startswith(("/", "~"))
    written, path = (written, None) if as_written else reach.volume(written)
    result.passed[target] = Passed(written, path is not None and reach.inputs.kind(path) == "file")


def _add_volume(volume: Text | Map, result: Given, reach: Reach, context: Context) -> None:
    inputs, declared = reach.inputs, reach.lab.doc.get("volumes") or ()
    if isinstance(volume, Map) or volume.startswith((ORIGIN, "/", "~")):
        _pass(volume, result, reach)
        return
    source, *rest = volume_parts(volume)
    if not source or not 1 <= len(rest) <= 2:
        raise error("a volume is SOURCE:TARGET or SOURCE:TARGET:OPTIONS", volume)
    if source.startswith("$"):
        hint = "for a variable of your environment, write ${env.NAME}"
        raise error(f"the source '{source}' is not a path or a volume's name", volume, hint)
    # As in Compose a plain word names a volume; but DNSB's users also write a file or folder that way.
    is_word = VOLUME_NAME.fullmatch(source)
    if source in declared or (is_word and "." not in source and not inputs.find(source, volume)):
        _pass(volume, result, reach)
        return
    target = _container_path(rest[0], volume)
    if source.startswith(made.SCHEMES):
        found = made.read(volume.part(0, len(source)), context)
    else:
        path = inputs.find(source, volume) or inputs.locate(volume.part(0, len(source)))
        found = inputs.tree(path, volume) if inputs.kind(path) == "folder" else inputs.file(path, volume)
    result.copied[target] = rest[1].split(",") if len(rest) > 1 else []
    if isinstance(found, dict):
        result.files[target + "/"] = FOLDER
        result.files.update((f"{target}/{name}", file) for name, file in found.items())
    else:
        result.files[target] = found


def refuse_overlap(service: Service, paths: Iterable[str]) -> None:
    files = {path for path in paths if not path.endswith("/")}
    for path in paths:
        while path := path.rpartition("/")[0]:
            if path in files:
                raise error(f"'{path}' is both a file and a folder in '{service.name}'", service)
