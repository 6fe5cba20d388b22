"""Makes a `Revision` of a lab that was built in memory."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TypeVar

from dnsb.core.container import PassedVolume
from dnsb.core.files import Tree
from dnsb.core.inputs import Inputs
from dnsb.core.model import Service
from dnsb.core.problems import LabError
from dnsb.core.scratch import temporary_folder
from dnsb.images import host
from dnsb.pipeline.results import Compiled
from dnsb.runtime.base import Instance
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.revision import ContainerFiles, Revision
from dnsb.targets import engines

# Images share their first layers, which parallel builds would each make.
_BUILDING = threading.Lock()

R = TypeVar("R", bound=Revision)


@contextmanager
def copies_of(compiled: Compiled, place: Deployment) -> Iterator[Revision]:
    """The lab as it was built, beside whatever of it runs."""
    live = {name: container for name, container in place.instances().items() if container.running}
    with closing(revision_of(compiled, compiled, place, live, place.reporter.step, Revision)) as revision:
        yield revision


def revision_of(
    compiled: Compiled,
    other: Compiled,
    place: Deployment,
    live: Mapping[str, Instance],
    note: Callable[[str], None],
    kind: type[R],
) -> R:
    context = compiled.resolved.context

    @cache
    def container_files(name: str) -> ContainerFiles:
        spec = compiled.containers[name]
        files = host.in_place(spec.files)
        # What is mounted in a node is there already, as its own container does the work.
        # Only its agent's settings must be those of this side.
        is_server = any(edge.kind == "agent" and edge.target == name for edge in compiled.resolved.edges)
        has_server = any(edge.kind == "agent" and edge.source == name for edge in compiled.resolved.edges)
        for target, volume in spec.passed.items():
            if has_server and not is_server and not f"{target}/".startswith(f"/etc/{spec.service.software}/"):
                continue
            mounted = _mounted(volume, target, compiled.project, context.inputs)
            if mounted is None:
                note(f"'{name}' mounts {target}, which dnsb cannot copy, so the code is compiled without it")
            files |= mounted or {}
        return ContainerFiles(files, _environment(spec.service), spec.setup)

    def placed(name: str) -> set[str]:
        specs = (version.containers[name] for version in (compiled, other) if name in version.containers)
        return {path for spec in specs for path in host.in_place(spec.files)}

    def provide(image: str) -> None:
        with _BUILDING:
            _build(compiled, image, place)

    whole = compiled.blueprint._replace(wanted=compiled.output.wanted)
    return kind(place, whole, context, live, container_files, placed, provide)


def _mounted(volume: PassedVolume, target: str, project: Path, inputs: Inputs) -> Tree | None:
    """The files of a mount from the host. None for a named volume, a socket or a folder past the limits."""
    written = volume.written
    source = str(written.partition(":")[0] if isinstance(written, str) else written.get("source"))
    if not source.startswith(("/", "~/", ".")):
        return None
    path = inputs.find(os.path.join(project, os.path.expanduser(source)))
    try:
        if path and inputs.kind(path) == "folder":
            return {f"{target}/{name}": file for name, file in inputs.tree(path).items()}
        return {target: inputs.file(path)} if path else {}
    except LabError:
        return None


def _environment(service: Service) -> dict[str, str]:
    """A classifier or an external pillar may read these."""
    return {name: value for name, value in service.compose.environment.items() if value is not None}


def _build(compiled: Compiled, image: str, place: Deployment) -> None:
    """From a folder of its own, since the lab's output may be of another version."""
    wanted = compiled.output.wanted
    if image not in wanted.images:
        return
    with temporary_folder("image") as folder:
        for name, file in compiled.output.files.items():
            if name.partition("/")[0] not in wanted.containers:
                path = Path(folder, name)
                (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
                if not name.endswith("/"):
                    path.write_bytes(file.data)
                path.chmod(file.mode)
        runtime = engines.connect(wanted.name, folder, place.reporter)
        runtime.build(wanted._replace(images={image: wanted.images[image]}))
