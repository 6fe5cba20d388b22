"""Removes the images and the shared volume that dnsb made for any lab."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from docker import APIClient
from docker.errors import APIError

from dnsb.core.problems import error
from dnsb.targets.compose.engine.client import Engine, local_engine_if_any
from dnsb.targets.compose.engine.program import read_project
from dnsb.targets.compose.layout import MachineLayout
from dnsb.targets.compose.project import FILE, SHARED


class Cleaned(NamedTuple):
    removed: list[str]
    in_use: list[str]


def clean(project: Path | None, *, every: bool = False) -> Cleaned:
    """Removes dnsb's images that no container uses: `every` one, or those that a generated project builds."""
    only = None if every else project
    return _on_engines(project, lambda api: _remove_images(api, _built_by(only) if only else None))


def drop_volume(name: str, project: Path | None) -> Cleaned:
    """Removes a volume that labs share, unless one of them uses it."""
    return _on_engines(project, lambda api: _remove_volume(api, name))


def _on_engines(project: Path | None, work: Callable[[APIClient], Cleaned]) -> Cleaned:
    """On the project's machines, and on the user's own engine."""
    engines = [Engine(*machine) for machine in MachineLayout.read(project).engines.items()] if project else []
    total = Cleaned([], [])
    for engine in [*engines, *filter(None, [local_engine_if_any()])] if engines else [Engine()]:
        with engine.watched():
            for names, more in zip(total, work(engine.api), strict=True):
                names += (f"{name} on '{engine.machine}'" if engine.machine else name for name in more)
    return total


def _built_by(project: Path) -> set[str]:
    """The tags that a generated project builds."""
    if not (project / FILE).is_file():
        raise error("this lab has no output, so its images are not known", hint="build it, or use --all")
    return set(_builders_in(read_project(project / FILE).get("services") or {}))


def _remove_images(api: APIClient, chosen: Collection[str] | None) -> Cleaned:
    used = {container["ImageID"] for container in api.containers(all=True)}
    cleaned = Cleaned([], [])
    # The label alone is not enough: an image that a user built on one of dnsb's inherits it.
    for image in api.images(filters={"label": "dnsb.image"}):
        for full in sorted(image["RepoTags"] or ()):
            # Podman puts a registry in front.
            tag = re.sub(r"^(docker\.io|localhost)/", "", full)
            if not tag.startswith("dnsb/") or (chosen is not None and tag not in chosen):
                continue
            try:
                if image["Id"] not in used:
                    api.remove_image(full)
                    cleaned.removed.append(tag)
                    continue
            except APIError as failure:
                if failure.status_code != 409:
                    raise
            cleaned.in_use.append(tag)
    return cleaned


def _remove_volume(api: APIClient, name: str) -> Cleaned:
    if all(volume["Name"] != name for volume in api.volumes(filters={"label": SHARED})["Volumes"] or ()):
        return Cleaned([], [])
    if api.containers(all=True, filters={"volume": name}):
        return Cleaned([], [name])
    api.remove_volume(name)
    return Cleaned([name], [])


def _builders_in(services: Mapping[str, Any]) -> dict[str, str]:
    """The Compose service that builds each image, by the image's tag."""
    return {
        str(entry["image"]): name for name, entry in services.items() if "build" in entry and "image" in entry
    }
