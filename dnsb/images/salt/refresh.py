"""Brings to running masters and minions what they would have read, had they started just now.

A run reads its pillar and modules anew. But the daemon keeps its own for targets and other jobs, and the
master keeps the mine.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dnsb.core.files import File
from dnsb.core.model import Service
from dnsb.core.parallel import as_ready
from dnsb.core.problems import LabError, error
from dnsb.core.values import to_plain
from dnsb.images.agents.capacity import runs_at_once
from dnsb.images.salt.options import lab_masters, minion_id, salt_options
from dnsb.images.salt.trees import roots
from dnsb.images.salt.warm import PROGRAMS, Call, python_of, salt_call
from dnsb.output import atomic
from dnsb.output.project import KEPT

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# A minion that is cut off from its master would try for ever.
_SECONDS = 60
# Of each service: a container may be set aside, and come back.
_CONTAINERS_KEPT = 8


def refresh(running: RunningLab) -> None:
    """It asks no node unless something has changed for it."""
    path = running.project / KEPT / "running" / "salt.json"
    # By a server's container: the digest of its data, and the same with the container for each minion's id.
    record: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        record = dict(json.loads(path.read_bytes()))
    before = json.dumps(record, sort_keys=True)
    containers = {name: instance.id for name, instance in running.instances().items() if instance.running}
    servers = [
        service
        for service in running.lab.services.values()
        if service.software == "salt" and {"master", "masterless"} & set(service.roles)
    ]
    for server in servers:
        if container := containers.get(server.name):
            record[container] = _Server(running, server, containers).refresh(record.pop(container, {}))
    if json.dumps(record, sort_keys=True) != before:
        path.parent.mkdir(exist_ok=True)
        kept = list(record.items())[-_CONTAINERS_KEPT * len(servers) :]
        atomic.replace(str(path), json.dumps(dict(kept)).encode())


class _Server:
    """A master with its minions, or a masterless minion."""

    def __init__(self, running: RunningLab, server: Service, containers: dict[str, str]) -> None:
        self._running, self._server, self._containers = running, server, containers
        self._is_master = "master" in server.roles
        served = running.context.shared(lab_masters).minions.get(server.name)
        self._minions = {minion_id(server): server} if served is None else served
        self._new = {*running.changes.started, *running.changes.recreated}
        options = salt_options(server)
        self._modules = [entry for entry in self._files("states") if entry[1].startswith("_")]
        self._pillar = list(self._files("pillar"))
        self._inline = repr(to_plain([options.pillar_top, options.pillar_sls, options.pillar_data]))

    def refresh(self, last: dict[str, Any]) -> dict[str, Any]:
        modules = _digest(self._modules)
        data = _digest([*self._modules, *self._pillar], self._inline)
        seen = {name: stamp for name, stamp in last.get("minions", {}).items() if name in self._minions}
        gone = [name for name in last.get("minions", ()) if name not in seen]
        # The start script fetches the modules.
        fetched = self._server.name in self._new and not last
        if gone or (modules != last.get("modules", _digest([])) and not fetched):
            self._sync(gone)
        stamps = {
            name: [self._containers[minion.name], data]
            for name, minion in self._minions.items()
            if minion.name in self._containers
        }
        changed = modules != last.get("modules")
        due = [name for name in stamps if stamps[name] != seen.get(name)]

        def refreshed(name: str) -> bool:
            replaced = name in seen and seen[name][0] != stamps[name][0]
            return self._refresh(self._minions[name], name not in seen or replaced, replaced, changed)

        at_once = runs_at_once(self._running, [self._minions[name] for name in due]) if len(due) > 1 else 1
        for name, done in zip(due, as_ready(refreshed, due, at_once), strict=True):
            seen[name] = stamps[name] if done else [stamps[name][0], None]
        return {"modules": modules, "minions": seen}

    def _files(self, key: str) -> Iterator[tuple[str, str, File]]:
        inputs = self._running.context.inputs
        for environment in salt_options(self._server).roots(key):
            for root in roots(self._server, key, environment, inputs):
                yield from ((environment, name, file) for name, file in sorted(root.files(inputs).items()))

    def _sync(self, gone: Sequence[str]) -> None:
        running, name = self._running, self._server.name
        role = "master" if self._is_master else "masterless"
        result = running.exec(name, [python_of(running, self._server), f"{PROGRAMS}/sync.py", role, *gone])
        if result.code:
            said = result.output.strip().rpartition("\n")[2]
            raise error(f"Salt cannot fetch the tree's modules on '{name}': {said}")

    def _refresh(self, minion: Service, unknown: bool, replaced: bool, new_modules: bool) -> bool:
        """`replaced` says that the master still has the mine of another container of this minion."""
        # A daemon that has just started has read all. It fills the mine too, but nothing tells when.
        current = unknown and minion.name in self._new
        daemon = self._is_master and not current
        sync = new_modules and not current and bool(self._modules or not unknown)
        if not (daemon or sync or (replaced and self._is_master) or self._may_use_mine(minion)):
            return True
        call = Call(
            "dnsb.refresh", {"daemon": daemon, "clear": replaced}, sync="again", wait=False, limit=_SECONDS
        )
        # The first call empties the master's cache, after it has had its own pillar from there.
        tries = 2 if daemon and salt_options(self._server).config.get("pillar_cache") else 1
        self._running.reporter.status(f"refreshing {minion.name}")
        with suppress(LabError):
            # Faults of the user's code are for the run to report.
            if all(salt_call(self._running, minion, call).value for _ in range(tries)):
                return True
        self._running.warn(minion.name, "it did not refresh its pillar and mine; the next 'up' tries again")
        return False

    def _may_use_mine(self, minion: Service) -> bool:
        if any(b"mine_functions" in file.data for *_, file in self._pillar):
            return True
        # An external pillar may give anything, and so may the user's own files of settings.
        written = repr(to_plain([self._server.config, minion.config]))
        return any(word in written for word in ("mine_functions", "ext_pillar", "/etc/salt", "pillar_roots"))


def _digest(files: Sequence[tuple[str, str, File]], more: str = "") -> str:
    return hashlib.sha256(repr((files, more)).encode()).hexdigest()
