"""`test --upgrade-from`: fresh nodes converge with the code of a commit, and then meet the working tree's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from dnsb.checks.kinds import kind_of
from dnsb.checks.steps import ActionStep, CheckStep, Step, ZoneStep, check_steps, require_checks, run_steps
from dnsb.core.events import CheckResult
from dnsb.core.inputs import Inputs
from dnsb.core.model import Lab
from dnsb.core.paths import absolute
from dnsb.core.problems import LabError, Problem, error
from dnsb.core.scratch import temporary_folder
from dnsb.core.values import from_plain
from dnsb.core.words import some
from dnsb.diff.checkout import Checkout
from dnsb.diff.git import Repository
from dnsb.images import agent_of
from dnsb.output.project import UPGRADE, UPGRADE_SUFFIX, Manifest
from dnsb.runtime.running import RunningLab
from dnsb.workflow import Workflow

# The kinds of check that bring a node into its state. The others only judge it.
_SETTING_UP = ("converge", "orchestrate", "reboot")


def test_upgrade(workflow: Workflow, ref: str, *, keep: bool = False) -> list[CheckResult]:
    """Unless the nodes are to stay, it has a lab and an output of its own, and leaves the user's alone."""
    path = absolute(workflow.path)
    repository = Repository.around(path.parent)
    commit = repository.commit(ref)
    inputs = Inputs(workflow.options.root(path))
    new = workflow.open(inputs)
    require_checks(new.lab)
    variant = Manifest.load(new.project).variant or None
    options = workflow.options._replace(output=new.project, variant=variant)
    if not keep:
        is_up = bool(new.runtime.survey().networks)
        options = options._replace(output=new.project / UPGRADE, suffix=UPGRADE_SUFFIX, other_network=is_up)
    with temporary_folder("upgrade") as folder:
        checkout = Checkout(repository, ref, folder, options.root(path))
        old_path = checkout.fill(commit, path, inputs.paths())
        old_options = options._replace(workdir=checkout.root, inputs=checkout, stands_for=path)
        return _Upgrade(workflow.but(old_path, old_options), workflow.but(path, options), ref, checkout).run(
            keep
        )


class _Upgrade:
    def __init__(self, old: Workflow, new: Workflow, ref: str, checkout: Checkout) -> None:
        self._old, self._new = old, new
        self._ref = ref
        self._checkout = checkout
        self._has_failed = self._is_upgraded = False

    def run(self, keep: bool) -> list[CheckResult]:
        new = self._new.open(quietly=True)
        with new.alone():
            try:
                with self._at_the_commit():
                    old = self._old.open(quietly=True, holder=new)
                    steps = self._steps(old, new)
                with new.borrowed(keep=keep):
                    return run_steps(steps, old, self._is_over, self._review)
            finally:
                # No output is left with the old code in it.
                if not self._is_upgraded:
                    self._new.open(quietly=True)

    def _steps(self, old: RunningLab, new: RunningLab) -> list[Step]:
        if old.blueprint.wanted.name != new.name:
            raise error(f"the lab is named '{old.lab.name}' there, and '{new.lab.name}' now")
        before = [step._replace(name=f"at {self._ref}: {step.name}") for step in _setting_up(old.lab)]
        after = [
            step._replace(name=f"in the working tree: {step.name}", number=step.number + len(before))
            for step in check_steps(new.lab)
        ]
        upgrade = ActionStep("upgrade", self._upgrade)
        return [
            ActionStep("up", self._start),
            *before,
            upgrade,
            ZoneStep(),
            *after,
            *self._new.last_steps(new.lab),
        ]

    def _start(self, old: RunningLab) -> None:
        with self._at_the_commit():
            old.rebuild()
            self._old.up_afresh(old, list(old.lab.services))
        for note in self._checkout.notes(old.lab):
            old.reporter.step(note)

    def _upgrade(self, old: RunningLab) -> RunningLab:
        self._is_upgraded = True
        new = self._new.open(quietly=True, holder=old)
        new.rebuild()
        self._new.up(new, judged=True)
        new.used = old.used
        agents = _agents(old.lab)
        for action in new.actions:
            if action.subject in agents and action.subject in new.changes.recreated:
                raise error(
                    f"'{action.subject}' cannot be upgraded from {self._ref}: its container had to be "
                    f"replaced, as {action.reason}",
                    hint="the lab file has changed the node itself, so test from a later commit",
                )
        if added := [name for name in _agents(new.lab) if name not in agents]:
            new.reporter.step(f"not a node at {self._ref}, so fresh: {some(added)}")
        return new

    def _is_over(self) -> bool:
        return self._has_failed and not self._is_upgraded

    def _review(self, result: CheckResult) -> CheckResult:
        if self._is_upgraded:
            return self._new.review(result)
        # The old code's warnings are no fault of this change.
        result = self._checkout.renamed(result._replace(warnings=()))
        self._has_failed = not result.ok
        if result.ok:
            return result
        return result._replace(detail=f"{result.detail}\nso the working tree was not tested".lstrip())

    @contextmanager
    def _at_the_commit(self) -> Iterator[None]:
        try:
            yield
        except LabError as failure:
            errors = [
                problem for problem in self._checkout.named(failure).problems if problem.severity == "error"
            ]
            summary = Problem("error", f"the lab fails at {self._ref}, so the working tree was not tested")
            raise LabError([*errors, summary]) from None


def _agents(lab: Lab) -> list[str]:
    return [name for name, service in lab.services.items() if agent_of(service) and service.starts]


def _setting_up(lab: Lab) -> list[CheckStep]:
    """Each `converge` runs once: whether the old code settles is not in question."""
    checks = [check for check in lab.checks if kind_of(check).name in _SETTING_UP]
    if not any("converge" in check or "orchestrate" in check for check in checks):
        if not (agents := _agents(lab)):
            raise error("the lab has no Salt minion or Puppet agent to converge")
        checks.insert(0, from_plain({"converge": agents}, None))
    once = from_plain(True, None)
    checks = [check.put("once", once) if "converge" in check else check for check in checks]
    return check_steps(lab._replace(checks=checks))
