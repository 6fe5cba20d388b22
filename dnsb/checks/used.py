"""Used nodes: which services can carry a verdict from one run into the next, and what they failed before."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from dnsb.checks.kinds import kind_of
from dnsb.core.blueprint import Blueprint
from dnsb.core.container import ContainerSpec
from dnsb.core.events import CheckResult
from dnsb.core.inputs import digest
from dnsb.core.values import to_plain
from dnsb.images import agent_of
from dnsb.output import atomic, writable
from dnsb.output.project import KEPT, Manifest
from dnsb.runtime.decide import with_dependents
from dnsb.runtime.running import RunningLab
from dnsb.runtime.watch import followed_mounts, stamps

_MOST_FAILURES = 200


def stateful(blueprint: Blueprint) -> list[str]:
    """The services that a test makes anew. The others hold only what the lab's files say."""
    lab, specs = blueprint.lab, blueprint.wanted.containers
    names = {name for name in lab.services if _keeps_state(specs[name])}
    for check in lab.checks:
        if not (kind := kind_of(check)).read_only:
            names.update(service.name for service in kind.nodes(lab, check))
    names = with_dependents(blueprint, names)
    return [name for name, service in lab.services.items() if name in names and service.starts]


def _keeps_state(spec: ContainerSpec) -> bool:
    """Of another's image or program, dnsb cannot know."""
    keys = spec.service.compose
    is_unknown = (
        not spec.service.image.generated
        or keys.command
        or keys.entrypoint
        or (spec.caches and not spec.flush)
    )
    return bool(
        spec.stateful or spec.user_volumes or writable.roots([spec]) or is_unknown or agent_of(spec.service)
    )


class Failures:
    """The checks that failed, by the code and the containers that they failed on.

    A run that fails still changes its node, so the next may pass though nothing was mended.
    """

    def __init__(self, running: RunningLab) -> None:
        self._running = running
        self._path = running.project / KEPT / "running" / "failures.json"
        # Now, since a mounted file may be saved again while the checks run.
        self._mounts = stamps(followed_mounts(running.specs.values(), running.project))
        self._details: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError):
            self._details = dict(json.loads(self._path.read_bytes()))

    def note(self, result: CheckResult) -> CheckResult:
        if not result.ok and (key := self._key(result)):
            self._details.setdefault(key, result.account)
            self._path.parent.mkdir(exist_ok=True)
            latest = dict(list(self._details.items())[-_MOST_FAILURES:])
            atomic.replace(str(self._path), json.dumps(latest).encode(), 0o600)
        return result

    def uphold(self, result: CheckResult) -> CheckResult:
        """Notes a failure, and turns a pass into the failure that the same code had on the same nodes."""
        earlier = result.ok and self._details and self._details.get(self._key(result))
        if not earlier:
            return self.note(result)
        hint = "an edit or 'dnsb reset' clears this, and 'dnsb test' judges fresh nodes"
        said = "it passes now, but on nodes that have changed since this same code failed"
        return result._replace(ok=False, detail=f"{said}:\n{earlier}\nhint: {hint}")

    def _key(self, result: CheckResult) -> str:
        """Empty if the lab keeps no state."""
        ids = [self._ids[node] for node in result.nodes if node in self._ids] or list(self._ids.values())
        return digest(repr([self._code, result.number, ids]).encode()) if ids else ""

    @cached_property
    def _ids(self) -> Mapping[str, str]:
        containers = self._running.containers()
        return {name: containers[name].id for name in stateful(self._running.blueprint) if name in containers}

    @cached_property
    def _code(self) -> list[object]:
        files, checks = Manifest.load(self._running.project).files, self._running.lab.checks
        return [sorted(files.items()), self._mounts, to_plain(list(checks))]
