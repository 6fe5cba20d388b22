"""Waits until services are ready, and says which one failed and why."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack

from dnsb.core.container import Origin
from dnsb.core.isolation import looks_cut_off, way_out_hint
from dnsb.core.problems import LabError, Pos, Problem, error
from dnsb.core.words import quoted, some
from dnsb.runtime import config_errors, links
from dnsb.runtime.base import Action, Instance
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.progress import uninterrupted

_LOG_LINES = 15
_SEARCHED_LINES = 500
_MOST_FAILURES = 3
# Without a healthcheck, a service counts as ready once it has stayed up this long.
_SETTLE_SECONDS = 0.5


class Readiness:
    """Follows the services in `places`. Those in `checked` have a healthcheck."""

    def __init__(self, lab: Deployment, places: Mapping[str, Pos | None], checked: Collection[str]) -> None:
        self.lab = lab
        self.places = places
        self.checked = checked
        # After how many seconds of starting a service's log is shown. The engine is slow to give up.
        self.patience: dict[str, float] = {}
        # After how many it has failed, though the engine does not say so.
        self.limits: dict[str, float] = {}
        self.origins: Mapping[str, Sequence[Origin]] = {}
        # Those that have no way out.
        self.isolated: Collection[str] = ()
        self._earlier: list[tuple[Instance, str]] = []
        self._first_seen: dict[str, float] = {}

    def excuse(self, instances: Sequence[Instance]) -> None:
        """These are about to be replaced or started again: how their present run ends is no failure."""
        self._earlier = [(container, self.lab.runtime.inspect(container).started) for container in instances]

    def _failed(self, container: Instance) -> bool:
        if container.health != "unhealthy" and container.state not in ("exited", "restarting", "dead"):
            return False
        return not container.finished(container.service in self.checked)

    def _is_done(self, container: Instance) -> bool:
        if container.service in self.limits:
            return container.running and container.health == "healthy"
        return container.ready or container.finished(container.service in self.checked)

    def look(self) -> list[str]:
        """The services that are not ready yet. Raises if one has failed."""
        # This comes first: a listing from before a new start would pass for that start's failure.
        inspect = self.lab.runtime.inspect
        self._earlier = [
            (container, began)
            for container, began in self._earlier
            if inspect(container).started in (began, "")
        ]
        excused = {container.id for container, _ in self._earlier}
        instances = self.lab.containers()
        present = [
            instances[name] for name in self.places if name in instances and instances[name].id not in excused
        ]
        if failed := [container for container in present if self._failed(container)]:
            raise LabError(self._problem(container) for container in failed[:_MOST_FAILURES])
        done = {container.service for container in present if self._is_done(container)}
        for instance in present:
            if instance.running and instance.service not in done:
                self._mention_if_slow(instance)
        self._first_seen = {name: at for name, at in self._first_seen.items() if name not in done}
        waiting = [name for name in self.places if name not in done]
        if waiting:
            self.lab.reporter.status(f"{len(done)}/{len(self.places)} ready; waiting for {some(waiting)}")
        return waiting

    def _mention_if_slow(self, container: Instance) -> None:
        name = container.service
        waited = time.monotonic() - self._first_seen.setdefault(name, time.monotonic())
        if waited > self.limits.get(name, waited):
            hint = "Podman leaves healthchecks to systemd's timers, so it needs systemd"
            raise error(f"the engine has not run the healthcheck of '{name}' in {waited:.0f} s", hint=hint)
        if name in self.patience and waited > self.patience[name]:
            del self.patience[name]
            self.lab.reporter.step(f"'{name}' is not ready after {waited:.0f} s{self._log_end(container)}")

    def _log_end(self, container: Instance) -> str:
        lines = self.lab.log_of(container, _LOG_LINES).rstrip().splitlines()
        return f"; its log ends:{quoted(lines)}" if lines else ", and its log is empty"

    def wait(self, *, settle: bool) -> None:
        """Call it once all were told to start. `settle` gives one with no healthcheck the time to fail."""
        self._earlier = []
        settled = time.monotonic() + (_SETTLE_SECONDS if settle else 0)
        pause = 0.05
        while (waiting := self.look()) or time.monotonic() < settled:
            instances = self.lab.containers()
            for name in waiting:
                state = instances[name].state if name in instances else "removed"
                if state in ("created", "paused", "removed"):
                    raise LabError([Problem("error", f"the service '{name}' is {state}, not running")])
            time.sleep(pause)
            pause = min(0.25, pause * 1.5)

    def _problem(self, instance: Instance) -> Problem:
        details = self.lab.runtime.inspect(instance)
        if instance.health == "unhealthy":
            said = details.last_probe.strip().splitlines()[-3:]
            what = "fails its healthcheck" + (f" ({' '.join(said)})" if said else "")
        elif details.out_of_memory:
            what = "ran out of memory"
        else:
            what = f"exited with status {instance.exit_code}"
        if origins := self.origins.get(instance.service):
            for reason, pos in config_errors.complaints(self.lab.log_of(instance, _SEARCHED_LINES), origins):
                more = f"it {what}, and 'dnsb logs' shows all that it said"
                return Problem(
                    "error",
                    f"'{instance.service}' rejects this: {reason}",
                    pos,
                    config_errors.encoding_hint(pos) or more,
                )
        log = self._log_end(instance)
        place = self.places[instance.service]
        hint = f"the service is defined at {place}" if place else None
        if instance.service in self.isolated and looks_cut_off(what + log):
            hint = way_out_hint(instance.service) + (f", at {place}" if place else "")
        who = (
            f"the network container of '{instance.helps}'"
            if instance.helps
            else f"the service '{instance.service}'"
        )
        return Problem("error", f"{who} {what}{log}", None, hint)


def restart(lab: Deployment, globs: Sequence[str]) -> list[str]:
    """Restarts services as they are, and returns their names when they are ready again."""
    with lab.locked():
        instances = lab.select(globs)
        names = [container.service for container in instances]
        checked = {container.service for container in instances if lab.runtime.inspect(container).checked}
        with ExitStack() as stack:
            with uninterrupted(lab.reporter, "the restart"):
                lab.reporter.status(f"restarting {some(names)}")
                stack.enter_context(links.restarting(lab, names))
                lab.runtime.apply(
                    [
                        Action("restart", container.service, "it was asked for", container)
                        for container in instances
                    ]
                )
            Readiness(lab, dict.fromkeys(names), checked).wait(settle=len(checked) < len(instances))
    return names
