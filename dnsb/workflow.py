"""Up, test, watch and converge: one flow, for the command line and for the pytest fixture.

It prints nothing: its `Reporter` passes each event on.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy
from functools import cache, partial
from ipaddress import ip_network
from pathlib import Path
from typing import TYPE_CHECKING

from dnsb import images, targets
from dnsb.builder import BuildResult, build_lab, every_output, outputs
from dnsb.checks.steps import (
    ActionStep,
    Step,
    ZoneStep,
    check_steps,
    needs_containers,
    require_checks,
    run_steps,
    strictly,
)
from dnsb.checks.used import Failures, stateful
from dnsb.context import Context
from dnsb.core.blueprint import Blueprint
from dnsb.core.events import Built, CheckResult, CodeWarning, Diagnostic, Error, Ready, Renamed, Waiting
from dnsb.core.inputs import Inputs
from dnsb.core.model import Lab
from dnsb.core.options import Options
from dnsb.core.problems import LabError, Problems, error
from dnsb.core.secrets import SECRETS
from dnsb.images.refused import judged_services, refused_zones, require_zones
from dnsb.interfaces.agent import Request, Run
from dnsb.output import writable
from dnsb.output.project import Manifest
from dnsb.output.state import State
from dnsb.runtime.base import Capacity, Runtime
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.progress import Reporter, uninterrupted
from dnsb.runtime.running import RunningLab, Tool
from dnsb.runtime.workers import Workers
from dnsb.targets import engines
from dnsb.tool_images import build_tool_image

if TYPE_CHECKING:
    from dnsb.pipeline.results import Compiled
    from dnsb.runtime.revision import Revision

# Gives the runtime for a lab's name on the engine and its output folder; and the lab, if that is not built.
Connect = Callable[[str, Path, Reporter, Lab | None], Runtime]


class Workflow:
    def __init__(
        self,
        path: Path,
        options: Options | None = None,
        *,
        reporter: Reporter | None = None,
        connect: Connect | None = None,
        keep_caches: bool = False,
        with_topology: bool = False,
        strict: bool = False,
        coverage: bool = False,
    ) -> None:
        """`with_topology` adds that event, which is slow to work out for a large lab.

        With `strict`, a warning of the build is an error, and one of the code fails its check.
        """
        self._strict = strict
        self._coverage = coverage
        self._with_topology = with_topology
        self._keep_caches = keep_caches
        self.path = path
        self.options = options or Options()
        self.reporter = reporter or Reporter()
        self._connect = connect
        self._workers = Workers()
        self._capacity: Capacity | None = None
        self._began = time.monotonic()

    def but(self, path: Path, options: Options) -> Workflow:
        """The same flow, for another build."""
        other = copy(self)
        other.path, other.options, other._workers = path, options, Workers()
        return other

    def open(
        self, inputs: Inputs | None = None, *, quietly: bool = False, holder: Deployment | None = None
    ) -> RunningLab:
        """Builds the lab. It is not started yet. `inputs` learns what was read, even if the build fails.

        `quietly` is for a lab that was reported before. The locks of `holder` count for this one too.
        """
        self._began = time.monotonic()
        options = self.options._replace(inputs=inputs or self.options.inputs)
        built = build_lab(self.path, options)

        @cache
        def compiled() -> Compiled:
            from dnsb import pipeline

            return built.compiled or pipeline.compile_lab(self.path, options)

        blueprint, context = _blueprint(built, compiled)
        SECRETS.add(context.private_keys())
        if not quietly:
            self._report_build(built, blueprint, context)
        place = self._deployment(blueprint.wanted.name, built.project)
        place.locks = (holder or place).locks
        tool_image, capacity = partial(self._tool_image, context), partial(self._capacity_of, place.runtime)
        running = RunningLab(place, blueprint, context, tool_image, self._workers, capacity)
        running.keep_caches = self._keep_caches

        def copies() -> AbstractContextManager[Revision]:
            from dnsb.revisions import copies_of

            return copies_of(compiled(), place)

        running.copies = copies
        running.build_again = partial(self._build_again, running)
        return running

    def _build_again(self, running: RunningLab, values: Mapping[str, str]) -> None:
        other = self.but(self.path, self.options._replace(vars=values)).open(quietly=True, holder=running)
        running.become(other)
        running.up()
        _refresh_agents(running)
        require_zones(running)

    def _report_build(self, built: BuildResult, blueprint: Blueprint, context: Context) -> None:
        warnings = [] if self._strict else list(map(Diagnostic.of, built.warnings))
        self.reporter.emit(Built(blueprint.wanted.name, warnings, _stand_ins(context)))
        if self._strict and built.warnings:
            raise LabError(
                problem._replace(severity="error", message=f"{problem.message} (--strict)")
                for problem in built.warnings
            )
        if self._with_topology:
            from dnsb.images.topology import topology_of

            self.reporter.emit(topology_of(context, blueprint.edges))

    def find(self) -> Deployment:
        """The lab as it was last built, which is found even while its file is broken."""
        from dnsb import pipeline

        built = list(outputs(self.path, self.options))
        if len(built) > 1:
            with suppress(LabError):
                name = pipeline.lab_after("addresses", self.path, self.options)[0]["name"]
                built.sort(key=lambda output: output[1].name != name)
        if built and built[0][1].name:
            return self._deployment(targets.project_name(built[0][1].name), built[0][0])
        # The output may have been deleted while the containers live on.
        resolved = pipeline.resolve_lab(self.path, self.options)
        return self._deployment(
            targets.project_name(resolved.lab.name), resolved.output_dir.project, resolved.lab
        )

    def require_watchable(self) -> None:
        """Raises for what no save could mend: there is no lab file, or no engine for it."""
        from dnsb import pipeline

        self.path.stat()
        try:
            engines.require(to_start=False)
        except LabError:
            with suppress(LabError):
                if pipeline.lab_after("setup", self.path, self.options)[0].get("machines"):
                    return
            raise

    def earlier_names(self, lab: Deployment) -> list[Deployment]:
        """The same lab under the names that it had before. A name from a variable makes a lab of its own."""
        now = Manifest.load(lab.project)
        places = {
            (targets.project_name(name), project): None
            for project, manifest in every_output(self.path, self.options)
            if manifest.variant == now.variant or (manifest.is_first_variant and now.is_first_variant)
            for name in (*manifest.earlier, *([manifest.name] if manifest.fixed_name else ()))
        }
        return [self._deployment(*place) for place in places if place != (lab.name, lab.project)]

    def up(
        self,
        running: RunningLab | None = None,
        *,
        probe: bool = False,
        fresh: Collection[str] = (),
        judged: bool = False,
    ) -> RunningLab:
        """Starts or updates the lab, and returns when it is ready. Without `running`, it is built first.

        With `probe`, services that already run are asked too, since their health may be out of date.
        Those in `fresh` lose their disk. A refused zone is a warning, unless it is `judged` afterwards.
        """
        running = running or self.open()
        if not running.lab.services:
            raise error(
                "the lab has no services, so there is nothing to start", hint="add one under 'builds'"
            )
        with self._heeding_warnings():
            running.up(probe=probe, fresh=fresh, make_room=partial(self._remove_earlier_names, running))
            _refresh_agents(running)
            if not judged:
                _mention_refused_zones(running)
        reasons = {action.subject: action.reason for action in running.actions}
        seconds = time.monotonic() - self._began
        self.reporter.emit(Ready(running.name, str(running.project), seconds, *running.changes, reasons))
        return running

    def _remove_earlier_names(self, running: RunningLab) -> None:
        """Only those that hold the lab's addresses: another may have been left up on purpose."""
        for earlier in self.earlier_names(running):
            pools = (pool for network in earlier.runtime.survey().networks.values() for pool in network.pools)
            if any(
                ip_network(pool.subnet).overlaps(running.lab.inet) for pool in pools if ":" not in pool.subnet
            ):
                self.reporter.emit(Renamed(earlier.name, running.name))
                with uninterrupted(self.reporter, "the removal"):
                    earlier.runtime.down(False, orderly=False)

    @contextmanager
    def borrowed(
        self, *, keep: bool = False, spare: bool = False, judged: bool = False
    ) -> Iterator[RunningLab]:
        """The lab, ready. It goes down after the block, unless it was up before.

        With `spare`, stopped containers and volumes stay as they are.
        """
        running = self.open()
        with running.spared() if spare else running.borrowed(keep=keep):
            yield self.up(running, judged=judged)

    def steps(self, lab: Lab, up: Callable[[RunningLab], object]) -> list[Step]:
        """What a test of the lab does."""
        return [ActionStep("up", up), ZoneStep(), *check_steps(lab), *self.last_steps(lab)]

    def last_steps(self, lab: Lab) -> list[Step]:
        if not self._coverage:
            return []
        from dnsb.checks.coverage import report_coverage, servers_of

        servers_of(lab)
        return [ActionStep("coverage", report_coverage)]

    def test(self, *, keep: bool = False, reuse: bool = False) -> list[CheckResult]:
        """Judges fresh nodes, or with `reuse` those that there are. With `keep`, the tested ones stay."""
        running = self.open()
        if not (keep or needs_containers(running.lab) or judged_services(running)):
            steps = [*check_steps(running.lab), *self.last_steps(running.lab)]
            return run_steps(steps, running, review=self.review)
        with running.alone():
            fresh, before = stateful(running.blueprint), running.runtime.survey()
            running.rebuild()
            has_data = before.instances or before.volumes or writable.roots(running.specs.values())
            is_beside = bool(has_data) and not (keep or reuse)
            if reuse:
                up = partial(self._up_as_they_are, among=running.lab.services)
            else:
                up = partial(self.up_afresh, fresh=() if is_beside else fresh)
            note = Failures(running).note if keep or reuse else None
            with running.beside(fresh) if is_beside else running.borrowed(keep=keep):
                results = run_steps(
                    self.steps(running.lab, up), running, review=partial(self.review, also=note)
                )
        require_checks(running.lab)
        return results

    def up_afresh(self, running: RunningLab, fresh: Collection[str]) -> None:
        before = running.runtime.survey()
        self.up(running, fresh=fresh, judged=True)
        # A named volume or a writable copy is the user's, so it outlasts its container.
        specs = (running.specs[name] for name in fresh)
        running.used = [
            spec.service.name
            for spec in specs
            if (before.volumes and spec.user_volumes) or writable.roots([spec])
        ]
        running.forget({instance.id for instance in before.instances if instance.running})
        if before.instances and not (running.keep_caches or running.changes.flushed):
            running.flush()

    def _up_as_they_are(self, running: RunningLab, among: Collection[str]) -> None:
        before = running.containers()
        self.up(running, judged=True)
        running.used = [name for name in among if name in before and name not in running.changes.recreated]

    def review(
        self, result: CheckResult, also: Callable[[CheckResult], CheckResult] | None = None
    ) -> CheckResult:
        result = also(result) if also else result
        return strictly(result) if self._strict else result

    def converge(
        self, globs: Sequence[str] = (), *, dry_run: bool = False, request: Request | None = None
    ) -> dict[str, Run]:
        from dnsb.images.agents import run

        running = self.open()
        services = run.select_agents(running.lab, globs)
        for field, value in (request or Request())._asdict().items():
            if value:
                run.require_taken(services, field, "--sls" if field == "states" else f"--{field}")
        with running.in_use():
            running.keep_up()
            self.up(running)
            with self._heeding_warnings():
                return run.converge(running, services, dry_run, request)

    @contextmanager
    def _heeding_warnings(self) -> Iterator[None]:
        """For work outside of a check, which has no result that a warning could fail."""
        with self.reporter.collected() as events:
            yield
        if self._strict and (warnings := {str(e): None for e in events if isinstance(e, CodeWarning)}):
            raise error("\n".join(["expected no warning, as --strict is given", *warnings]))

    def watch(
        self, begins: Callable[[], None] = lambda: None, opened: Callable[[RunningLab], None] = lambda _: None
    ) -> None:
        """Builds, updates and checks on each save. Returns at a Ctrl-C between two rounds.

        `begins` is called before each build, and `opened` with each that has succeeded.
        """
        from dnsb import pipeline
        from dnsb.runtime import watch

        last: RunningLab | None = None
        while True:
            inputs = Inputs(self.options.root(self.path))
            watcher = None
            begins()
            try:
                running = self.open(inputs)
                mounts = watch.followed_mounts(running.specs.values(), running.project)
                watcher = watch.Watcher(self.path, inputs, mounts)
                if last and (last.name, last.project) != (running.name, running.project):
                    self.reporter.emit(Renamed(last.name, running.name))
                    last.down()
                last = running
                opened(running)
                with running.in_use():
                    running.keep_up()
                    running.rebuild()
                    up = partial(self._up_as_they_are, among=stateful(running.blueprint))
                    review = partial(self.review, also=Failures(running).uphold)
                    starts = needs_containers(running.lab) or judged_services(running) or running.is_up()
                    steps = self.steps(running.lab, up) if starts else check_steps(running.lab)
                    run_steps(steps, running, watcher.changed, review)
                # If this build was skipped, the first save would have to wait for the imports.
                pipeline.warm_up(running.lab)
            except LabError as failure:
                self.reporter.emit(Error(list(map(Diagnostic.of, failure.problems)), watcher is None))
            try:
                self.reporter.emit(Waiting())
                (watcher or watch.Watcher(self.path, inputs)).wait()
            except KeyboardInterrupt:
                return

    def _deployment(self, name: str, project: Path, lab: Lab | None = None) -> Deployment:
        runtime = (self._connect or engines.connect)(name, project, self.reporter, lab)
        return Deployment(name, project, runtime, self.reporter)

    def _capacity_of(self, runtime: Runtime) -> Capacity:
        """The engine is slow to say, so one answer serves every round of `watch`."""
        self._capacity = self._capacity or runtime.capacity()
        return self._capacity

    def _tool_image(self, context: Context, tool: Tool) -> str:
        def open_lab(path: Path) -> RunningLab:
            return Workflow(path, reporter=self.reporter, connect=self._connect).open(quietly=True)

        return build_tool_image(context, tool, open_lab)


