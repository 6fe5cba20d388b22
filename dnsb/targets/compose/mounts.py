"""Where each of a workload's files lies in `SERVICE/contents/`, and how it is mounted."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from typing import Any

from dnsb.core.files import FOLDER, File, Tree
from dnsb.core.merge import VOLUME_NAME
from dnsb.core.workload import Workload
from dnsb.targets.compose.keys import typed
from dnsb.targets.compose.own import mapping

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


def lay_out(workload: Workload) -> tuple[Tree, list[Any]]:
    """The service's files by path in the project, and its Compose volumes."""
    service, container = workload.service, workload.container
    # What is mounted, by path in the container: its path below `contents`.
    roots = {target: f"/{folder}".rstrip("/") for target, folder in container.folders.items()}
    for target in sorted(workload.copied):
        if "rw" in workload.copied[target] or _root_of(target, roots) is None:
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
    for target in (*roots, *workload.passed, *container.volumes.values()):
        if (root := _root_of(posixpath.dirname(target), roots)) is not None:
            point = prefix + roots[root] + target[len(root) :]
            if point not in tree:
                is_file = target in files or (target in workload.passed and workload.passed[target].is_file)
                tree.setdefault(point if is_file else point + "/", File(b"") if is_file else FOLDER)
    volumes: dict[str, Any] = {
        target: f"./{prefix}{below}:{target}:{_options(workload.copied.get(target))}"
        for target, below in roots.items()
    }
    volumes.update((target, f"{service.name}-{name}:{target}") for name, target in container.volumes.items())
    volumes.update((target, f"{name}:{target}") for name, target in container.shared.items())
    volumes.update((target, _passed(volume.written)) for target, volume in workload.passed.items())
    return tree, list(volumes.values())


def _passed(written: object) -> Any:
    return written if isinstance(written, str) else typed(written)


def _root_of(path: str, roots: dict[str, str]) -> str | None:
    """The deepest mount that holds `path`."""
    while path and path not in roots:
        path = path.rpartition("/")[0]
    return path or None


def _options(written: Sequence[str] | None) -> str:
    # Read-only unless asked, or a container would leave files in the output that only root can delete.
    # `z` lets SELinux hosts share dnsb's own copy.
    options = written or []
    access = [] if "ro" in options or "rw" in options else ["ro"]
    return ",".join([*access, *options, *([] if "z" in options or "Z" in options else ["z"])])
