"""Builds the images that a lab lacks."""

from __future__ import annotations

import re
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from threading import Event
from typing import Any

from docker import APIClient
from docker.errors import APIError, NotFound

from dnsb.core.blueprint import ProjectSpec
from dnsb.core.inputs import Inputs
from dnsb.core.problems import LabError
from dnsb.core.proxy import proxy_of
from dnsb.images.platforms.debian import installed_by
from dnsb.runtime.progress import Reporter
from dnsb.targets.compose.engine.listing import Listing
from dnsb.targets.compose.engine.program import compose_argv, find_compose, read_project, run_program
from dnsb.targets.compose.engine.versions import numbers
from dnsb.targets.compose.generate.builders import PREFIX
from dnsb.targets.compose.generate.user_keys import mapping
from dnsb.targets.compose.project import FILE, OVERRIDE

_AT_ONCE = 2


def image_id(api: APIClient, tag: str) -> str | None:
    try:
        return str(api.inspect_image(tag)["Id"])  # type: ignore[no-untyped-call]
    except NotFound:
        return None


def has_image(api: APIClient, tag: str) -> bool:
    return image_id(api, tag) is not None


def build_missing(lab: Listing, wanted: ProjectSpec, reporter: Reporter, again: Collection[str] = ()) -> None:
    """And those of `again`."""
    missing = {
        tag: name for tag, name in wanted.images.items() if tag in again or not has_image(lab.api, tag)
    }
    if not missing:
        return
    docker = None if (lab.project / OVERRIDE).is_file() else shutil.which("docker")
    services = read_project(lab.project / FILE).get("services") or {}
    # Some packages of a current Compose give their version as "dev".
    is_old = numbers(find_compose().version)[:1] in ((1,), (2,))
    builds = {tag: mapping(services[name]["build"]) for tag, name in missing.items()}
    numbering = count(1)

    def build_one(tag: str, stopped: Event) -> None:
        name, build, number = missing[tag], builds[tag], next(numbering)
        if tag not in again:
            reporter.step(f"building the image {tag} ({number} of {len(missing)}; only the first time)")
        # BuildKit knows only these networks, and on Podman it would have to be pulled as an image.
        classic = lab.version.podman or build.get("network", "default") not in ("default", "host", "none")
        # Compose 5 refuses an old buildx, and without any it drops `shm_size`.
        if docker and name.startswith(PREFIX) and (classic or not is_old):
            argv = [docker, "build", *_options(tag, build)]
            settings = {key: value.replace("$$", "$") for key, value in build.get("args", {}).items()}
        else:
            argv = [*compose_argv(lab.project, lab.name), "build", name]
            settings = {} if name.startswith(PREFIX) else _proxy_for(build, lab)
        # By name alone, since any user can read a command line.
        argv[-1:-1] = (f"--build-arg={key}" for key in settings)
        settings |= {"DOCKER_BUILDKIT": "0"} if classic else {}
        _build(lab, tag, [*lab.engine.route(), *argv], settings, reporter, stopped)

    _side_by_side(_by_base(lab.project, builds), build_one)


def _by_base(project: Path, builds: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """Images on one base go in turn, since parallel builds would each make the layers that they share."""
    chains: dict[str, list[str]] = {}
    for tag, build in builds.items():
        path = project / str(build.get("context", ".")) / "Dockerfile"
        lines = path.read_text(errors="replace").splitlines() if path.is_file() else []
        # A user's own may start from any of the others.
        if lines[1:2] != ["LABEL dnsb.image=generated"]:
            return [list(builds)]
        chains.setdefault(lines[0].partition(" AS ")[0], []).append(tag)
    return list(chains.values())


class _Stopped(Exception):
    """Another build has failed, or the user has had enough."""


def _side_by_side(chains: Sequence[Sequence[str]], build: Callable[[str, Event], None]) -> None:
    from concurrent import futures

    stopped = Event()

    def in_turn(tags: Sequence[str]) -> None:
        for tag in takewhile(lambda _: not stopped.is_set(), tags):
            build(tag, stopped)

    with futures.ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            for job in futures.as_completed([pool.submit(in_turn, tags) for tags in chains]):
                job.result()
        finally:
            stopped.set()


def _proxy_for(build: Mapping[str, Any], lab: Listing) -> dict[str, str]:
    """For a `build` of the user's own, unless that names a proxy itself."""
    is_named = any(key.lower().endswith("_proxy") for key in mapping(build.get("args")))
    return {} if is_named else proxy_of(Inputs(lab.project)).variables


def _options(tag: str, build: Mapping[str, Any]) -> Iterator[str]:
    """For the keys that `builders.py` writes."""
    yield f"--tag={tag}"
    yield from (f"--{key.replace('_', '-')}={build[key]}" for key in ("network", "shm_size") if key in build)
    yield from (f"--label={key}={value}" for key, value in build.get("labels", {}).items())
    if "dockerfile" in build:
        yield f"--file={build['context']}/{build['dockerfile']}".replace("$$", "$")
    yield build["context"]


def _build(
    lab: Listing,
    tag: str,
    argv: Sequence[str],
    settings: Mapping[str, str],
    reporter: Reporter,
    stopped: Event,
) -> None:
    began = time.monotonic()
    name = tag.removeprefix("dnsb/").partition(":")[0]
    step, doing, container = "", "starting", ""

    def on_line(line: str) -> None:
        nonlocal step, doing, container
        # The classic builder's form, then BuildKit's.
        if match := re.match(r"(?:(?:Step|STEP) (\d+/\d+) ?:|#\d+ \[.*?(\d+/\d+)\]) (.*)", line):
            step, doing, container = f", step {match[1] or match[2]}", _summary(match[3]), ""
        elif match := re.fullmatch(r"(?:#\d+ [\d.]+ )?dnsb: (.*)", line):
            doing = match[1][:70]
        elif not container and (match := re.fullmatch(r"---> Running in ([0-9a-f]{12})", line)):
            container = match[1]

    def meanwhile() -> None:
        if stopped.is_set():
            raise _Stopped
        reporter.status(f"  {name}, {time.monotonic() - began:.0f} s{step}: {doing}")

    try:
        run_program(
            lab.project,
            argv,
            f"building the image {tag}",
            on_line=on_line,
            meanwhile=meanwhile,
            settings=settings,
        )
    except LabError:
        # The classic builder keeps the container of the step that failed.
        if container:
            with suppress(APIError):
                lab.api.remove_container(container, v=True)
        raise


def _summary(instruction: str) -> str:
    packages = installed_by(instruction)
    return " ".join((f"installing {packages}" if packages else instruction).split())[:70]
