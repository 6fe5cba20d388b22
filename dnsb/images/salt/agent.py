"""Asks a running minion what it gets and in what order, and applies it."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Lab, Service
from dnsb.core.problems import error, suggest
from dnsb.images import agent_of
from dnsb.images.salt.classifier import check_classifier
from dnsb.images.salt.compiler import SaltCompiler
from dnsb.images.salt.errors import compile_error, file_server, requisite_errors
from dnsb.images.salt.failure_details import details
from dnsb.images.salt.modules import check_modules, own_modules
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.order import RunOrder, explain
from dnsb.images.salt.results import summarise
from dnsb.images.salt.warm import salt_call
from dnsb.interfaces.agent import Agent, Request, Run

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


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


def top(running: RunningLab, minion: Service) -> dict[str, dict[str, str]]:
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


def high_data(running: RunningLab, minion: Service, sls: str | None, environment: str | None) -> Any:
    return _compile(running, minion, "state.show_sls" if sls else "state.show_highstate", sls, environment)


def low_data(running: RunningLab, minion: Service, sls: str | None, environment: str | None) -> Any:
    return _compile(running, minion, "state.show_low_sls" if sls else "state.show_lowstate", sls, environment)


def order(
    running: RunningLab, minion: Service, sls: str | None = None, environment: str | None = None
) -> RunOrder:
    answer = _compile(running, minion, "dnsb.order", sls, environment)
    if faults := requisite_errors(answer["run"]):
        raise compile_error(running, minion, faults)
    return explain(answer["high"], answer["low"], answer["run"], answer["failhard"])


def _compile(
    running: RunningLab, minion: Service, function: str, sls: str | None, environment: str | None
) -> Any:
    def prepare() -> None:
        _check_server(running, minion, classifies=not sls)
        # A real run first fetches the tree's own modules and grains. Salt's `show` functions do not.
        if own_modules(running, file_server(running, minion)):
            call(running, minion, "saltutil.sync_all")

    running.remembered(("prepared", minion.name, sls), prepare)
    return running.remembered(
        (function, minion.name, sls, environment),
        lambda: call(running, minion, function, mods=sls or None, saltenv=environment),
    )


def _check_server(running: RunningLab, minion: Service, classifies: bool) -> None:
    server = file_server(running, minion)
    running.checked(("modules", server.name), lambda: check_modules(running, server))
    if classifies:
        check_classifier(running, minion)


class Minion(Agent):
    roles = ("minion", "masterless")
    noun = "Salt minion"
    ordered_classes = True
    compiler = SaltCompiler()

    def converge(self, running: RunningLab, service: Service, dry_run: bool) -> Run:
        return self.apply(running, service, dry_run, Request())

    def apply(self, running: RunningLab, service: Service, dry_run: bool, request: Request) -> Run:
        _check_server(running, service, classifies=not request.states)
        # A highstate fetches the tree's own modules by itself, and a run of named states does not.
        if request.states and own_modules(running, file_server(running, service)):
            call(running, service, "saltutil.sync_all")
        asked = {"mods": ",".join(request.states) or None, "pillar": dict(request.pillar) or None}
        started = int(time.time())
        results, log = call_with_log(
            running, service, "state.apply", test=dry_run or None, queue=True, **asked
        )
        return summarise(results, details(running, service, started), log)

    def classes(self, running: RunningLab, service: Service) -> Mapping[str, Sequence[str]]:
        return {environment: list(names) for environment, names in top(running, service).items()}

    def order(self, running: RunningLab, service: Service) -> Sequence[Sequence[str]]:
        run_order = order(running, service)
        return [(step.id, f"{step.state}:{step.id}") for step in run_order.steps[: run_order.reached]]


def call(running: RunningLab, minion: Service, function: str, **arguments: Any) -> Any:
    """What a Salt function returns. Those named `dnsb.*` are in templates/salt/warm/extensions."""
    return call_with_log(running, minion, function, **arguments)[0]


def call_with_log(running: RunningLab, minion: Service, function: str, **arguments: Any) -> tuple[Any, str]:
    """The same, and the errors that Salt logged meanwhile."""
    # Salt reads each value as YAML, so JSON keeps an SLS named `no` or `1.10` as text.
    words = [f"{name}={json.dumps(value)}" for name, value in arguments.items() if value is not None]
    result = salt_call(running, minion, function, words)
    try:
        # A state or a renderer may have printed something first.
        answer = json.loads(result.stdout[result.stdout.rfind('\n{"local": ') + 1 :])["local"]
    except (ValueError, KeyError, TypeError):
        said = (result.stderr + result.stdout).strip()
        raise error(f"salt-call failed on '{minion.name}' with status {result.code}:\n{said}") from None
    # In place of data, Salt gives its errors as a list of strings, or as one.
    messages = [answer] if isinstance(answer, str) else answer
    if isinstance(messages, list) and messages and all(isinstance(message, str) for message in messages):
        raise compile_error(running, minion, messages)
    return answer, result.stderr
