"""Where a relative path that the target is given leads, and how the generated project names that place."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.inputs import Inputs, display
from dnsb.core.merge import VOLUME_NAME
from dnsb.core.model import Lab
from dnsb.core.problems import Problems, error
from dnsb.core.values import Map, flag


class HostPath(NamedTuple):
    path: Path
    # Absolute, or from the project's folder.
    spelled: str
    # Whether it was written as a path beside the lab file.
    beside: bool = False


class HostPaths:
    """A path starts at the lab file. One that leads somewhere only from the project's folder starts there."""

    def __init__(self, lab: Lab, project: Path, inputs: Inputs, problems: Problems) -> None:
        self.inputs = inputs
        self.lab = lab
        self._project = project
        self._problems = problems

    def place(self, name: str, at: object) -> HostPath:
        if name.startswith(("/", "~")):
            return HostPath(Path(os.path.expanduser(name)), name)
        inputs, beside = self.inputs, self.inputs.find(name, at)
        there = Path(os.path.normpath(self._project / name))
        # The way back to the lab's folder from output/NAME.
        back = not there.is_relative_to(self._project.parent) and inputs.kind(there) != "missing"
        if back and beside and beside != there:
            message = f"'{name}' is taken from the output folder, as '{display(there)}'"
            self._problems.warn(
                message, at, f"from the lab file it would be '{beside}'; write the one you mean"
            )
        if back or (not beside and (os.path.lexists(there) or self.is_generated(there))):
            return HostPath(there, name)
        path = beside or inputs.candidates(name, at)[0]
        spelled = os.path.relpath(path, self._project)
        return HostPath(path, spelled if spelled.partition("/")[0] in (".", "..") else f"./{spelled}", True)

    def is_generated(self, path: Path) -> bool:
        if not path.is_relative_to(self._project):
            return False
        parts = path.relative_to(self._project).parts
        return os.path.lexists(path) or (parts[1:2] == ("contents",) and parts[0] in self.lab.services)

    def may_be_written(self) -> bool:
        """Whether a `post` script may yet put a missing file into the output."""
        holders = (self.lab.doc, *(service.config for service in self.lab.services.values()))
        return any((holder.get("auto") or {}).get("post") for holder in holders)

    def volume(self, volume: Any) -> tuple[Any, Path | None]:
        """A volume in either of Compose's forms as the project writes it, and the host's path in it."""
        if isinstance(volume, str):
            source, colon, rest = volume.partition(":")
            if not colon or VOLUME_NAME.fullmatch(source):
                return volume, None
            place = self.place(source, volume)
            return f"{place.spelled}:{rest}", place.path
        if not isinstance(volume, Map) or volume.get("type") != "bind":
            return volume, None
        source = volume.get("source", "")
        if not source or not isinstance(source, str):
            raise error("a volume of the type 'bind' needs a 'source'", volume)
        place = self.place(source, source)
        options = volume.get("bind")
        creates = isinstance(options, Map) and flag(options.get("create_host_path"))
        if place.beside and not creates and self.inputs.kind(place.path) == "missing":
            if not self.may_be_written():
                self.inputs.locate(source)
            return volume, None
        return volume.put("source", place.spelled), place.path
