"""A built lab together with its containers: what agents, checks and commands work on."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any, Generic, Literal, TypeVar

from dnsb.context import Context
from dnsb.core.blueprint import Blueprint
from dnsb.core.events import CodeWarning
from dnsb.core.link import Link
from dnsb.core.problems import LabError, error
from dnsb.runtime import caches, links
from dnsb.runtime.base import Action, Capacity, Capture, Instance, ProgramStream, Result, idle_helper
from dnsb.runtime.decide import with_dependents
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.progress import NodeProgress, uninterrupted
from dnsb.runtime.sharing import Loan
from dnsb.runtime.update import Changes, Update
from dnsb.runtime.workers import Message, Workers

Tool = Literal["client", "link", "dnsviz"]

# A shell's statuses for a program that is not there, or cannot be run.
_NO_PROGRAM = (126, 127)


T = TypeVar("T")


class RunningLab(links.LinkedLab):
    """Outside packages may use `lab`, `context`, `exec`, `logs` and `warn`, from any thread."""

    def __init__(
        self,
        place: Deployment,
        blueprint: Blueprint,
        context: Context,
        tool_image: Callable[[Tool], str],
        workers: Workers | None = None,
        capacity: Callable[[], Capacity] | None = None,
    ) -> None:
        """`tool_image` gives the image of a tool, and builds it if need be."""
        super().__init__(place.name, place.project, place.runtime, place.reporter)
        self.locks = place.locks
        self.blueprint = blueprint
        self.lab = blueprint.lab
        self.specs = blueprint.wanted.containers
        self.context = context
        self._build_tool, self._tool_tags = tool_image, dict[Tool, Answer[str]]()
        self._workers = workers or Workers()
        self.capacity = capacity or cache(place.runtime.capacity)
        self.progress = NodeProgress(place.reporter)
        # What the nodes have answered in this round of checks. None outside of one, and while nodes change.
        self.answers: dict[Hashable, Answer[Any]] | None = None
        self._passed: dict[Hashable, Answer[None]] = {}
        # Whether caches are emptied only on request, and not after a change.
        self.keep_caches = False
        # The services whose state from earlier work may sway a check.
        self.used: Sequence[str] = ()
        # The links that `link` steps have set in this round, and those that were in force before the first.
        self.step_links: dict[str, Link] = {}
        self.links_before: Mapping[str, Link] = {}
        # The `vars` that `rebuild` steps have set in this round.
        self.step_vars: dict[str, str] = {}
        # What the last `up` did, and why.
        self.changes = Changes([], [], [], [], [])
        self.actions: Sequence[Action] = ()
        # What the compiles of listed nodes have reached, for `--coverage`.
        self.reached: set[str] = set()
        # Gives this build as a `Revision`, whose copies last for the block. A `Workflow` sets it.
        self.copies: Callable[[], AbstractContextManager[Any]]
        # Builds the lab with these `vars`, makes this object that build, and brings it up. Likewise.
        self.build_again: Callable[[Mapping[str, str]], None]

    def up(
        self,
        *,
        probe: bool = False,
        fresh: Collection[str] = (),
        make_room: Callable[[], None] = lambda: None,
    ) -> Changes:
        """Starts or updates the lab, and returns when every service is ready.

        The services in `fresh` lose their disk. `make_room` is called before a network is made.
        For `probe`, see `Update.probe`.
        """
        self._passed.clear()
        with self.locked(), links.cuts_kept(self):
            self._note_loan(ready=False)
            update = self._update(fresh)
            if update.makes_network:
                make_room()
            changes, actions = update.run(), list(update.actions)
            # What was done to a container while it was stopped shows only once it runs.
            if update.woke and (again := self._update()).removes:
                changes = changes._replace(recreated=[*changes.recreated, *again.run().recreated])
                actions += again.actions
            if probe and (restarts := update.probe()):
                changes = changes._replace(
                    started=[*changes.started, *(restart.subject for restart in restarts)]
                )
                actions += restarts
            self.changes, self.actions = changes, actions
            self._note_loan()
        return self.changes

    def _note_loan(self, *, ready: bool = True) -> None:
        if loan := Loan.load(self.project):
            ids = [container.id for container in self.containers().values()] if ready else []
            loan._replace(containers=ids).save(self.project)

    def rebuild(self) -> None:
        """Builds the user's own `build` images again. The engine's cache knows whether anything changed."""
        if own := self.blueprint.wanted.own_images:
            self.runtime.build(self.blueprint.wanted, own)

    def reset(self, globs: Sequence[str] = ()) -> list[str]:
        """Gives services a fresh disk, and returns their names when the whole lab is ready."""
        names = [service.name for service in self.lab.select(globs or ["*"])]
        self._passed.clear()
        with self.alone(), links.cuts_kept(self):
            self._note_loan(ready=False)
            update = self._update(names)
            self.changes, self.actions = update.run(), update.actions
            self._note_loan()
        return [name for name in names if name in self.changes.started + self.changes.recreated]

    @contextmanager
    def beside(self, fresh: Collection[str]) -> Iterator[None]:
        """In the block, `up` makes these services anew, and any that it would have to start or replace.

        Their containers are set aside meanwhile, and come back as they were.
        """
        with self.locked():
            update, containers = self._update(), self.containers()
            for action in update.actions:
                if action.verb == "remove network" and containers:
                    raise error(
                        f"this command cannot keep the lab's containers: {action.subject} must be replaced, "
                        f"as {action.reason}",
                        hint="'dnsb up' or 'dnsb down' first, or 'dnsb test --keep', gives them up",
                    )
            changing = (action.subject for action in update.actions if action.verb in ("remove", "start"))
            names = with_dependents(self.blueprint, {*fresh, *changing})
            if not names:
                yield
                return
            # This may take minutes, for which no container need be away.
            self.runtime.build(self.blueprint.wanted)
            # A router that is set aside takes its share in the others' cuts along.
            in_force = {
                name: link
                for name, link in links.in_force(self).items()
                if name in names or (link.cut and self.lab.subnets)
            }
            try:
                with uninterrupted(self.reporter, "the change"):
                    # The engine may hold two of one service, after a recreation that was interrupted.
                    every = (instance for instance in self.runtime.instances() if not instance.one_off)
                    self.runtime.set_aside([instance for instance in every if instance.service in names])
                    if in_force and self.lab.subnets:
                        links.reset(self, {}, [name for name in in_force if name in names])
                yield
            finally:
                with uninterrupted(self.reporter, "the return of the lab's own containers"):
                    self.put_back()
                    if not containers:
                        self.runtime.down(False)
                    elif in_force:
                        links.reapply(self, in_force)

    @contextmanager
    def spared(self) -> Iterator[None]:
        """As `borrowed`. But `up` could replace a stopped container, so new ones stand in for those."""
        with self.in_use(), ExitStack() as stack:
            with self.locked():
                before = self.runtime.survey()
            is_at_rest = (before.instances or before.volumes) and not any(c.running for c in before.instances)
            stack.enter_context(self.beside(()) if is_at_rest else self.borrowed())
            yield

    def _update(self, fresh: Collection[str] = ()) -> Update:
        return Update(self, self.blueprint, fresh, keep_caches=self.keep_caches)

    def flush(self, globs: Sequence[str] | None = None) -> list[str]:
        """Empties the caches that it can, or else exactly those of `globs`, in which no glob means all."""
        return caches.flush(
            self, self.blueprint, None if globs is None else caches.chosen(self, self.blueprint, globs)
        )

    def forget(self, used: Collection[str]) -> None:
        """Has the containers with these ids drop what earlier work left in them, where they can."""
        for name, container in self.instances().items():
            if container.id in used and name in self.specs and self.specs[name].forget:
                result = self.runtime.exec(container, self.specs[name].forget)
                if result.code:
                    raise error(f"'{name}' could not forget its earlier work: {result.output.strip()}")

    def link(self, names: Sequence[str], change: links.LinkChange) -> dict[str, Link]:
        return links.change(self, names, change)

    def link_image(self) -> str:
        return self._tool_image("link")

    @property
    def has_rebuilds(self) -> bool:
        """Whether the checks build the lab again. What its caches hold is then a part of the test."""
        return any("rebuild" in check for check in self.lab.checks)

    def become(self, other: RunningLab) -> None:
        """Takes on another build of the same lab."""
        if (other.name, other.project) != (self.name, self.project):
            raise error(f"these values rename the lab to '{other.lab.name}', which makes it another lab")
        self.blueprint, self.lab, self.specs = other.blueprint, other.lab, other.specs
        self.context, self.copies = other.context, other.copies

    def set_vars(self, values: Mapping[str, str]) -> None:
        """Until `undo_steps`, the lab is built with these `vars` too. No cache is emptied for that."""
        self.step_vars.update(values)
        before, self.keep_caches = self.keep_caches, True
        try:
            self.build_again(self.step_vars)
        finally:
            self.keep_caches = before

    def undo_steps(self) -> None:
        """Makes the lab again what its file says."""
        try:
            if self.step_vars:
                self.step_vars = {}
                with uninterrupted(self.reporter, "the return to the lab as it is written"):
                    self.build_again({})
                    if not (self.keep_caches or self.changes.flushed):
                        self.flush()
        finally:
            self.lift_step_links()

    def lift_step_links(self) -> None:
        """The next round, or the user, must not meet a link that a step has cut."""
        if names := list(self.step_links):
            self.step_links.clear()
            with uninterrupted(self.reporter, "the change"):
                links.reset(self, self.links_before, names)

    def ask(self, service: str, argv: Sequence[str], request: Mapping[str, Any]) -> Message:
        """Asks a program that stays alive in the service. `workers.py` says what it must do."""
        instance = self.running(service)
        try:
            return self._workers.ask(self.runtime, instance, argv, request)
        except LabError:
            # If its engine is out of reach, this raises the error that says so.
            self.runtime.inspect(instance)
            raise

    def warn(self, node: str, message: str, place: str = "") -> None:
        """Passes on a warning about the user's code. Every report shows it, and `--strict` fails on it."""
        self.reporter.emit(CodeWarning(node, message, place))

    def remembered(self, key: Hashable, find: Callable[[], T]) -> T:
        """`find()`, but only once for the checks of a round, until one of them may have changed a node.

        A `LabError` is remembered too, and raised each time.
        """
        answers = self.answers
        value: T = find() if answers is None else answers.setdefault(key, Answer(find)).get()
        return value

    def checked(self, key: Hashable, check: Callable[[], None]) -> None:
        """`check()`, but once it has passed, not again until the lab is updated or reset."""
        try:
            self._passed.setdefault(key, Answer(check)).get()
        except LabError:
            self._passed.pop(key, None)
            raise

    def run_tool(
        self, service: str, argv: Sequence[str], *, timeout: float, stdin: bytes | None = None
    ) -> Result:
        """Runs a program that dnsb's images have on a service's network stack, whatever its image."""
        instance = self.running(service)
        if self.lab.services[service].image.generated:
            result = self.runtime.exec(
                instance, self._in_real_time(service, argv), stdin=stdin, timeout=timeout
            )
            # An outside package's image need not be built on Debian, and a service may lack a capability.
            if result.code not in _NO_PROGRAM:
                return result
        with idle_helper(self.runtime, "tool", self._image_beside(service), instance, timeout + 30) as helper:
            return self.runtime.exec(helper, argv, stdin=stdin, timeout=timeout)

    def tool_streams(self, instance: Instance, argv: Sequence[str]) -> Iterator[ProgramStream]:
        """As `run_tool`, for a program that goes on: each way to run it, until one has worked."""
        service = instance.service
        if self.lab.services[service].image.generated:
            yield self.runtime.stream(instance, self._in_real_time(service, argv))
            # If it lacks only a capability, as on Podman, no image need be built.
            yield self.runtime.stream(self.running(service), argv, self.specs[service].image)
        yield self.runtime.stream(self.running(service), argv, self._image_beside(service))

    def _tool_image(self, tool: Tool) -> str:
        """Built once, however many threads need it."""
        return self._tool_tags.setdefault(tool, Answer(lambda: self._build_tool(tool))).get()

    def _in_real_time(self, service: str, argv: Sequence[str]) -> Sequence[str]:
        """A shifted clock would spoil the program's timing."""
        return argv if self.lab.services[service].clock is None else ["env", "-u", "LD_PRELOAD", *argv]

    def _image_beside(self, service: str) -> str:
        """For a tool that cannot run in the service itself."""
        is_ours = self.lab.services[service].image.generated
        return (not is_ours and self._any_generated_image()) or self._tool_image("client")

    def tool_beside(self, service: str, tool: Tool, seconds: float) -> AbstractContextManager[Instance]:
        """A container of the tool's image on a service's network stack, to run commands in."""
        return idle_helper(self.runtime, "tool", self._tool_image(tool), self.running(service), seconds)

    def capture(self, service: str, capture: Capture) -> int:
        return self.runtime.capture(self.running(service), self._tool_image("client"), capture)

    def _any_generated_image(self) -> str | None:
        """One that a container runs on, so needs no building."""
        present = self.instances()
        made = (
            name for name, service in self.lab.services.items() if service.image.generated and name in present
        )
        return next(
            (
                self.specs[name].image
                for name in made
                if present[name].config_hash == self.specs[name].config_hash
            ),
            None,
        )


class Answer(Generic[T]):
    """Found once, however many threads ask. A `LabError`, as for broken code, is an answer too."""

    def __init__(self, find: Callable[[], T]) -> None:
        self._find = find
        self._lock = threading.Lock()
        self._found: tuple[T] | LabError | None = None

    def get(self) -> T:
        with self._lock:
            if self._found is None:
                try:
                    self._found = (self._find(),)
                except LabError as failure:
                    self._found = failure
        if isinstance(self._found, LabError):
            raise self._found
        return self._found[0]
