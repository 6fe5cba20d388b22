"""Reads and changes the links of a running lab. `templates/link/` has the program that enforces them.

It runs in a service's network helper. A service without one gets a helper while its link does anything.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dnsb.core.container import FORWARDER
from dnsb.core.link import PROGRAM, Link
from dnsb.core.model import Lab, Service
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import LabError, error
from dnsb.core.words import quoted
from dnsb.runtime.base import Action, Helper, Instance
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.progress import uninterrupted

_SECONDS = 30


class LinkChange(NamedTuple):
    """`measures` has text for any of delay, jitter, loss and rate. `cut` has globs. `clear` comes first."""

    measures: Mapping[str, Any]
    cut: Sequence[str] = ()
    clear: bool = False


def _helpers(lab: Deployment) -> dict[str, Instance]:
    """The containers that run the program, by service."""
    running_containers, beside = lab.containers().values(), lab.runtime.helpers("link")
    network_helpers = {
        container.helps: container
        for container in running_containers
        if container.helps and container.running and not container.service.startswith(FORWARDER)
    }
    return {
        container.service: beside[container.id] for container in running_containers if container.id in beside
    } | network_helpers


def _tell(lab: Deployment, name: str, helper: Instance, *words: str) -> Link:
    result = lab.runtime.exec(helper, [PROGRAM, *words], timeout=_SECONDS)
    if result.code:
        raise error(f"cannot reach or set the link of '{name}'{quoted(result.output.splitlines()[-5:])}")
    return Link(**json.loads(result.stdout))


def _read(lab: Deployment, helpers: Mapping[str, Instance]) -> dict[str, Link]:
    def read(name: str) -> Link | None:
        try:
            return _tell(lab, name, helpers[name], "show")
        except LabError:
            # Such a helper ends by itself once its service has stopped.
            if helpers[name].helps:
                raise
            return None

    pairs = zip(helpers, in_parallel(read, list(helpers)), strict=True)
    return {name: link for name, link in pairs if link is not None}


def in_force(lab: Deployment) -> dict[str, Link]:
    """The links that do anything, by service."""
    return {name: link for name, link in _read(lab, _helpers(lab)).items() if any(link)}


def reapply(lab: Deployment, wanted: Mapping[str, Link], image: Callable[[], str]) -> None:
    """Puts links in force again, on containers that were off their network."""
    helpers, instances = _helpers(lab), lab.instances()
    for name, link in wanted.items():
        helper = helpers.get(name) or _start_helper(lab, image(), instances[name])
        _tell(lab, name, helper, "set", json.dumps(link._asdict()))


def _start_helper(lab: Deployment, image: str, beside: Instance) -> Instance:
    return lab.runtime.start_helper(Helper("link", image, [PROGRAM, "visit"], beside, ["NET_ADMIN"]))


def restore(lab: Deployment, names: Collection[str]) -> None:
    """Gives these services the links of the lab file again."""
    for name, helper in _helpers(lab).items():
        if name in names and helper.helps:
            _tell(lab, name, helper, "restore")
        elif name in names:
            _dismiss(lab, helper)


def renew(lab: Deployment, wanted: Mapping[str, Link], name: str, image: Callable[[], str]) -> None:
    """Gives a service its link of `wanted`, or else the lab file's. A reboot has ended its helper's rules."""
    restore(lab, [name])
    if name in wanted:
        reapply(lab, {name: wanted[name]}, image)


def _dismiss(lab: Deployment, helper: Instance) -> None:
    """It is stopped, not killed, so that it takes its rules along."""
    lab.runtime.apply([Action("remove", helper.service, "its link does nothing", helper)])


def change(
    lab: Deployment, model: Lab, globs: Sequence[str], asked: LinkChange, image: Callable[[], str]
) -> dict[str, Link]:
    """Changes all the links or none, and returns them. `image` gives that of a helper."""
    with lab.locked():
        instances = {container.service: container for container in lab.select([])}
        services, peers = (_linked(lab, model, named, instances) for named in (globs, asked.cut))
        if len(peers) == 1 and peers == services:
            raise error(f"'{peers[0].name}' cannot be cut from itself")
        cut = {peer.name: [*filter(None, (*instances[peer.name].addresses, peer.ip6))] for peer in peers}
        helpers = _helpers(lab)
        before = _read(
            lab, {service.name: helpers[service.name] for service in services if service.name in helpers}
        )
        wanted = {}
        for name in (service.name for service in services):
            link = (Link() if asked.clear else before.get(name, Link())).changed(asked.measures)
            wanted[name] = link._replace(
                cut={peer: at for peer, at in {**link.cut, **cut}.items() if peer != name}
            )
        new = [name for name, link in wanted.items() if name not in before and any(link)]
        tag = image() if new else ""
        helpers = {name: helpers[name] for name in before}

        def enforce(name: str, link: Link) -> None:
            if name not in helpers and any(link):
                helpers[name] = _start_helper(lab, tag, instances[name])
            if name in helpers and (any(link) or helpers[name].helps):
                _tell(lab, name, helpers[name], "set", json.dumps(link._asdict()))
            elif name in helpers:
                _dismiss(lab, helpers.pop(name))

        def undo(name: str) -> None:
            with suppress(LabError):
                enforce(name, before.get(name, Link()))

        with uninterrupted(lab.reporter, "the change"):
            try:
                in_parallel(lambda name: enforce(name, wanted[name]), list(wanted))
            except LabError:
                in_parallel(undo, list(wanted))
                raise
    return wanted


def _linked(
    lab: Deployment, model: Lab, globs: Sequence[str], instances: Mapping[str, Instance]
) -> list[Service]:
    """The matching services that run on a network stack of their own. Each glob must have one."""
    # The engine is asked, since an override file can put a service on the host's network too.
    able = {
        name
        for name, container in instances.items()
        if container.running and set(container.networks) - {"host", "none"}
    }
    for glob in globs:
        matches = model.select([glob])
        if able.isdisjoint(match.name for match in matches):
            lab.running(matches[0].name)
            mode = matches[0].compose.network_mode or ""
            hint = f"name '{mode.removeprefix('service:')}'" if mode.startswith("service:") else None
            raise error(f"'{matches[0].name}' has no network of its own, and so no link", mode, hint)
    return [service for service in model.select(globs) if service.name in able]
