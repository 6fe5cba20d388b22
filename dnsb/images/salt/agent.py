"""Asks a running minion what it gets and in what order, and applies it."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from dnsb.core.model import Lab, Service
from dnsb.core.problems import LabError, Problem, error, suggest
from dnsb.images import agent_of
from dnsb.images.salt import warm
from dnsb.images.salt.call import ask, errors_in, notes_on
from dnsb.images.salt.classifier import check_classifier
from dnsb.images.salt.errors import Node, compile_error, file_server, requisite_errors
from dnsb.images.salt.failure_details import details
from dnsb.images.salt.modules import check_tops, own_modules
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.order import RunOrder, explain
from dnsb.images.salt.refresh import refresh
from dnsb.images.salt.results import summarise
from dnsb.images.salt.settings import salt_data
from dnsb.images.salt.sources import Sources, place
from dnsb.images.salt.warm import Call, CallResult, salt_call
from dnsb.interfaces.agent import Agent, Request, Run

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# With `queue=True`, Salt hands a run to the daemon and returns at once. With a number it waits for its turn.
_QUEUE = 1000
_DAEMON = re.compile(r"salt-(minion|master)")
_AWAIT_RESTART = "while systemctl list-jobs --no-legend 'salt-*' | grep -q .; do sleep 0.2; done"
_RESTART_SECONDS = 120


def find_minion(lab: Lab, name: str) -> Service:
    """The one minion that a service's name, a glob or a minion id stands for."""
    minions = [
        service for service in lab.services.values() if service.software == "salt" and agent_of(service)
    ]
    by_id = [minion for minion in minions if name in (salt_options(minion).id, minion.hostname)]
    named = by_id if by_id and name not in lab.services else lab.select([name])
    services = [minion for minion in minions if any(minion is service for service in named)]
    if not services:
        raise error(f"'{name}' is not a Salt minion", hint=suggest(name, (minion.name for minion in minions)))
    if len(services) > 1:
        raise error(
            f"'{name}' matches {len(services)} minions", hint=f"name one, such as '{services[0].name}'"
        )
    return services[0]


def top(running: RunningLab, minion: Node) -> dict[str, dict[str, str]]:
    """By environment, the minion's SLS in order, each with where it came from."""
    answer = _compile(running, minion, "dnsb.top", None, None)
    modules = (salt_options(file_server(running, minion)).config).get("master_tops") or ()
    external = "classifier" if all(module == "ext_nodes" for module in modules) else "master_tops"
    parts = {"top.sls": answer["top_file"], external: answer["external"]}
    return {
        environment: {
            sls: ", ".join(source for source, part in parts.items() if sls in part.get(environment, ()))
            for sls in names
        }
        for environment, names in answer["merged"].items()
    }


def high_data(running: RunningLab, minion: Node, sls: str | None, environment: str | None) -> Any:
    return _compile(running, minion, "state.show_sls" if sls else "state.show_highstate", sls, environment)


def low_data(running: RunningLab, minion: Node, sls: str | None, environment: str | None) -> Any:
    return _compile(running, minion, "state.show_low_sls" if sls else "state.show_lowstate", sls, environment)


def rendered(running: RunningLab, minion: Node, sls: str, environment: str | None) -> dict[str, Any]:
    """The `text` of one SLS, and the `data` or the `fault` that YAML finds in it."""
    return dict(_compile(running, minion, "dnsb.render", sls, environment))


def order(
    running: RunningLab, minion: Node, sls: str | None = None, environment: str | None = None
) -> RunOrder:
    answer = _compile(running, minion, "dnsb.order", sls, environment)
    if faults := errors_in(answer["run"], is_run=True) or requisite_errors(answer["run"]):
        raise compile_error(running, minion, faults)
    return explain(answer["high"], answer["low"], answer["run"], answer["failhard"])


def _compile(
    running: RunningLab, minion: Node, function: str, sls: str | None, environment: str | None
) -> Any:
    if isinstance(minion, Service):
        running.remembered(
            ("prepared", minion.name, not sls), lambda: _check_server(running, minion, not sls)
        )
    arguments = {"mods": sls or None, "saltenv": environment}
    call = Call(function, arguments, look=True, sync=_sync(running, minion, bool(sls)))
    if function.startswith("state."):
        call = call._replace(function="dnsb.show", arguments={"function": function, **arguments})
    return running.remembered((function, minion.name, sls, environment), lambda: ask(running, minion, call))


