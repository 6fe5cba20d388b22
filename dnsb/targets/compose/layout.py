"""Where a lab runs, for commands that do not read the lab file: by its last build, and by its last start."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.files import File
from dnsb.core.inputs import display
from dnsb.core.problems import error
from dnsb.output import atomic
from dnsb.output.project import KEPT
from dnsb.targets.compose.project import MACHINES


class MachineLayout(NamedTuple):
    # By machine: its engine, and its services.
    engines: Mapping[str, str] = {}
    services: Mapping[str, Sequence[str]] = {}
    # The network that spans the machines, as Compose would declare it. Empty with only one.
    overlay: Mapping[str, Any] = {}

    @classmethod
    def read(cls, project: Path) -> MachineLayout:
        try:
            return cls(**json.loads((project / MACHINES).read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (OSError, ValueError, TypeError):
            raise error(f"cannot read '{display(project / MACHINES)}'", hint="build the lab again") from None

    def as_file(self) -> File:
        return File(json.dumps(self._asdict(), indent=1).encode() + b"\n")


class UsedEngines:
    """The machines that may have something of the lab, so that one which leaves the lab file is cleared."""

    def __init__(self, project: Path) -> None:
        self._path = project / KEPT / "running" / "machines.json"
        try:
            # Each engine's machine.
            self.engines: dict[str, str] = dict(json.loads(self._path.read_bytes()))
        except (OSError, ValueError, TypeError):
            self.engines = {}

    def note(self, engines: Mapping[str, str]) -> None:
        if engines == self.engines:
            return
        self.engines = dict(engines)
        if not engines:
            atomic.discard(str(self._path))
        elif self._path.parents[1].is_dir():
            self._path.parent.mkdir(exist_ok=True)
            atomic.replace(str(self._path), json.dumps(engines).encode())
