"""Builds the images that a lab lacks, and removes those that dnsb made."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from docker import APIClient
from docker.errors import APIError, NotFound

from dnsb.problems import LabError, error
from dnsb.runtime import compose
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.engine import engine_errors


def builders(services: Mapping[str, Any]) -> dict[str, str]:
    """The Compose service that builds each image, by the image's tag."""
    return {entry["image"]: name for name, entry in services.items() if "build" in entry and "image" in entry}


def has_image(api: APIClient, tag: str) -> bool:
    try:
        return bool(api.inspect_image(tag))  # type: ignore[no-untyped-call]
    except NotFound:
        return False


def build_missing(lab: Deployment, services: Mapping[str, Any]) -> None:
    """One at a time: the images share their first layers, which parallel builds would each make."""
    missing = {tag: name for tag, name in builders(services).items() if not has_image(lab.api, tag)}
    for number, (tag, name) in enumerate(missing.items(), 1):
        lab.reporter.step(f"building the image {tag} ({number} of {len(missing)}; only the first time)")
        _build(lab, tag, name)


def _build(lab: Deployment, tag: str, builder: str) -> None:
    began = time.monotonic()
    step, container = "starting", ""

    def on_line(line: str) -> None:
        nonlocal step, container
        # The classic builder's form, then BuildKit's.
        if found := re.match(r"(?:Step (\d+/\d+) :|#\d+ \[.*?(\d+/\d+)\]) (.*)", line):
            step = f"step {found[1] or found[2]}: {' '.join(found[3].split())[:70]}"
            container = ""
        elif not container and (found := re.fullmatch(r"---> Running in ([0-9a-f]{12})", line)):
            container = found[1]

    def meanwhile() -> None:
        lab.reporter.status(f"  {time.monotonic() - began:.0f} s, {step}")

    try:
        compose.run_compose(
            lab.project,
            lab.name,
            ["build", builder],
            f"building the image {tag}",
            on_line=on_line,
            meanwhile=meanwhile,
        )
    except LabError:
        # The classic builder keeps the container of the step that failed.
        if container:
            with suppress(APIError):
                lab.api.remove_container(container, v=True)
        raise


def project_images(project: Path) -> set[str]:
    """The tags that a generated project builds."""
    import yaml

    if not (project / compose.FILE).is_file():
        raise error("this lab has no output, so its images are not known", hint="build it, or use --all")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return set(builders(yaml.load((project / compose.FILE).read_bytes(), loader).get("services") or {}))


class Cleaned(NamedTuple):
    removed: list[str]
    in_use: list[str]


@engine_errors()
def clean(api: APIClient, only: Iterable[str] | None = None) -> Cleaned:
    """Removes dnsb's images that no container uses: those tagged as in `only`, or all of them."""
    chosen = None if only is None else set(only)
    used = {container["ImageID"] for container in api.containers(all=True)}
    cleaned = Cleaned([], [])
    # The label alone is not enough: an image that a user built on one of dnsb's inherits it.
    for image in api.images(filters={"label": "dnsb.image"}):
        for tag in sorted(image["RepoTags"] or ()):
            if not tag.startswith("dnsb/") or (chosen is not None and tag not in chosen):
                continue
            try:
                if image["Id"] not in used:
                    api.remove_image(tag)
                    cleaned.removed.append(tag)
                    continue
            except APIError as failure:
                if failure.status_code != 409:
                    raise
            cleaned.in_use.append(tag)
    return cleaned
