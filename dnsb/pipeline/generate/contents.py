"""The files and volumes that the user gave a service."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, cast

from dnsb import shipped
from dnsb.context import Context
from dnsb.core.container import PassedVolume
from dnsb.core.files import FOLDER, File, Tree
from dnsb.core.inputs import script_file
from dnsb.core.merge import VOLUME_NAME, volume_parts, volume_target
from dnsb.core.model import Service
from dnsb.core.problems import Problems, error, suggest
from dnsb.core.values import Map, Text
from dnsb.output.host_paths import HostPaths
from dnsb.pipeline.variables import ORIGIN

SCHEMES = ("temp:", "key:")


class UserFiles(NamedTuple):
    """What the user put into a service. Every key is a path in the container."""

    files: Tree
    # The options of each copied volume.
    copied: dict[str, list[str]]
    passed: dict[str, PassedVolume]

    def amended(self, changes: Mapping[str, File | None]) -> UserFiles:
        files = {path: file for path, file in {**self.files, **changes}.items() if file is not None}
        kept = {path: how for path, how in self.copied.items() if path in files or f"{path}/" in files}
        return self._replace(files=files, copied=kept)


def user_files(service: Service, host_paths: HostPaths, context: Context) -> UserFiles:
    problems = context.problems
    result = UserFiles({}, {}, {})
    volumes = {volume_target(volume): volume for volume in service.volumes}
    for volume in volumes.values():
        with problems.collect():
            _add_volume(volume, result, host_paths, context)
    for volume in service.mounts:
        with problems.collect():
            _pass(volume, result, host_paths)
    for path, text in service.files.items():
        with problems.collect():
            mode = 0o755 if text.startswith("#!") else 0o644
            result.files[_container_path(path, path)] = script_file(text.encode(), mode)
    return result


def written_files(service: Service, project: Path, context: Context) -> dict[str, File | None]:
    """Without those under `key:/` and `temp:/`, which may depend on these. It reports no mistakes."""
    quiet = Context(context.lab, Problems(), context.inputs, context.state, context.now)
    volumes = [volume for volume in service.volumes if not str(volume).startswith(SCHEMES)]
    host_paths = HostPaths(context.lab, project, context.inputs, quiet.problems)
    user = user_files(service._replace(volumes=volumes), host_paths, quiet)
    return {**user.files, **dict.fromkeys(user.passed)}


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


def _pass(volume: Any, result: UserFiles, host_paths: HostPaths) -> None:
    if isinstance(volume, Map) and not isinstance(volume.get("target"), str):
        raise error("a volume in Compose's long syntax needs a 'target'", volume)
    source = (
        f"{volume.get('source')}" if isinstance(volume, Map) else volume_parts(volume.removeprefix(ORIGIN))[0]
    )
    if source.startswith(SCHEMES):
        hint = "put it under 'volumes', as SOURCE:TARGET"
        raise error(f"'{source}' is not on disk, so it can only be copied", volume, hint)
    target = _container_path(volume_target(volume), volume)
    written = volume.removeprefix(ORIGIN) if isinstance(volume, str) and volume.startswith(ORIGIN) else volume
    as_written = written is not volume and not written.startswith(("/", "~"))
    written, path = (written, None) if as_written else host_paths.volume(written)
    result.passed[target] = PassedVolume(written, path is not None and host_paths.inputs.kind(path) == "file")


def _add_volume(volume: Text | Map, result: UserFiles, host_paths: HostPaths, context: Context) -> None:
    inputs, declared = host_paths.inputs, host_paths.lab.doc.get("volumes") or ()
    if isinstance(volume, Map) or volume.startswith((ORIGIN, "/", "~")):
        _pass(volume, result, host_paths)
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
        _pass(volume, result, host_paths)
        return
    target = _container_path(rest[0], volume)
    if source.startswith(SCHEMES):
        content = read(volume.part(0, len(source)), context)
    else:
        path = inputs.find(source, volume) or inputs.locate(volume.part(0, len(source)))
        content = inputs.tree(path, volume) if inputs.kind(path) == "folder" else inputs.file(path, volume)
    result.copied[target] = rest[1].split(",") if len(rest) > 1 else []
    if isinstance(content, dict):
        result.files[target + "/"] = FOLDER
        result.files.update((f"{target}/{name}", file) for name, file in content.items())
    else:
        result.files[target] = content


def refuse_overlap(service: Service, paths: Iterable[str]) -> None:
    files = {path for path in paths if not path.endswith("/")}
    for path in paths:
        while path := path.rpartition("/")[0]:
            if path in files:
                raise error(f"'{path}' is both a file and a folder in '{service.name}'", service)


def read(source: Text, context: Context) -> File | Tree:
    scheme, _, path = source.partition(":")
    path = path.lstrip("/")
    if scheme == "key":
        return _key(path, source, context)
    # DNSSEC hooks may write it, and they run when the keys are first asked for.
    _key_files("all.ds", context)
    temp = context.sandbox().temp
    try:
        return temp.tree(source) if temp.kind(source) == "folder" else temp.file(source)
    except (FileNotFoundError, ValueError):
        hint = suggest(path, temp.tree("temp:/"), listing=False)
        hint = hint or "a setup or modify script, or a DNSSEC hook, can make it with fs.write_text"
        raise error(f"no script has written '{source}'", source, hint) from None


def _key_files(path: str, context: Context) -> Mapping[str, str]:
    maker = next(maker for pattern, maker in shipped.KEY_FILES.items() if re.fullmatch(pattern, path, re.S))
    return cast(Callable[[Context], Mapping[str, str]], resolve_name(maker))(context)


def _key(path: str, source: Text, context: Context) -> File:
    files = _key_files(path, context)
    if path in files:
        return File(files[path].encode(errors="surrogateescape"))
    hint = suggest(path, files)
    if path == "root.key" or not files:
        hint = "a zone's keys are there once it is signed: give its server 'dnssec: true'"
    if not files and path.startswith(("tsig/", "ca.pem")):
        hint = f"it is there once a server has '{'tls' if path == 'ca.pem' else 'tsig'}'"
    raise error(f"the lab has no '{source}'", source, hint)


def has_strict_umask(lab_file: File) -> bool:
    """If even the lab file is closed to others, the modes around it are the umask's, and nobody's choice."""
    return not lab_file.mode & 0o004


def without_umask(files: Tree) -> Tree:
    return {path: _opened(file) for path, file in files.items()}


def _opened(file: File) -> File:
    # ssh and others refuse a key that is open.
    if b"PRIVATE KEY-----" in file.data:
        return file
    return file._replace(mode=file.mode | (0o055 if file.mode & 0o100 else 0o044))
