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
from dnsb.output import writable
from dnsb.output.project import MARKER
from dnsb.runtime.base import Instance
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.up_record import UpRecord


class Staleness:
    def __init__(self, lab: Deployment, specs: Mapping[str, ContainerSpec], record: UpRecord) -> None:
        self._lab = lab
        self._specs = specs
        self._seen = record.seen
        # Taken before any start, so that a file that is saved meanwhile is not taken for the mounted one.
        self._before = {name: self._mounted(spec) for name, spec in specs.items()}

    def find(self, instances: Iterable[Instance]) -> dict[str, str]:
        """The reason why each has to be made anew, by its id."""
        reasons = (
            (container.id, self._why(container))
            for container in instances
            if container.service in self._specs and not container.one_off
        )
        return {key: reason for key, reason in reasons if reason}

    def note(self, instances: Iterable[Instance], started: Iterable[str]) -> None:
        """Call it when the lab is ready. `started` names the services that were told to start."""
        anew = set(started)
        for container in instances:
            if container.service in self._specs and (
                container.service in anew or container.id not in self._seen
            ):
                spec = self._specs[container.service]
                # The engine makes a folder where a mounted path is missing.
                files = self._mounted(spec) | self._before[container.service]
                self._seen[container.id] = [
                    self._lab.runtime.inspect(container).started,
                    _marks(container, spec, files),
                ]

    def _mounted(self, spec: ContainerSpec) -> dict[str, os.stat_result]:
        by_path = {}
        for source, _ in (*spec.project_mounts, *spec.user_mounts):
            path = os.path.normpath(os.path.join(self._lab.project, os.path.expanduser(source)))
            if not path.startswith(SYSTEM_FOLDERS):
                with suppress(OSError):
                    by_path[path] = os.stat(path)
        return by_path

    def _why(self, container: Instance) -> str:
        spec, files = self._specs[container.service], self._before[container.service]
        if container.id not in self._seen:
            return self._by_clock(container, files, self._output_made)
        started, noted = self._seen[container.id]
        changed = [
            name for name, mark in _marks(container, spec, files).items() if noted.get(name, mark) != mark
        ]
        if (
            not changed
            or container.config_hash != spec.config_hash
            or container.state not in ("running", "paused")
        ):
            return ""
        if self._lab.runtime.inspect(container).started != started:
            del self._seen[container.id]
            return self._by_clock(container, {name: files[name] for name in changed if name in files}, 0)
        return _replaced(changed[0]) if changed[0] in files else f"it was attached to {changed[0]} again"

    def _by_clock(self, container: Instance, files: Mapping[str, os.stat_result], output_made: float) -> str:
        since = (
            self._lab.runtime.inspect(container).since
            if container.state in ("running", "paused")
            else float("inf")
        )
        # `created` is in whole seconds.
        if output_made and output_made + self._ahead > min(container.created + 1, since):
            return "the output folder was deleted and built again"
        if container.config_hash == self._specs[container.service].config_hash:
            # The service's own writes change that time too.
            written = [
                str(self._lab.project / root) for root in writable.roots([self._specs[container.service]])
            ]
            for path, status in files.items():
                if (
                    path not in written
                    and stat.S_ISREG(status.st_mode)
                    and since < status.st_ctime + self._ahead
                ):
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


def _marks(
    container: Instance, spec: ContainerSpec, files: Mapping[str, os.stat_result]
) -> dict[str, object]:
    # A mount holds its inode, so no new file can get that number.
    inodes = {path: status.st_ino for path, status in files.items()}
    return {**inodes, **{name: link for name, link in container.links.items() if name in spec.networks}}


def _replaced(path: str) -> str:
    return f"its mounted '{Path(path).name}' was replaced"
