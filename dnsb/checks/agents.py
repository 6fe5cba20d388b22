"""The checks that fit any agent."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from dnsb.core.events import AgentRun
from dnsb.core.inputs import Inputs, digest
from dnsb.core.model import Lab, Service
from dnsb.core.problems import error
from dnsb.core.schema import anything, boolean, list_of, map_of, one_or_list, text
from dnsb.core.values import Map, flag, listed
from dnsb.core.words import is_named
from dnsb.images.agents.hints import with_hints
from dnsb.images.agents.run import AgentCheck, require_taken, settle, timed_run, unknown
from dnsb.interfaces.agent import Agent, Change, ManifestCode, Request, Run
from dnsb.interfaces.check import NODE, Needs, Outcome
from dnsb.interfaces.compiler import Catalog

if TYPE_CHECKING:
    from dnsb.context import Context
    from dnsb.runtime.running import RunningLab

_MOST_TO_IGNORE = 5
# The keys of `converge` that go to the agent, each with its field of a `Request`.
_REQUESTS = {"sls": "states", "pillar": "pillar", "tags": "tags", "manifest": "manifest"}


class ConvergeCheck(AgentCheck):
    name = nodes_key = "converge"
    keys = {
        "converge": one_or_list(text(), "Agents whose run succeeds, and whose second run changes nothing."),
        "sls": one_or_list(text(), "Salt: apply these, not the top file."),
        "pillar": map_of(anything(), "Salt: more pillar."),
        "tags": one_or_list(text(), "Puppet: apply only the resources with these tags."),
        "manifest": text("Puppet: apply this .pp file, or this code, not the node's catalog."),
        "once": boolean("true leaves out the second run, for code that only sets a test up."),
        "ignore": one_or_list(text(), "Salt state ids or Puppet resources that may change in every run."),
        "ignore_units": one_or_list(text(), "Units that may fail after the run has started them."),
    }
    required = ()
    read_only = False

    def verify(self, lab: Lab, check: Map) -> None:
        super().verify(lab, check)
        for key, field in _REQUESTS.items():
            if key not in check:
                continue
            given = _names(check[key]) if key in ("sls", "tags") else [check[key]]
            if key != "pillar" and not (given and all(map(str.strip, given))):
                raise error(
                    f"'{key}' is empty", check.key(key), "leave it out to apply all of the node's code"
                )
            require_taken(self.nodes(lab, check), field, f"'{key}'", check.key(key))
        if flag(check.get("once")) and check.get("ignore"):
            raise error("with 'once' there is no second run, so nothing to ignore", check.key("ignore"))

    def needs(self, context: Context, check: Map) -> Needs:
        manifest = _manifest(check, context.inputs)
        return Needs(digest(manifest.code.encode()) if manifest else "")

    def run(self, running: RunningLab, check: Map) -> Outcome:
        settle(running, self.nodes(running.lab, check))
        with running.reporter.collected() as events:
            outcome = super().run(running, check)
        if outcome.ok and all(event.total == 0 for event in events if isinstance(event, AgentRun)):
            return Outcome(False, f"expected a state or a resource, got none on {outcome.detail}")
        return outcome

    def fault(self, running: RunningLab, check: Map, service: Service, agent: Agent) -> str:
        first = _apply(running, check, service, "first")
        if not first.ok:
            return f"expected a run that succeeds, got a failure\n{first.detail}"
        if flag(check.get("once")):
            return ""
        second = _apply(running, check, service, "second")
        if not second.ok:
            return f"expected a second run that succeeds, got a failure\n{second.detail}"
        if second.reboots:
            return f"expected a second run with 0 changes, got a reboot\n{second.detail}"
        ignored = listed(check.get("ignore"))
        if ignored and second.changed and not second.changes:
            raise error(f"a {agent.noun} cannot tell its changes apart", ignored[0])
        left = [change for change in second.changes if not is_named(change.names, ignored)]
        count = len(left) if second.changes else second.changed
        if not count:
            return ""
        detail = with_hints(
            "\n".join(change.detail for change in left) or second.detail, running.lab, service
        )
        return f"expected a second run with 0 changes, got {count}\n{detail}{_how_to_ignore(ignored, left)}"


def request_of(check: Map, inputs: Inputs) -> Request:
    return Request(
        states=_names(check.get("sls")),
        pillar=check.get("pillar") or {},
        tags=_names(check.get("tags")),
        manifest=_manifest(check, inputs),
    )


def _apply(running: RunningLab, check: Map, service: Service, which: str) -> Run:
    running.progress.at(service.name, f"{which} run")
    request = request_of(check, running.context.inputs)
    run, event = timed_run(running, service, which, False, request, listed(check.get("ignore_units")))
    running.reporter.emit(event)
    return run


def _names(written: object) -> list[str]:
    return [name.strip() for names in listed(written) for name in names.split(",")]


def _manifest(check: Map, inputs: Inputs) -> ManifestCode | None:
    written = check.get("manifest")
    if written and re.fullmatch(r".*\.pp", written):
        source = inputs.source(inputs.locate(written), written)
        return ManifestCode(source.text, source.name)
    return ManifestCode(str(written)) if written else None


def _how_to_ignore(ignored: Sequence[str], left: Sequence[Change]) -> str:
    if not 0 < len(left) <= _MOST_TO_IGNORE:
        return ""
    names = json.dumps(
        list(dict.fromkeys([*ignored, *(change.names[0] for change in left)])), ensure_ascii=False
    )
    return (
        "\nhint: code that needs two runs is a fault to fix; "
        f"for what must change in every run, give the check 'ignore: {names}'"
    )


class ClassesCheck(AgentCheck):
    name = "classes"
    keys = {
        "classes": list_of(text(), "Exactly what the node gets; in this order for Salt."),
        "node": NODE,
        "environment": text("The environment that they come from."),
    }
    takes_listed = True

    def fits(self, agent: Agent) -> bool:
        return type(agent).classes is not Agent.classes

    def fault(self, running: RunningLab, check: Map, service: Service, agent: Agent) -> str:
        return self._compare(check, agent.classes(running, service), agent)

    def fault_in(self, catalog: Catalog, check: Map, agent: Agent) -> str:
        return self._compare(check, catalog.classes, agent)

    def _compare(self, check: Map, by_environment: Mapping[str, Sequence[str]], agent: Agent) -> str:
        expected = [str(name) for name in listed(check["classes"])]
        environment = check.get("environment")
        # A minion can draw on several environments at once; naming one looks at that one alone.
        chosen = [names for name, names in by_environment.items() if environment in (None, name)]
        actual = [name for names in chosen for name in names]
        same = actual == expected if agent.ordered_classes else set(actual) == set(expected)
        if same and (chosen or environment is None):
            return ""
        got = ", ".join(f"{_list(names)} in {name}" for name, names in by_environment.items()) or "[]"
        return f"expected {_list(expected)}{f' in {environment}' if environment else ''}, got {got}"


class OrderCheck(AgentCheck):
    name = "order"
    keys = {"order": list_of(text(), "Salt state ids or Puppet resources, in running order."), "node": NODE}

    def verify(self, lab: Lab, check: Map) -> None:
        super().verify(lab, check)
        if not check["order"]:
            raise error("'order' is empty, so any run would pass", check.key("order"))

    def fits(self, agent: Agent) -> bool:
        return type(agent).order is not Agent.order

    def fault(self, running: RunningLab, check: Map, service: Service, agent: Agent) -> str:
        steps = agent.order(running, service)
        expected = [str(name) for name in listed(check["order"])]
        known = {name for step in steps for name in step}
        if missing := [name for name in expected if name not in known]:
            return f"expected {_list(expected)}, got a run without {unknown(missing[0], known)}"
        # One name can stand for several steps; all of them must come before those of the next name.
        actual: list[str] = []
        for step in steps:
            name = next((name for name in reversed(step) if name in expected), None)
            if name is not None and actual[-1:] != [name]:
                actual.append(name)
        return "" if actual == expected else f"expected {_list(expected)}, got {_list(actual)}"


def _list(names: Iterable[str]) -> str:
    return f"[{', '.join(names)}]"


CONVERGE, CLASSES, ORDER = ConvergeCheck(), ClassesCheck(), OrderCheck()
