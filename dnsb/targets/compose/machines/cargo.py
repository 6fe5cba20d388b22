"""The files that a machine's services mount, and how its Compose project is led to their copies."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.blueprint import Blueprint
from dnsb.core.container import ContainerSpec
from dnsb.core.doc import listed
from dnsb.core.files import FOLDER, File, Tree
from dnsb.core.inputs import Inputs, digest, display
from dnsb.core.paths import SYSTEM_FOLDERS
from dnsb.core.problems import Problems, error
from dnsb.output.project import KEPT
from dnsb.targets.compose.machines.verify import CANNOT_WRITE, written_as
from dnsb.targets.compose.mounts import host_path
from dnsb.targets.compose.own import plain


class Cargo(NamedTuple):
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
    units: Mapping[str, ContainerSpec],
    project: Path,
    title: str,
    is_there: Callable[[str, str], bool],
) -> Cargo:
    """`is_there(unit, path)` says whether the machine, known as `title`, has that absolute path itself."""
    cargo, problems, inputs = Cargo({}, {}), Problems(), Inputs(project.parents[1])
    for name, unit in units.items():
        # A copy's writes are meant for no one but its container.
        read = (
            *(path for path, _ in unit.project_mounts),
            *unit.config_files,
            *_resolver_file(name, unit, project),
        )
        for source, read_only in (*((path, True) for path in read), *unit.user_mounts):
            if (read_only and source in cargo.places) or (source.startswith("/") and is_there(name, source)):
                continue
            path, place = Path(os.path.normpath(project / os.path.expanduser(source))), place_of(source)
            at = written_as(blueprint.lab.services[unit.helps or name], source)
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
                    cargo.files.update(_read(path, place, project, inputs, at))
                    cargo.places[source] = place
    problems.check()
    return cargo


def _resolver_file(name: str, unit: ContainerSpec, project: Path) -> list[str]:
    """See `quirks.direct_dns`."""
    path = f"./{KEPT}/running/resolv/{name}"
    return [path] if unit.dns_servers and (project / path).exists() else []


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
    mode = os.stat(path).st_mode
    if stat.S_ISDIR(mode):
        yield f"{place}/", File(b"", stat.S_IMODE(mode))
        for name in sorted(os.listdir(path)):
            yield from _generated(f"{path}/{name}", f"{place}/{name}")
    elif stat.S_ISREG(mode):
        yield place, File(Path(path).read_bytes(), stat.S_IMODE(mode))


def override(
    projects: Sequence[Mapping[str, Any]],
    units: Collection[str],
    places: Mapping[str, str],
    store: str,
    labels: Mapping[str, str],
) -> dict[str, Any]:
    """A Compose file to merge over `projects`, by which each mount that travelled starts at `store`."""
    moved = {_escaped(source): _escaped(f"{store}/{place}") for source, place in places.items()}
    services: dict[str, Any] = {name: {"labels": dict(labels), "volumes": []} for name in units}
    result: dict[str, Any] = {"services": services}
    for project in projects:
        for name, entry in project["services"].items():
            for volume in listed(entry.get("volumes")):
                if (found := host_path(volume)) and (source := moved.get(found[0])):
                    short = isinstance(volume, str)
                    new = source + volume.removeprefix(found[0]) if short else {**volume, "source": source}
                    services[name]["volumes"].append(new)
        for section in ("configs", "secrets"):
            for name, entry in plain(project.get(section)).items():
                if entry.get("file") in moved:
                    result.setdefault(section, {})[name] = {"file": moved[entry["file"]]}
    return result


def _escaped(text: str) -> str:
    return text.replace("$", "$$")
