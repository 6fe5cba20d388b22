"""A lab's volumes on one engine: which are this checkout's, and how they reach its next containers.

The Compose file is the same in every checkout, so dnsb makes the named volumes itself, with labels that say
whose they are. An unnamed one can have no label. It is noted when its container is removed.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound

from dnsb.core.merge import volume_target
from dnsb.core.problems import error
from dnsb.core.values import listed
from dnsb.output import atomic
from dnsb.output.places import place_of
from dnsb.output.project import KEPT, MARKER
from dnsb.runtime.up_record import UpRecord
from dnsb.targets.compose.engine.listing import OWNER, PROJECT, Listed, Listing
from dnsb.targets.compose.engine.program import read_project, scratch_of
from dnsb.targets.compose.generate.labels import short_hash
from dnsb.targets.compose.generate.mounts import volume_name
from dnsb.targets.compose.generate.networks import engine_name
from dnsb.targets.compose.project import OVERRIDE, SHARED, file_of

Volume = Mapping[str, Any]

_FOLDER = "dnsb.folder"
# Its name in the lab, which it has on the engine too unless another checkout's volume has that.
_NAME = "dnsb.volume"
_UNNAMED = re.compile(r"[0-9a-f]{64}")


class _NotedVolumes:
    def __init__(self, lab: Listing) -> None:
        self._path = (
            lab.project / KEPT / "running" / f"volumes-{lab.name}-{lab.engine.machine or 'local'}.json"
        )
        # Those that Compose made, and that the lab's containers have mounted.
        self.named: set[str] = set()
        # By name: its service, and its path there. The path is empty once another volume has it.
        self.unnamed: dict[str, tuple[str, str]] = {}
        with suppress(OSError, ValueError, TypeError):
            named, unnamed = json.loads(self._path.read_bytes())
            self.named, self.unnamed = (
                set(named),
                {name: (at[0], at[1]) for name, at in dict(unnamed).items()},
            )

    def save(self) -> None:
        if not (self.named or self.unnamed):
            atomic.discard(str(self._path))
        elif self._path.parents[1].is_dir():
            self._path.parent.mkdir(exist_ok=True)
            atomic.replace(str(self._path), json.dumps([sorted(self.named), self.unnamed]).encode())


class Volumes:
    """For one look or change. `containers` are those of any Compose project with the lab's name."""

    def __init__(self, lab: Listing, containers: Sequence[Listed], say: Callable[[str], None]) -> None:
        self._lab, self._say = lab, say
        self._file = lab.project / file_of(lab.engine.machine)
        self._record = _NotedVolumes(lab)
        self._containers = [
            container for container in containers if container.labels.get(PROJECT) == lab.name
        ]
        self._present: dict[str, Volume] = {v["Name"]: v for v in lab.api.volumes()["Volumes"] or ()}
        self._record.named &= self._present.keys()
        self._record.unnamed = {
            name: at for name, at in self._record.unnamed.items() if name in self._present
        }
        self._mounted = self._mounted_unnamed()

    def named(self) -> dict[str, str]:
        """This checkout's: each one's name on the engine, by its name in the lab."""
        ours = sorted(filter(self._is_ours, self._present.values()), key=lambda v: _FOLDER in _labels(v))
        return {_labels(volume).get(_NAME, volume["Name"]): volume["Name"] for volume in ours}

    def unnamed(self) -> dict[str, str]:
        """Each one's service."""
        return {name: service for name, (service, _) in (self._mounted | self._record.unnamed).items()}

    def _is_ours(self, volume: Volume) -> bool:
        labels, name = _labels(volume), volume["Name"]
        if labels.get(PROJECT) != self._lab.name or SHARED in labels:
            return False
        if _FOLDER in labels:
            return self._lab.is_here(labels[_FOLDER], labels.get(OWNER))
        # Plain Compose made it, or an earlier release.
        if users := [container for container in self._containers if name in container.volumes.values()]:
            return any(container.ours for container in users)
        return name in self._record.named or ("dnsb.lab" in labels and self._is_younger_than_output(volume))

    def _is_younger_than_output(self, volume: Volume) -> bool:
        with suppress(OSError, LookupError, ValueError):
            # The engine tells whole seconds.
            made = datetime.fromisoformat(volume["CreatedAt"]).timestamp() + 1
            return made >= (self._lab.project / MARKER).stat().st_mtime
        return False

    def _mounted_unnamed(self) -> dict[str, tuple[str, str]]:
        mounted = {}
        # With `volumes_from` several containers mount one. It came with the oldest.
        for container in sorted(self._containers, key=lambda container: -container.instance.created):
            for target, name in container.volumes.items():
                if container.ours and not container.instance.one_off and _UNNAMED.fullmatch(name):
                    mounted[name] = (container.instance.service, target)
        if new := mounted.keys() - self._record.unnamed.keys():
            # The user may name such a volume, or take it from a container outside the lab.
            written = self._file.read_text() if self._file.is_file() else ""
            others = {name for c in self._lab.everything() if not c.ours for name in c.volumes.values()}
            return {
                name: at
                for name, at in mounted.items()
                if not (name in new and (name in others or name in written))
            }
        return mounted

    def note(self, services: Collection[str]) -> None:
        """Call it before the containers of these services are removed."""
        record = self._record
        for name, (service, target) in self._mounted.items():
            if service in services:
                at = (record.unnamed.get(name, (service,))[0], target)
                if at[0] == service:
                    record.unnamed |= {old: (service, "") for old, was in record.unnamed.items() if was == at}
                    record.unnamed[name] = at
        mounted = {name for container in self._containers for name in container.volumes.values()}
        record.named |= {
            name
            for name in mounted.intersection(self.named().values())
            if _FOLDER not in _labels(self._present[name])
        }
        record.save()

    def provide(self, *, declared: bool) -> list[Path]:
        """Makes the `declared` volumes. Returns the Compose files, if any, by which services get theirs."""
        if not (declared or self._record.unnamed):
            return []
        # Plain Compose may have given a service other volumes since.
        self.note({service for service, _ in self._record.unnamed.values()})
        project = read_project(self._file)
        volumes: dict[str, Any] = {key: {"name": name} for key, name in self._make_named(project)}
        services: dict[str, Any] = {}
        for name, (service, target) in sorted(self._record.unnamed.items()):
            entry = project["services"].get(service)
            if entry and target and (mount := self._unnamed_mount(entry, target.replace("$", "$$"))):
                volumes[name] = {"external": True}
                services.setdefault(service, {"volumes": []})["volumes"].append({**mount, "source": name})
        if not volumes:
            return []
        file = scratch_of(self._lab.project, self._lab.engine.machine) / "volumes.yml"
        atomic.replace(
            str(file), json.dumps({"services": services, "volumes": volumes}, ensure_ascii=False).encode()
        )
        return [file]

    def _make_named(self, project: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        """Yields the key and name of each whose name is not the one in the Compose file."""
        lab, ours, place = self._lab, self.named(), place_of(self._lab.project)
        used = {
            volume_name(v) for entry in project["services"].values() for v in listed(entry.get("volumes"))
        }
        # The user's override may change how a volume is made, so then Compose makes it.
        is_open = (lab.project / OVERRIDE).is_file() and b"volumes" in (lab.project / OVERRIDE).read_bytes()
        for key, written in (project.get("volumes") or {}).items():
            entry = json.loads(json.dumps(written).replace("$$", "$"))
            if key not in used or "dnsb.lab" not in entry.get("labels", ()):
                continue
            wanted = engine_name(key, entry, lab.name)
            name = ours.get(wanted, wanted)
            if wanted not in ours and wanted in self._present:
                if "name" in entry:
                    hint = "run 'dnsb down -v' there, or declare it 'external: true' to share it"
                    raise error(f"the volume {wanted} is that of {_whose(self._present[wanted])}", hint=hint)
                name = f"{wanted}-{short_hash(tuple(place))[:8]}"
                self._say(
                    f"the volume {wanted} is that of {_whose(self._present[wanted])}, so this lab gets {name}"
                )
            if name not in self._present and not (is_open and name == wanted):
                labels = {PROJECT: lab.name, "com.docker.compose.volume": key, _NAME: wanted}
                labels |= {_FOLDER: place.folder, OWNER: place.owner}
                options = {option: str(value) for option, value in (entry.get("driver_opts") or {}).items()}
                theirs = {label: str(value) for label, value in entry["labels"].items()}
                lab.api.create_volume(name, entry.get("driver"), options or None, theirs | labels)
            if name != wanted:
                yield key, name

    def _unnamed_mount(self, entry: Mapping[str, Any], target: str) -> dict[str, Any] | None:
        """In Compose's long syntax, if the service still has an unnamed volume at `target`."""
        mount = {"type": "volume", "target": target}
        for volume in listed(entry.get("volumes")):
            if volume_target(volume).rstrip("/") == target:
                if isinstance(volume, str):
                    return mount if ":" not in volume else None
                return (
                    {**volume, **mount}
                    if volume.get("type") == "volume" and not volume.get("source")
                    else None
                )
        if any(str(path).partition(":")[0].rstrip("/") == target for path in listed(entry.get("tmpfs"))):
            return None
        try:
            image = self._lab.api.inspect_image(entry.get("image") or "-")  # type: ignore[no-untyped-call]
        except APIError:
            # It is yet to be pulled.
            return mount
        return (
            mount if target in (path.rstrip("/") for path in image["Config"].get("Volumes") or ()) else None
        )

    def remove(self, name: str) -> None:
        """By its name in the lab."""
        if name in self._record.unnamed:
            # If a service that took it with `volumes_from` still mounts it, it goes with `down -v`.
            self._record.unnamed[name] = (self._record.unnamed[name][0], "")
            self._record.save()
            self._discard(name)
        elif ours := self.named().get(name):
            with suppress(NotFound):
                self._lab.api.remove_volume(ours)

    def remove_all(self) -> None:
        has_run = UpRecord(self._lab.project).exists
        for name, volume in self._present.items():
            labels = _labels(volume)
            # Its age shows only that it may be this checkout's.
            is_certain = _FOLDER in labels or name in self._record.named or has_run
            if name in self._record.unnamed or (is_certain and self._is_ours(volume)):
                if not self._discard(name):
                    self._say(f"the volume {name} stays, since a container from outside the lab mounts it")
            elif labels.get(PROJECT) == self._lab.name and "dnsb.lab" in labels:
                self._say(f"the volume {name} stays, since it is that of {_whose(volume)}")

    def _discard(self, name: str) -> bool:
        """Returns whether it is gone."""
        try:
            self._lab.api.remove_volume(name)
        except APIError as failure:
            if failure.status_code not in (404, 409):
                raise
            return failure.status_code == 404
        return True


def _labels(volume: Volume) -> Mapping[str, str]:
    return volume.get("Labels") or {}


def _whose(volume: Volume) -> str:
    folder = _labels(volume).get(_FOLDER)
    return f"the lab in {folder}" if folder else "a lab from an unknown folder"
