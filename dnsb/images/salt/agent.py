"""Asks a running minion what it gets and in what order, and applies it."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Lab, Service
from dnsb.core.problems import error, suggest
from dnsb.images.agents import agent_of
from dnsb.images.salt.call import call, call_with_log
from dnsb.images.salt.classifier import check_classifier
from dnsb.images.salt.compiler import SaltCompiler
from dnsb.images.salt.errors import compile_error, file_server, requisite_errors
from dnsb.images.salt.fleet import salt_options
from dnsb.images.salt.modules import check_modules, own_modules
from dnsb.images.salt.order import Order, explain
from dnsb.images.salt.results import summarise
from dnsb.images.salt.witness import witness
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
    found = [minion for minion in minions if any(minion is service for service in named)]
    if not found:
        raise error(f"'{name}' is not a Salt minion", hint=suggest(name, (minion.name for minion in minions)))
    if len(found) > 1:
        raise error(f"'{name}' matches {len(found)} minions", hint=f"name one, such as '{found[0].name}'")
    return found[0]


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
) -> Order:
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
        return summarise(results, witness(running, service, results, started), log)

    def classes(self, running: RunningLab, service: Service) -> Mapping[str, Sequence[str]]:
        return {environment: list(names) for environment, names in top(running, service).items()}

    def order(self, running: RunningLab, service: Service) -> Sequence[Sequence[str]]:
        found = order(running, service)
        return [(step.id, f"{step.state}:{step.id}") for step in found.steps[: found.reached]]
