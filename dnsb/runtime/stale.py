"""Finds containers that look right, but hold on to a file, folder or network link that has been replaced.

A mount keeps the file that was there when its container started. So `up` notes which files those were. The
clock decides only for a container that another program started.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from time import time

from dnsb.core.container import ContainerSpec
from dnsb.core.paths import SYSTEM_FOLDERS
from dnsb.output.project import MARKER
from dnsb.runtime.base import Instance
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.memory import Memory


class Staleness:
    def __init__(self, lab: Deployment, units: Mapping[str, ContainerSpec], memory: Memory) -> None:
        self._lab = lab
        self._units = units
        self._seen = memory.seen
        # Taken before any start, so that a file that is saved meanwhile is not taken for the mounted one.
        self._before = {name: self._mounted(unit) for name, unit in units.items()}

    def find(self, instances: Iterable[Instance]) -> dict[str, str]:
        """The reason why each has to be made anew, by its id."""
        found = (
            (one.id, self._why(one)) for one in instances if one.service in self._units and not one.one_off
        )
        return {key: reason for key, reason in found if reason}

    def note(self, instances: Iterable[Instance], started: Iterable[str]) -> None:
        """Call it when the lab is ready. `started` names the services that were told to start."""
        anew = set(started)
        for one in instances:
            if one.service in self._units and (one.service in anew or one.id not in self._seen):
                unit = self._units[one.service]
                # The engine makes a folder where a mounted path is missing.
                files = self._mounted(unit) | self._before[one.service]
                self._seen[one.id] = [self._lab.runtime.inspect(one).started, _marks(one, unit, files)]

    def _mounted(self, unit: ContainerSpec) -> dict[str, os.stat_result]:
        found = {}
        for source, _ in (*unit.project_mounts, *unit.user_mounts):
            path = os.path.normpath(os.path.join(self._lab.project, os.path.expanduser(source)))
            if not path.startswith(SYSTEM_FOLDERS):
                with suppress(OSError):
                    found[path] = os.stat(path)
        return found

    def _why(self, one: Instance) -> str:
        unit, files = self._units[one.service], self._before[one.service]
        if one.id not in self._seen:
            return self._by_clock(one, files, self._output_made)
        started, noted = self._seen[one.id]
        changed = [name for name, mark in _marks(one, unit, files).items() if noted.get(name, mark) != mark]
        if not changed or one.config_hash != unit.config_hash or one.state not in ("running", "paused"):
            return ""
        if self._lab.runtime.inspect(one).started != started:
            del self._seen[one.id]
            return self._by_clock(one, {name: files[name] for name in changed if name in files}, 0)
        return _replaced(changed[0]) if changed[0] in files else f"it was attached to {changed[0]} anew"

    def _by_clock(self, one: Instance, files: Mapping[str, os.stat_result], output_made: float) -> str:
        since = self._lab.runtime.inspect(one).since if one.state in ("running", "paused") else float("inf")
        # `created` is in whole seconds.
        if output_made and output_made + self._ahead > min(one.created + 1, since):
            return "the output folder was deleted and built again"
        if one.config_hash == self._units[one.service].config_hash:
            for path, status in files.items():
                if stat.S_ISREG(status.st_mode) and since < status.st_ctime + self._ahead:
                    return _replaced(path)
        return ""

    @cached_property
    def _output_made(self) -> float:
        """0 if it is not known: a time that is yet to come is from some other clock."""
        with suppress(OSError):
            made = (self._lab.project / MARKER).stat().st_mtime
            return made if made <= time() else 0
        return 0

    @cached_property
    def _ahead(self) -> float:
        """By how much the engine's clock is surely ahead of this machine's, as in a virtual machine."""
        asked, theirs, answered = time(), self._lab.runtime.clock(), time()
        return theirs - min(max(theirs, asked), answered)


def _marks(one: Instance, unit: ContainerSpec, files: Mapping[str, os.stat_result]) -> dict[str, object]:
    # A mount holds its inode, so no new file can get that number.
    inodes = {path: status.st_ino for path, status in files.items()}
    return {**inodes, **{name: link for name, link in one.links.items() if name in unit.networks}}


def _replaced(path: str) -> str:
    return f"its mounted '{Path(path).name}' was replaced"
