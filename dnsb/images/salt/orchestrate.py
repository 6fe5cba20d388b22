"""The `orchestrate` step: runs an orchestration on a master, and judges each of its steps on each minion."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dnsb.core.events import Case
from dnsb.core.model import Lab, Service
from dnsb.core.problems import LabError, error
from dnsb.core.schema import anything, map_of, one_or_list, text
from dnsb.core.secrets import SECRETS
from dnsb.core.values import Map, listed
from dnsb.core.words import quoted
from dnsb.images.agents import systemd_units
from dnsb.images.agents.run import describe as describe_failure
from dnsb.images.salt.call import errors_in, is_results
from dnsb.images.salt.changes import Result
from dnsb.images.salt.errors import comment, compile_error, describe, environments
from dnsb.images.salt.options import lab_masters
from dnsb.images.salt.refresh import refresh
from dnsb.images.salt.results import FailureDetails, summarise
from dnsb.images.salt.settings import salt_data
from dnsb.images.salt.sources import Sources, place
from dnsb.images.salt.warm import PROGRAMS, Call, python_of, salt_call
from dnsb.interfaces.agent import Run
from dnsb.interfaces.check import CheckKind, Outcome
from dnsb.runtime.base import TIMED_OUT

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# Only its comment names the minions on which a step failed, and those that it did not change.
_FAILED = re.compile(r"failed on minions: (.*?)(?: Function \S+ ran on |$)", re.MULTILINE)
_UNCHANGED = re.compile(r"No changes made to (.*)\.$")
_NOT_DUE = re.compile(r"State was not run because|(unless|onlyif) condition is")


class OrchestrateStep(CheckKind):
    name = "orchestrate"
    keys = {
        "orchestrate": text("The SLS of an orchestration, which runs once."),
        "node": text("The Salt master."),
        "pillar": map_of(anything(), "More pillar for the orchestration."),
        "environment": text("The environment that has the SLS; base by default."),
        "ignore_units": one_or_list(text(), "Units that may fail after a step has started them."),
    }
    required = ("node",)

    def verify(self, lab: Lab, check: Map) -> None:
        super().verify(lab, check)
        master, *others = self.nodes(lab, check)
        if others or master.software != "salt" or "master" not in master.roles:
            raise error("an orchestration runs on one Salt master", check["node"])
        if not check["orchestrate"].strip():
            raise error("'orchestrate' needs the name of an SLS", check.key("orchestrate"))
        if "wait" in check:
            raise error("an orchestration runs once, so it takes no 'wait'", check.key("wait"))

    def run(self, running: RunningLab, check: Map) -> Outcome:
        refresh(running)
        orchestration = _Orchestration(running, self.nodes(running.lab, check)[0], check)
        hosts = [minion.name for minion in orchestration.minions.values() if minion.systemd and minion.starts]
        before = {name: systemd_units.before_a_run(running, name) for name in hosts}
        try:
            cases = orchestration.run()
        except LabError as failure:
            return Outcome(False, describe_failure(failure))
        for case in cases:
            running.reporter.emit(case)
        ignored = listed(check.get("ignore_units"))
        dead = [
            f"{name}: {account}"
            for name in hosts
            if all(case.ok for case in cases)
            for account in systemd_units.dead_units(running, name, before[name], Run(True), ignored)
        ]
        if all(case.status == "skipped" for case in cases):
            return Outcome(False, "expected a step that runs, got none")
        return Outcome(not dead, "\n".join(dead))


class _Orchestration:
    def __init__(self, running: RunningLab, master: Service, check: Map) -> None:
        self._running, self._master, self._check = running, master, check
        self._sources = Sources(master, running.context.inputs)
        # By id.
        self.minions = running.context.shared(lab_masters).minions.get(master.name, {})

    def run(self) -> list[Case]:
        steps = self._results()
        if any(result.get("result") is False for result in steps.values()):
            self._learn_secrets()
        ordered = sorted(steps.items(), key=lambda step: step[1].get("__run_num__", 0))
        return [case for tag, result in ordered for case in self._cases(tag, result)]

    def _results(self) -> Mapping[str, Result]:
        check, seconds = self._check, float(self._check.get("timeout") or 0)
        given = {
            "mods": str(check["orchestrate"]),
            "saltenv": check.get("environment"),
            "pillar": salt_data(check.get("pillar")),
        }
        SECRETS.add_named(given)
        # Salt reads each value as YAML, so JSON keeps text as text.
        words = [f"{name}={json.dumps(value)}" for name, value in given.items() if value]
        program = [python_of(self._running, self._master), f"{PROGRAMS}/salt_run.py"]
        argv = [*program, "--out=json", "--out-indent=-1", "state.orchestrate", *words]
        result = self._running.exec(self._master.name, argv, timeout=seconds or None)
        if result.code == TIMED_OUT and seconds:
            raise error(f"expected an end within the 'timeout' of {seconds:g} s, and stopped it then")
        lines = result.stdout.strip().split("\n")
        try:
            SECRETS.add(json.loads(lines.pop()))
            # A runner among the steps may print before it.
            [steps] = json.loads(lines[-1])["data"].values()
        except (ValueError, LookupError, TypeError):
            said = SECRETS.hide("\n".join([*lines, result.stderr])).splitlines()[-20:]
            raise error(f"salt-run failed with status {result.code}:{quoted(said)}") from None
        if errors := errors_in(steps, is_run=True):
            raise compile_error(self._running, self._master, errors)
        return dict(steps)

    def _learn_secrets(self) -> None:
        """A failure may quote what a minion's pillar decrypts to, which only a call of dnsb's reports."""
        for minion in self.minions.values():
            with suppress(LabError):
                salt_call(self._running, minion, Call("pillar.items", look=True, limit=15))

    def _place(self, tag: str, result: Result) -> str:
        pos = self._sources.tagged(environments(self._master, "states"), result.get("__sls__"), tag)
        return place(pos) if pos else ""

    def _cases(self, tag: str, step: Result) -> Iterator[Case]:
        said, seconds = comment(step), float(step.get("duration") or 0) / 1000
        case = Case(self._master.name, describe(tag, step), "passed", "", self._place(tag, step), seconds)
        runs = dict(self._runs(tag, step))
        for minion, run in runs.items():
            on_minion = case._replace(node=self.minions[minion].name if minion in self.minions else minion)
            for line in run.skipped:
                self._running.warn(on_minion.node, f"skipped: {line}", case.place)
            if not run.ok and step.get("result"):
                yield on_minion._replace(status="skipped", detail=f"the step allows this:\n{run.detail}")
            elif not run.ok:
                yield on_minion._replace(status="failed", detail=run.detail)
            elif run.skipped and len(run.skipped) == run.total:
                yield on_minion._replace(status="failed", detail="nothing was applied: all ran in test mode")
            else:
                yield on_minion
        if step.get("result") is False and all(run.ok for run in runs.values()):
            own = summarise({tag: step}).detail if step.get("changes") else said
            yield case._replace(status="failed", detail=own)
        elif step.get("result") is None or (step["result"] and _NOT_DUE.match(said)):
            yield case._replace(status="skipped", detail=said)
        elif not runs:
            yield case

    def _runs(self, tag: str, step: Result) -> Iterator[tuple[str, Run]]:
        """What the step did on each minion, by id."""
        module, *_, function = tag.split("_|-")
        if module != "salt" or function not in ("state", "function") or step.get("result") is None:
            return
        returns: dict[str, Any] = (step.get("changes") or {}).get("ret") or {}
        failed, unchanged = (
            match[1].split(", ") if (match := pattern.search(comment(step))) else []
            for pattern in (_FAILED, _UNCHANGED)
        )
        for minion in sorted({*returns, *failed, *unchanged}):
            value = returns.get(minion, {} if minion in unchanged else False)
            if function == "function":
                yield minion, Run(minion not in failed, detail=f"it returned: {value}")
            elif is_results(value):
                yield minion, summarise(value, FailureDetails(self._place))
            elif value is False:
                yield minion, Run(False, detail="it gave no answer")
            else:
                failure = compile_error(self._running, self._master, map(str, listed(value)))
                yield minion, Run(False, detail=describe_failure(failure))


ORCHESTRATE = OrchestrateStep()