def _blueprint(built: BuildResult, compiled: Callable[[], Compiled]) -> tuple[Blueprint, Context]:
    """After a skipped build, it comes from the last one that ran."""
    from dnsb.output import blueprint_cache

    if built.compiled is None and (blueprint := blueprint_cache.load(built.project)):
        state = State.load(built.project, Problems())
        return blueprint, Context(blueprint.lab, Problems(), built.inputs, state, int(time.time()))
    return compiled().blueprint, compiled().resolved.context


def _stand_ins(context: Context) -> list[str]:
    lines: list[str] = []
    for service in context.lab.services.values():
        if service.software:
            with images.software_of(service) as software:
                lines += software.stand_ins(service, context)
    return list(dict.fromkeys(lines))


def _mention_refused_zones(running: RunningLab) -> None:
    """On all servers for `up` and the like. A command that only asks mentions those that it has changed."""
    changed = {action.subject for action in running.actions}
    for refusal in refused_zones(running, None if running.may_restart else changed):
        running.warn(refusal.service, str(refusal), str(refusal.pos or ""))


def _refresh_agents(running: RunningLab) -> None:
    hosts = (service for service in running.lab.services.values() if running.specs[service.name].host)
    for name in dict.fromkeys(service.software for service in hosts):
        if name and (agent := images.software(name).agent):
            agent.refresh(running)
