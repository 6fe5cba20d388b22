"""Where each of a container's files lies in `SERVICE/contents/`, and how it is mounted."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from typing import Any, NamedTuple

from dnsb.core.container import ContainerSpec, HostMount
from dnsb.core.files import FOLDER, File, Tree
from dnsb.core.merge import VOLUME_NAME
from dnsb.targets.compose.generate.keys import typed
from dnsb.targets.compose.generate.user_keys import mapping

# Holds what lies outside the software's own folders, under its path in the container.
_ELSEWHERE = "_mounts"


def volume_name(volume: Any) -> str | None:
    """The named volume that a passed volume mounts, if it does."""
    source: Any
    if isinstance(volume, str):
        source = volume.partition(":")[0]
    else:
        volume = mapping(volume)
        source = volume.get("source") if volume.get("type", "volume") == "volume" else None
    return source if isinstance(source, str) and VOLUME_NAME.fullmatch(source) else None


class Volume(NamedTuple):
    # As Compose takes it.
    written: Any
    host: HostMount | None = None


def lay_out(container: ContainerSpec) -> tuple[Tree, dict[str, Volume]]:
    """The container's files by path in the project, and its volumes by path in the container."""
    service = container.service
    # What is mounted, by path in the container: its path below `contents`.
    roots = {target: f"/{folder}".rstrip("/") for target, folder in container.folders.items()}
    for target in sorted(container.copied):
        if "rw" in container.copied[target] or _root_of(target, roots) is None:
            roots.setdefault(target, f"/{_ELSEWHERE}{target}")
    files = container.files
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
    for target in (*roots, *container.passed, *container.volumes.values(), *container.lasting.values()):
        if (root := _root_of(posixpath.dirname(target), roots)) is not None:
            point = prefix + roots[root] + target[len(root) :]
            if point not in tree:
                is_file = target in files or (target in container.passed and container.passed[target].is_file)
                tree.setdefault(point if is_file else point + "/", File(b"") if is_file else FOLDER)
    volumes = {}
    for target, below in roots.items():
        source, options = f"./{prefix}{below}", _options(container.copied.get(target))
        volumes[target] = Volume(f"{source}:{target}:{','.join(options)}", HostMount(source, "ro" in options))
    for name, target in {**container.volumes, **container.lasting}.items():
        volumes[target] = Volume(f"{service.name}-{name}:{target}")
    for name, target in container.shared.items():
        volumes[target] = Volume(f"{name}:{target}")
    for target, (written, _) in container.passed.items():
        volumes[target] = user_volume(written)
    return tree, volumes


def user_volume(written: object) -> Volume:
    volume = written if isinstance(written, str) else typed(written)
    return Volume(volume, host_path(volume))


def _root_of(path: str, roots: dict[str, str]) -> str | None:
    """The deepest mount that holds `path`."""
    while path and path not in roots:
        path = path.rpartition("/")[0]
    return path or None


def _options(written: Sequence[str] | None) -> list[str]:
    # Read-only unless asked, or a container would leave files in the output that only root can delete.
    # `z` lets SELinux hosts share dnsb's own copy.
    options = written or []
    access = [] if "ro" in options or "rw" in options else ["ro"]
    return [*access, *options, *([] if "z" in options or "Z" in options else ["z"])]


def host_path(volume: Any) -> HostMount | None:
    """The path of the host that a volume mounts, if it does."""
    if isinstance(volume, dict):
        source, read_only = str(volume.get("source", "")), bool(volume.get("read_only"))
    else:
        source, *rest = str(volume).split(":")
        read_only = bool(rest) and "ro" in rest[-1].split(",")
        source = source if rest else ""
    return HostMount(source, read_only) if source.startswith((".", "/", "~")) else None
