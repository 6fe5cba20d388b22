"""Up, test, watch and converge: one flow, for the command line and for the pytest fixture.

It prints nothing. Whoever drives it is told of each `Event`.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from ipaddress import ip_network
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from dnsb import targets
from dnsb.builder import Built, build_lab, outputs
from dnsb.checks.runner import Verdict, run_checks
from dnsb.context import Context
from dnsb.core import lazy
from dnsb.core.blueprint import Blueprint
from dnsb.core.doc import listed, to_plain
from dnsb.core.inputs import Inputs
from dnsb.core.model import Lab
from dnsb.core.options import Options
from dnsb.core.problems import LabError, Problem, Problems, error
from dnsb.interfaces.agent import Request, Run
from dnsb.output.state import State
from dnsb.runtime.base import Capacity, Runtime
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.progress import Reporter, uninterrupted
from dnsb.runtime.running import RunningLab, Tool
from dnsb.runtime.workers import Workers

if TYPE_CHECKING:
    from dnsb import pipeline
    from dnsb.images import agents
    from dnsb.output import snapshot
    from dnsb.runtime import watch
else:
    pipeline = lazy.Module("dnsb.pipeline")
    agents = lazy.Module("dnsb.images.agents")
    snapshot = lazy.Module("dnsb.output.snapshot")
    watch = lazy.Module("dnsb.runtime.watch")


class Opened(NamedTuple):
    name: str
    warnings: Sequence[Problem]
    blueprint: Blueprint
    context: Context


class Ready(NamedTuple):
    """`seconds` counts from before the build."""

    running: RunningLab
    seconds: float


class Checked(NamedTuple):
    """A round of checks is over. It has fewer verdicts than `total` if a save cut it short."""

    name: str
    verdicts: Sequence[Verdict]
    total: int


class Converged(NamedTuple):
    """`among` names all the agents that were asked."""

    service: str
    run: Run
    among: Sequence[str]


class Renamed(NamedTuple):
    old: str
    new: str


class Failed(NamedTuple):
    """A round of `watch` went wrong: in the build, which leaves the lab as it is, or after it."""

    problems: Sequence[Problem]
    built: bool


class Waiting(NamedTuple):
    """`watch` waits for the next save."""


Event = Opened | Ready | Verdict | Checked | Converged | Renamed | Failed | Waiting
# Gives the runtime for a lab's name on the engine and its output folder; and the lab, if that is not built.
Connect = Callable[[str, Path, Reporter, Lab | None], Runtime]


class Workflow:
    def __init__(
        self,
        path: Path,
        options: Options | None = None,
        *,
        tell: Callable[[Event], None] = lambda event: None,
        reporter: Reporter | None = None,
        connect: Connect | None = None,
        keep_caches: bool = False,
    ) -> None:
        self._keep_caches = keep_caches
        self._path = path
        self._options = options or Options()
        self._tell = tell
        self._reporter = reporter or Reporter()
        self._connect = connect
        self._workers = Workers()
        self._capacity: Capacity | None = None
        self._began = time.monotonic()

    def open(self, inputs: Inputs | None = None) -> RunningLab:
        """Builds the lab. It is not started yet. `inputs` learns what was read, even if the build fails."""
        self._began = time.monotonic()
        options = self._options._replace(inputs=inputs)
        built = build_lab(self._path, options)
        blueprint, context = self._blueprint(built, options)
        self._tell(Opened(blueprint.wanted.name, built.warnings, blueprint, context))
        place = self._deployment(blueprint.wanted.name, built.project)
        toolbox, capacity = partial(self._toolbox, context), partial(self._capacity_of, place.runtime)
        running = RunningLab(place, blueprint, context, toolbox, self._workers, capacity)
        running.keep_caches = self._keep_caches
        return running

    def find(self) -> Deployment:
        """The lab as it was last built, which is found even while its file is broken."""
        built = list(outputs(self._path, self._options))
        if len(built) > 1:
            with suppress(LabError):
                name = pipeline.lab_after("addresses", self._path, self._options)[0]["name"]
                built.sort(key=lambda output: output[1].name != name)
        if built and built[0][1].name:
            return self._deployment(targets.project_name(built[0][1].name), built[0][0])
        # The output may have been deleted while the containers live on.
        resolved = pipeline.resolve_lab(self._path, self._options)
        return self._deployment(targets.project_name(resolved.lab.name), resolved.home.project, resolved.lab)

    def require_engine(self) -> None:
        """Raises if the user's own engine does not answer, unless the lab runs on others."""
        try:
            targets.require(to_start=False)
        except LabError:
            with suppress(LabError):
                if pipeline.lab_after("setup", self._path, self._options)[0].get("machines"):
                    return
            raise

    def formers(self, lab: Deployment) -> list[Deployment]:
        """The same lab under the names that it had before. A name from a variable makes a lab of its own."""
        places = {
            (targets.project_name(name), project): None
            for project, manifest in outputs(self._path, self._options)
            for name in (*manifest.earlier, *([manifest.name] if manifest.fixed_name else ()))
        }
        return [self._deployment(*place) for place in places if place != (lab.name, lab.project)]

    def up(self, running: RunningLab | None = None, *, probe: bool = False) -> RunningLab:
        """Starts or updates the lab, and returns when it is ready. Without `running`, it is built first.

        With `probe`, services that already run are asked too, since their health may be out of date.
        """
        running = running or self.open()
        if not running.lab.services:
            raise error(
                "the lab has no services, so there is nothing to start", hint="add one under 'builds'"
            )
        running.up(probe=probe, make_room=partial(self._retire_formers, running))
        self._tell(Ready(running, time.monotonic() - self._began))
        return running

    def _retire_formers(self, running: RunningLab) -> None:
        """Only those that hold the lab's addresses: another may have been left up on purpose."""
        for former in self.formers(running):
            pools = (pool for network in former.runtime.survey().networks.values() for pool in network.pools)
            if any(
                ip_network(pool.subnet).overlaps(running.lab.inet) for pool in pools if ":" not in pool.subnet
            ):
                self._tell(Renamed(former.name, running.name))
                with uninterrupted(self._reporter, "the removal"):
                    former.runtime.down(False, orderly=False)

    @contextmanager
    def borrowed(self, *, keep: bool = False) -> Iterator[RunningLab]:
        """The lab, ready. It goes down after the block, unless it was up before."""
        running = self.open()
        with running.borrowed(keep=keep):
            yield self.up(running)

    def check(self, running: RunningLab, stop: Callable[[], bool] = lambda: False) -> list[Verdict]:
        verdicts = []
        for verdict in run_checks(running, stop):
            verdicts.append(verdict)
            self._tell(verdict)
        self._tell(Checked(running.name, verdicts, len(listed(running.lab.doc.get("checks")))))
        return verdicts

    def test(self, *, keep: bool = False) -> list[Verdict]:
        with self.borrowed(keep=keep) as running:
            return self.check(running)

    def converge(
        self, globs: Sequence[str] = (), *, dry_run: bool = False, request: Request | None = None
    ) -> dict[str, Run]:
        running = self.open()
        services = agents.select_agents(running.lab, globs)
        self.up(running)
        runs = {}
        for name, run in agents.converge(running, services, dry_run, request):
            runs[name] = run
            self._tell(Converged(name, run, [service.name for service in services]))
        return runs

    def watch(self) -> None:
        """Builds, updates and checks on each save. Returns at a Ctrl-C between two rounds."""
        last: RunningLab | None = None
        while True:
            inputs = Inputs(self._options.root(self._path))
            watcher = None
            try:
                running = self.open(inputs)
                mounts = watch.followed_mounts(running.units.values(), running.project)
                watcher = watch.Watcher(self._path, inputs, mounts)
                if last and (last.name, last.project) != (running.name, running.project):
                    self._tell(Renamed(last.name, running.name))
                    last.down()
                last = running
                self.check(self.up(running), stop=watcher.changed)
                # If this build was skipped, the first save would have to wait for the imports.
                pipeline.warm_up(running.lab)
            except LabError as failure:
                self._tell(Failed(failure.problems, watcher is not None))
            try:
                self._tell(Waiting())
                (watcher or watch.Watcher(self._path, inputs)).wait()
            except KeyboardInterrupt:
                return

    def _blueprint(self, built: Built, options: Options) -> tuple[Blueprint, Context]:
        """After a skipped build, it comes from the last one that ran."""
        if built.compiled is None and (blueprint := snapshot.load(built.project)):
            state = State.load(built.project, Problems())
            return blueprint, Context(blueprint.lab, Problems(), built.inputs, state, int(time.time()))
        compiled = built.compiled or pipeline.compile_lab(self._path, options)
        return compiled.blueprint, compiled.resolved.context

    def _deployment(self, name: str, project: Path, lab: Lab | None = None) -> Deployment:
        runtime = (self._connect or targets.connect)(name, project, self._reporter, lab)
        return Deployment(name, project, runtime, self._reporter)

    def _capacity_of(self, runtime: Runtime) -> Capacity:
        """The engine is slow to say, so one answer serves every round of `watch`."""
        self._capacity = self._capacity or runtime.capacity()
        return self._capacity

    def _toolbox(self, context: Context, tool: Tool) -> str:
        """A lab of one client with a link gives the very images that a user's would have."""
        written = context.lab.doc.get("mirror") or {}
        mirror = to_plain(written)
        if mirror.get("ca_bundle"):
            mirror["ca_bundle"] = str(context.inputs.locate(written["ca_bundle"]))
        lab = {
            "name": "dnsb-tool",
            "inet": "10.0.0.0/16",
            "machines": {name: {"engine": engine} for name, engine in context.lab.machines.items()},
            "mirror": mirror,
            "builds": {"tool": {"image": "client", "link": {"delay": "0"}}},
        }
        with TemporaryDirectory() as folder:
            path = Path(folder, "lab.yml")
            path.write_text(json.dumps(lab))
            made = Workflow(path, reporter=self._reporter, connect=self._connect).open()
            wanted = made.blueprint.wanted
            tag = next(unit.image for unit in wanted.units.values() if bool(unit.holds) == (tool == "link"))
            made.runtime.build(wanted._replace(images={tag: wanted.images[tag]}))
        return tag
