"""Carries out what `decide` found, and waits until the lab is ready."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from dnsb.core.blueprint import Blueprint
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import error
from dnsb.core.words import quoted, some
from dnsb.runtime import caches
from dnsb.runtime.base import Action, Instance, Verb, by_service
from dnsb.runtime.decide import active, decide, without_restarts
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.progress import uninterrupted
from dnsb.runtime.ready import Readiness
from dnsb.runtime.stale import Staleness
from dnsb.runtime.up_record import UpRecord

_RELOAD_SECONDS = 120
# By then any engine that runs the healthcheck has called the service healthy or unhealthy.
_OVERDUE_SECONDS = 120
_PROBE_SECONDS = 30
# How long a running service may fail its probe: in a lab at rest, and after a peer has started anew.
_GRACE_SECONDS = (2, 20)


class Changes(NamedTuple):
    """What `up` did, by service."""

    started: list[str]
    recreated: list[str]
    reloaded: list[str]
    removed: list[str]
    flushed: list[str]


def _last_lines(output: str) -> str:
    return quoted(output.strip().splitlines()[-5:])


class Update:
    """One `up`. Making it looks at the lab and decides; `run` acts."""

    def __init__(
        self, lab: Deployment, blueprint: Blueprint, fresh: Collection[str] = (), *, keep_caches: bool = False
    ) -> None:
        """The services in `fresh` lose their disk."""
        self._keep_caches = keep_caches
        self._lab = lab
        self._blueprint = blueprint
        self._specs = specs = blueprint.wanted.containers
        self._state = engine_state = lab.runtime.survey(blueprint.wanted)
        self._record = UpRecord(lab.project)
        self._staleness = Staleness(lab, specs, self._record)
        stale = {**self._staleness.find(engine_state.instances), **engine_state.stale}
        fresh = [name for name, spec in specs.items() if (spec.helps or name) in fresh] if fresh else ()
        self.actions = decide(blueprint.wanted, engine_state._replace(stale=stale), self._loaded(), fresh)
        self._spares = not lab.may_restart and any(container.running for container in engine_state.instances)
        self._held: list[Action] = []
        if self._spares:
            self.actions, self._held = without_restarts(self.actions)
        self.makes_network = not engine_state.networks
        self.removes = bool(self._of("remove"))
        self.woke = any(not container.running for container in self._instances("start"))
        held = {action.subject for action in self._held}
        self._active = [name for name in active(blueprint.wanted, engine_state.profiles) if name not in held]
        self._checked = {name for name in self._active if specs[name].has_healthcheck}
        places = {name: blueprint.lab.services[specs[name].helps or name].pos for name in self._active}
        self._readiness = Readiness(lab, places, self._checked)
        self._readiness.patience = {name: specs[name].start_seconds / 4 for name in self._checked}
        self._readiness.origins = {name: specs[name].origins for name in self._active}
        self._readiness.isolated = {name for name in self._active if specs[name].service.isolated}
        probed = (
            name for name in self._checked if not (specs[name].custom_healthcheck or engine_state.overridden)
        )
        self._readiness.limits = {name: specs[name].start_seconds + _OVERDUE_SECONDS for name in probed}

    def run(self) -> Changes:
        lab, record = self._lab, self._record
        before = by_service(self._state.instances)
        removals = {container.id for container in self._instances("remove")}
        had_running = any(container.running and container.id not in removals for container in before.values())
        starts = self._subjects("start")
        for action in self._held:
            if action.verb == "start" and not self._specs[action.subject].helps:
                lab.reporter.step(
                    f"'{action.subject}' is left as it is, though {action.reason}; 'dnsb up' sees to that"
                )
        if starts:
            # All that can fail, or take long, comes before any container is touched.
            lab.runtime.prepare(self._blueprint, self.actions)
            lab.runtime.build(self._blueprint.wanted)
        lab.runtime.deliver(self._blueprint, starts)
        if before:
            self._change()
        else:
            self._first_start()

        after = lab.containers()
        same = {
            name for name, container in after.items() if name in before and before[name].id == container.id
        }
        sources = caches.sources(self._blueprint, after)
        outdated = had_running and sources != record.flushed and not self._keep_caches
        changes = Changes(
            started=self._services(
                name for name in starts if name not in before or (name in same and not before[name].ready)
            ),
            recreated=self._services(name for name in self._active if name in before and name not in same),
            reloaded=list(
                dict.fromkeys(self._specs[name].helps or name for name in self._subjects("reload"))
            ),
            removed=[name for name in before if name not in after and not before[name].helps],
            flushed=caches.flush(lab, self._blueprint) if outdated else [],
        )
        record.flushed = sources
        self._staleness.note(after.values(), self._subjects("start"))
        record.keep_only([*(container.id for container in after.values()), *self._state.aside])
        record.save()
        return changes

    def probe(self) -> list[Action]:
        """After `run`: probes the services that it left alone, and restarts those that do not work."""
        lab, touched = self._lab, {*self._subjects("start"), *self._subjects("reload")}
        deadline = time.monotonic() + _GRACE_SECONDS[bool(self._subjects("start"))]

        def still_failing(containers: Sequence[Instance]) -> list[Instance]:
            probes = {
                container.service: (container, ["sh", "-c", str(self._specs[container.service].probe)])
                for container in containers
            }
            works = lab.runtime.succeed(probes, _PROBE_SECONDS)
            return [container for container in containers if not works[container.service]]

        failing = [
            container
            for name, container in lab.instances().items()
            if name in self._readiness.limits and name not in touched and container.running
        ]
        while failing := still_failing(failing):
            if time.monotonic() > deadline:
                break
            time.sleep(0.5)
        restarts = [
            Action("restart", container.service, "it fails its probe", container) for container in failing
        ]
        if restarts:
            lab.reporter.step(
                f"restarting {some([container.service for container in failing])}, for failing its probe"
            )
            with uninterrupted(lab.reporter, "the restart"):
                lab.runtime.apply(restarts)
            self._readiness.wait(settle=False)
        return restarts

    def _loaded(self) -> dict[str, str | None]:
        loaded = {}
        for container in self._state.instances:
            if container.id in self._record.reloaded:
                started, data = self._record.reloaded[container.id]
                # One that has started again since has read whatever was there at the time.
                loaded[container.id] = (
                    data if self._lab.runtime.inspect(container).started == started else "unknown"
                )
        return loaded

    def _of(self, *verbs: Verb) -> list[Action]:
        return [action for action in self.actions if action.verb in verbs]

    def _subjects(self, verb: Verb) -> list[str]:
        return [action.subject for action in self._of(verb)]

    def _services(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self._specs[name].helps]

    def _instances(self, verb: Verb) -> list[Instance]:
        return [action.instance for action in self._of(verb) if action.instance]

    def _first_start(self) -> None:
        """Ctrl-C undoes it."""
        try:
            self._clear()
            self._start()
            self._wait()
        except KeyboardInterrupt:
            with uninterrupted(self._lab.reporter, "the removal"):
                self._lab.reporter.step("removing what was started")
                # The engine may still be making a container that it was asked for.
                time.sleep(0.5)
                self._lab.runtime.down(not self._state.volumes, orderly=False)
            raise

    def _change(self) -> None:
        """Ctrl-C lets it finish, since it cannot be undone."""
        with uninterrupted(self._lab.reporter, "the update"):
            self._clear()
            reloads = self._instances("reload")
            done = in_parallel(self._reload, reloads)
            self._record.save()
            self._recreate([container for container, ok in zip(reloads, done, strict=True) if not ok])
            self._start()
        self._wait()

    def _clear(self) -> None:
        if networks := self._subjects("remove network"):
            self._lab.reporter.step(f"replacing the network {some(networks)}")
        if services := self._subjects("remove"):
            self._lab.reporter.status(f"removing {some(services)}")
        self._lab.runtime.apply(self._of("remove", "remove network", "remove volume"))

    def _reload(self, container: Instance) -> bool:
        runtime, spec = self._lab.runtime, self._specs[container.service]
        started = runtime.inspect(container).started
        result = runtime.exec(container, spec.reload, timeout=_RELOAD_SECONDS)
        if result.code == 0:
            self._record.reloaded[container.id] = [started, spec.data_hash]
        elif self._spares:
            hint = "'dnsb up' recreates it"
            raise error(f"'{container.service}' could not reload{_last_lines(result.output)}", hint=hint)
        else:
            said = _last_lines(result.output)
            self._lab.reporter.step(f"{container.service} could not reload, so it is recreated{said}")
        return result.code == 0

    def _recreate(self, failed: Sequence[Instance]) -> None:
        removals = [
            Action("remove", container.service, "it could not reload", container) for container in failed
        ]
        self._lab.runtime.apply(removals)
        kept = [action for action in self.actions if action.instance not in failed]
        self.actions = [
            *kept,
            *removals,
            *(Action("start", action.subject, action.reason) for action in removals),
        ]

    def _start(self) -> None:
        if not (names := self._subjects("start")):
            return
        lab, readiness = self._lab, self._readiness
        lab.reporter.step(f"starting {some(self._services(names) or names)}")
        lab.runtime.apply(self._of("resume", "stop"))
        readiness.excuse(self._instances("start"))
        lab.runtime.start(names, whole=len(names) == len(self._active), meanwhile=readiness.look)

    def _wait(self) -> None:
        self._readiness.wait(settle=not self._checked.issuperset(self._subjects("start")))