def _sync(running: RunningLab, minion: Node, named_states: bool) -> Literal["always", "never"]:
    """A highstate fetches the tree's own modules by itself, and a run of named states does not."""
    return "always" if named_states and own_modules(running, file_server(running, minion)) else "never"


def _check_server(running: RunningLab, minion: Service, classifies: bool) -> None:
    server = file_server(running, minion)
    running.checked(("modules", server.name), lambda: check_tops(running, server))
    if classifies:
        check_classifier(running, minion)


class Minion(Agent):
    roles = ("minion", "masterless")
    noun = "Salt minion"
    ordered_classes = True
    takes = ("states", "pillar", "verbose")

    def converge(self, running: RunningLab, service: Service, dry_run: bool) -> Run:
        return self.apply(running, service, dry_run, Request())

    def apply(self, running: RunningLab, service: Service, dry_run: bool, request: Request) -> Run:
        _check_server(running, service, classifies=not request.states)
        asked = {"mods": ",".join(request.states) or None, "pillar": salt_data(dict(request.pillar)) or None}
        arguments = {"test": dry_run or None, "queue": _QUEUE, **asked}
        sync = _sync(running, service, bool(request.states))
        call = Call("state.apply", arguments, look=dry_run, sync=sync, verbose=request.verbose)
        started = int(time.time())
        answer = salt_call(running, service, call)
        log = Sources(file_server(running, service), running.context.inputs).with_own_paths(answer.log)
        try:
            return self._judge(running, service, call, answer, started)._replace(log=log)
        except LabError as failure:
            if not log:
                raise
            # Code that does not compile is what the debug output is most wanted for.
            return Run(False, detail="\n".join(map(_describe, failure.problems)), log=log)

    def _judge(
        self, running: RunningLab, service: Service, call: Call, answer: CallResult, started: int
    ) -> Run:
        notes, dry_run = notes_on(running, service, call, answer), call.look
        about = details(running, service, notes, started)
        run = summarise(
            answer.value,
            about,
            answer.stderr,
            dry_run=answer.test,
            states=answer.states,
            disabled=answer.disabled,
        )
        if service.systemd and any(_DAEMON.search(name) for change in run.changes for name in change.names):
            # Salt does not wait for the restart of its own daemon, and the next run would find it stopped.
            running.exec(service.name, ["sh", "-c", _AWAIT_RESTART], timeout=_RESTART_SECONDS)
        problems = notes.problems()
        if answer.test and not dry_run:
            problems.append(Problem("error", "nothing was applied: the minion has the setting 'test'"))
        if run.ok and not problems and run.total and answer.code:
            problems.append(Problem("error", f"salt-call ended with status {answer.code}"))
        if run.ok and answer.mine_fails and not (dry_run or call.arguments["mods"]):
            problems += _mine_problems(running, service)
        if not problems:
            return run
        lines = [*map(_describe, problems), *([run.detail] if run.total and run.detail else [])]
        return run._replace(ok=False, detail="\n".join(lines), total=run.total or None)

    def interrupt(self, running: RunningLab, service: Service) -> None:
        warm.interrupt(running, service)

    def refresh(self, running: RunningLab) -> None:
        refresh(running)

    def settle(self, running: RunningLab, services: Sequence[Service]) -> None:
        # A minion may have been reset since the last `up`.
        refresh(running)

    def classes(self, running: RunningLab, service: Service) -> Mapping[str, Sequence[str]]:
        return {environment: list(names) for environment, names in top(running, service).items()}

    def order(self, running: RunningLab, service: Service) -> Sequence[Sequence[str]]:
        return [(step.id, f"{step.state}:{step.id}") for step in order(running, service).steps]


def _mine_problems(running: RunningLab, minion: Service) -> list[Problem]:
    """A function of the mine may need what the run installs. If it fails even now, it is wrong."""
    try:
        ask(running, minion, Call("dnsb.check_mine"))
    except LabError as failure:
        return failure.problems
    return []


def _describe(problem: Problem) -> str:
    hint = f"\nhint: {problem.hint}" if problem.hint else ""
    return f"{place(problem.pos)}: {problem.message}{hint}" if problem.pos else problem.message + hint
