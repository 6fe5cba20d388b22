"""A service's files: which the user gave, where each lies in `SERVICE/contents/`, and how it is mounted."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.doc import Map, Text, listed
from dnsb.images.base import Container
from dnsb.inputs import Inputs, script_file
from dnsb.model import FOLDER, File, Service, Tree
from dnsb.pipeline.compose_keys import typed
from dnsb.pipeline.merge import volume_parts, volume_target
from dnsb.pipeline.variables import ORIGIN
from dnsb.problems import Problems, error

# Holds what lies outside the software's own folders, under its path in the container.
_ELSEWHERE = "_mounts"
_VOLUME_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)


class Given(NamedTuple):
    """What the user put into a service. Every key is a path in the container."""

    files: Tree
    # The options of each copied volume.
    copied: dict[str, list[str]]
    # Volumes that go to Compose as they are.
    passed: dict[str, Any]


def given(service: Service, declared: Map, inputs: Inputs, problems: Problems) -> Given:
    """`declared` holds the lab's top-level volumes."""
    config = service.config
    result = Given({}, {}, {})
    volumes = {volume_target(volume): volume for volume in listed(config.get("volumes"))}
    for volume in volumes.values():
        with problems.collect():
            _add_volume(volume, result, declared, inputs)
    for volume in listed(config.get("mounts")):
        with problems.collect():
            _pass(volume, result)
    for path, text in (config.get("files") or {}).items():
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


def _pass(volume: Any, result: Given) -> None:
    if isinstance(volume, Map) and not isinstance(volume.get("target"), str):
        raise error("a volume in Compose's long syntax needs a 'target'", volume)
    target = _container_path(volume_target(volume), volume)
    result.passed[target] = volume.removeprefix(ORIGIN) if isinstance(volume, str) else typed(volume)


def _add_volume(volume: Text | Map, result: Given, declared: Map, inputs: Inputs) -> None:
    if isinstance(volume, Map) or volume.startswith((ORIGIN, "/", "~")):
        _pass(volume, result)
        return
    source, *rest = volume_parts(volume)
    if not source or not 1 <= len(rest) <= 2:
        raise error("a volume is SOURCE:TARGET or SOURCE:TARGET:OPTIONS", volume)
    if source.startswith("$"):
        hint = "for a variable of your environment, write ${env.NAME}"
        raise error(f"the source '{source}' is not a path or a volume's name", volume, hint)
    # As in Compose a plain word names a volume; but DNSB's users also write a file or folder that way.
    is_word = _VOLUME_NAME.fullmatch(source)
    if source in declared or (is_word and "." not in source and not inputs.find(source, volume)):
        _pass(volume, result)
        return
    target = _container_path(rest[0], volume)
    path = inputs.find(source, volume) or inputs.locate(volume.part(0, len(source)))
    result.copied[target] = rest[1].split(",") if len(rest) > 1 else []
    if inputs.kind(path) == "folder":
        result.files[target + "/"] = FOLDER
        result.files.update((f"{target}/{name}", file) for name, file in inputs.tree(path, volume).items())
    else:
        result.files[target] = inputs.file(path, volume)


def volume_name(volume: Any) -> str | None:
    """The named volume that a passed volume mounts, if it does."""
    source: Any
    if isinstance(volume, str):
        source = volume.partition(":")[0]
    else:
        source = volume.get("source") if volume.get("type", "volume") == "volume" else None
    return source if isinstance(source, str) and _VOLUME_NAME.fullmatch(source) else None


def lay_out(service: Service, container: Container, user: Given, inputs: Inputs) -> tuple[Tree, list[Any]]:
    """The service's files by path in the project, and its Compose volumes."""
    # What is mounted, by path in the container: its path below `contents`.
    roots = {target: f"/{folder}".rstrip("/") for target, folder in container.folders.items()}
    for target in sorted(user.copied):
        if "rw" in user.copied[target] or _root_of(target, roots) is None:
            roots.setdefault(target, f"/{_ELSEWHERE}{target}")
    files = {**container.files, **user.files} if user.files else container.files
    if user.files:
        _refuse_overlap(service, files)
    prefix = f"{service.name}/contents"
    tree: Tree = {}
    for path, file in files.items():
        root = _root_of(path.rstrip("/"), roots)
        if root is None:
            root = path.rstrip("/")
            roots[root] = f"/{_ELSEWHERE}{root}"
        tree[prefix + roots[root] + path[len(root) :]] = file
    for target, folder in container.folders.items():
        if not any(path.startswith(target + "/") for path in files):
            tree[f"{prefix}/{folder}".rstrip("/") + "/"] = FOLDER
    # Docker cannot make a mount point inside a read-only mount, so it must be there already.
    for target in (*roots, *user.passed, *container.volumes.values()):
        if (root := _root_of(posixpath.dirname(target), roots)) is not None:
            point = prefix + roots[root] + target[len(root) :]
            if point not in tree:
                is_file = target in files or _mounts_a_file(user.passed.get(target), inputs)
                tree.setdefault(point if is_file else point + "/", File(b"") if is_file else FOLDER)
    volumes: dict[str, Any] = {
        target: f"./{prefix}{below}:{target}:{_options(user.copied.get(target))}"
        for target, below in roots.items()
    }
    volumes.update((target, f"{service.name}-{name}:{target}") for name, target in container.volumes.items())
    return tree, list({**volumes, **user.passed}.values())


def _root_of(path: str, roots: dict[str, str]) -> str | None:
    """The deepest mount that holds `path`."""
    while path and path not in roots:
        path = path.rpartition("/")[0]
    return path or None


def _options(written: list[str] | None) -> str:
    # Read-only unless asked, or a container would leave files in the output that only root can delete.
    # `z` lets SELinux hosts share dnsb's own copy.
    options = written or []
    access = [] if "ro" in options or "rw" in options else ["ro"]
    return ",".join([*access, *options, *([] if "z" in options or "Z" in options else ["z"])])


def _mounts_a_file(volume: Any, inputs: Inputs) -> bool:
    source = volume.get("source") if isinstance(volume, dict) else volume and volume.partition(":")[0]
    return (
        isinstance(source, str)
        and source.startswith(("/", "~/"))
        and inputs.kind(Path(source).expanduser()) == "file"
    )


def _refuse_overlap(service: Service, paths: Iterable[str]) -> None:
    files = {path for path in paths if not path.endswith("/")}
    for path in paths:
        while path := path.rpartition("/")[0]:
            if path in files:
                raise error(f"'{path}' is both a file and a folder in '{service.name}'", service)
