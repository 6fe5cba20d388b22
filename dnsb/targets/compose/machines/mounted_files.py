"""The files that a machine's services mount, and how its Compose project is led to their copies."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.blueprint import Blueprint
from dnsb.core.container import ContainerSpec
from dnsb.core.files import FOLDER, File, Tree, link_to
from dnsb.core.inputs import Inputs, digest, display
from dnsb.core.paths import SYSTEM_FOLDERS
from dnsb.core.problems import Problems, error
from dnsb.core.values import listed
from dnsb.output.project import KEPT
from dnsb.targets.compose.generate.mounts import host_path
from dnsb.targets.compose.generate.user_keys import plain
from dnsb.targets.compose.generate.verify_machines import CANNOT_WRITE, written_as


class MountedFiles(NamedTuple):
    # By path in the machine's store.
    files: Tree
    # For each mounted path that travels, as the project writes it: its path in the store.
    places: dict[str, str]


def place_of(source: str) -> str:
    """The project's own files keep their path. No service's name starts with an underscore."""
    path = os.path.normpath(source)
    return (
        f"_mounts/{digest(os.fsencode(path))[:12]}"
        if path.startswith(("/", "~", "..")) or path == "."
        else path
    )


def gather(
    blueprint: Blueprint,
    specs: Mapping[str, ContainerSpec],
    project: Path,
    title: str,
    is_there: Callable[[str, str], bool],
    *,
    on_socket: bool = False,
) -> MountedFiles:
    """`is_there(unit, path)` says whether the machine, known as `title`, has that absolute path itself.

    With an engine `on_socket`, the user names paths as they are here.
    """
    mounted, problems, inputs = MountedFiles({}, {}), Problems(), Inputs(project.parents[1])
    for name, spec in specs.items():
        # A copy's writes are meant for no one but its container.
        read = (
            *(path for path, _ in spec.project_mounts),
            *spec.config_files,
            *_resolver_file(name, spec, project),
        )
        for source, read_only in (*((path, True) for path in read), *spec.user_mounts):
            is_mine = on_socket and _is_meant_here(source, read_only, inputs)
            if (read_only and source in mounted.places) or (
                source.startswith("/") and not is_mine and is_there(name, source)
            ):
                continue
            path, place = Path(os.path.normpath(project / os.path.expanduser(source))), place_of(source)
            at = written_as(blueprint.lab.services[spec.helps or name], source)
            kind = "other" if f"{path}/".startswith(SYSTEM_FOLDERS) else inputs.kind(path)
            said = f"'{name}' mounts '{display(path)}', which"
            if kind == "missing":
                problems.error(f"{said} is neither on this computer nor on {title}", at)
            elif kind == "other":
                problems.error(f"{said} {title} lacks, and which cannot be sent", at)
            elif not read_only:
                problems.error(f"{said} {title} lacks, and may write to it", at, CANNOT_WRITE)
            else:
                with problems.collect():
                    mounted.files.update(_read(path, place, project, inputs, at))
                    mounted.places[source] = place
    problems.check()
    return mounted


def _is_meant_here(source: str, read_only: bool, inputs: Inputs) -> bool:
    """A folder to write to may be one that the engine shares, unless it lies with the unseen output."""
    path = Path(source)
    if path == path.parent or f"{path}/".startswith(SYSTEM_FOLDERS):
        return False
    return inputs.kind(path) in ("file", "folder") and (read_only or path.is_relative_to(inputs.root))


def _resolver_file(name: str, spec: ContainerSpec, project: Path) -> list[str]:
    """See `versions.direct_dns`."""
    path = f"./{KEPT}/running/resolv/{name}"
    return [path] if spec.dns_servers and (project / path).exists() else []


def _read(path: Path, place: str, project: Path, inputs: Inputs, at: object) -> Iterator[tuple[str, File]]:
    if path == project or project in path.parents:
        if path == project or path == project / KEPT:
            raise error(f"'{display(path)}' holds every service's keys, so it is not sent to a machine", at)
        yield from _generated(str(path), place)
    elif path.is_dir():
        # This leaves out dnsb's output, and so the keys of other machines.
        yield f"{place}/", FOLDER
        yield from ((f"{place}/{name}", file) for name, file in inputs.tree(path, at).items())
    else:
        yield place, inputs.file(path, at)


def _generated(path: str, place: str) -> Iterator[tuple[str, File]]:
    """From the disk, since a `post` script may have added to what was built."""
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        yield place, link_to(os.readlink(path))
    elif stat.S_ISDIR(mode):
        yield f"{place}/", File(b"", stat.S_IMODE(mode))
        for name in sorted(os.listdir(path)):
            yield from _generated(f"{path}/{name}", f"{place}/{name}")
    elif stat.S_ISREG(mode):
        yield place, File(Path(path).read_bytes(), stat.S_IMODE(mode))


def override(
    projects: Sequence[Mapping[str, Any]],
    specs: Collection[str],
    places: Mapping[str, str],
    store: str,
    labels: Mapping[str, str],
) -> dict[str, Any]:
    """A Compose file to merge over `projects`, by which each mount that travelled starts at `store`."""
    moved = {_escaped(source): _escaped(f"{store}/{place}") for source, place in places.items()}
    services: dict[str, Any] = {name: {"labels": dict(labels), "volumes": []} for name in specs}
    result: dict[str, Any] = {"services": services}
    for project in projects:
        for name, entry in project["services"].items():
            for volume in listed(entry.get("volumes")):
                if (host_mount := host_path(volume)) and (source := moved.get(host_mount[0])):
                    short = isinstance(volume, str)
                    new = (
                        source + volume.removeprefix(host_mount[0]) if short else {**volume, "source": source}
                    )
                    services[name]["volumes"].append(new)
        for section in ("configs", "secrets"):
            for name, entry in plain(project.get(section)).items():
                if entry.get("file") in moved:
                    result.setdefault(section, {})[name] = {"file": moved[entry["file"]]}
    return result


def _escaped(text: str) -> str:
    return text.replace("$", "$$")
