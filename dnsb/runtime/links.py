"""Reads and changes the links of a running lab. `templates/link/` has the program that enforces them.

It runs in a service's network helper. A service without one gets a helper while its link does anything.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dnsb.core.link import Link
from dnsb.core.model import Lab, Service
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import LabError, error
from dnsb.core.words import quoted
from dnsb.runtime.base import Action, Helper, Instance
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.progress import uninterrupted

PROGRAM = "/usr/local/bin/dnsb-link"
_SECONDS = 30


class Change(NamedTuple):
    """`measures` has text for any of delay, jitter, loss and rate. `cut` has globs. `clear` comes first."""

    measures: Mapping[str, Any]
    cut: Sequence[str] = ()
    clear: bool = False


def _shapers(lab: Deployment) -> dict[str, Instance]:
    """The containers that run the program, by service."""
    found, beside = lab.containers().values(), lab.runtime.helpers("link")
    network_helpers = {one.helps: one for one in found if one.helps and one.running}
    return {one.service: beside[one.id] for one in found if one.id in beside} | network_helpers


def _tell(lab: Deployment, name: str, shaper: Instance, *words: str) -> Link:
    result = lab.runtime.exec(shaper, [PROGRAM, *words], timeout=_SECONDS)
    if result.code:
        raise error(f"cannot reach or set the link of '{name}'{quoted(result.output.splitlines()[-5:])}")
    return Link(**json.loads(result.stdout))


def _read(lab: Deployment, shapers: Mapping[str, Instance]) -> dict[str, Link]:
    def read(name: str) -> Link | None:
        try:
            return _tell(lab, name, shapers[name], "show")
        except LabError:
            # Such a helper ends by itself once its service has stopped.
            if shapers[name].helps:
                raise
            return None

    found = zip(shapers, in_parallel(read, list(shapers)), strict=True)
    return {name: link for name, link in found if link is not None}


def in_force(lab: Deployment) -> dict[str, Link]:
    """The links that do anything, by service."""
    return {name: link for name, link in _read(lab, _shapers(lab)).items() if any(link)}


def restore(lab: Deployment, names: Collection[str]) -> None:
    """Gives these services the links of the lab file again."""
    for name, shaper in _shapers(lab).items():
        if name in names and shaper.helps:
            _tell(lab, name, shaper, "restore")
        elif name in names:
            _dismiss(lab, shaper)


def _dismiss(lab: Deployment, helper: Instance) -> None:
    """It is stopped, not killed, so that it takes its rules along."""
    lab.runtime.apply([Action("remove", helper.service, "its link does nothing", helper)])


def change(
    lab: Deployment, model: Lab, globs: Sequence[str], asked: Change, image: Callable[[], str]
) -> dict[str, Link]:
    """Changes all the links or none, and returns them. `image` gives that of a helper."""
    with lab.locked():
        instances = {one.service: one for one in lab.select([])}
        services, peers = (_linked(lab, model, named, instances) for named in (globs, asked.cut))
        if len(peers) == 1 and peers == services:
            raise error(f"'{peers[0].name}' cannot be cut from itself")
        cut = {one.name: [*filter(None, (*instances[one.name].addresses, one.ip6))] for one in peers}
        shapers = _shapers(lab)
        before = _read(lab, {one.name: shapers[one.name] for one in services if one.name in shapers})
        wanted = {}
        for name in (service.name for service in services):
            link = (Link() if asked.clear else before.get(name, Link())).changed(asked.measures)
            wanted[name] = link._replace(
                cut={peer: at for peer, at in {**link.cut, **cut}.items() if peer != name}
            )
        new = [name for name, link in wanted.items() if name not in before and any(link)]
        tag = image() if new else ""
        shapers = {name: shapers[name] for name in before}

        def enforce(name: str, link: Link) -> None:
            if name not in shapers and any(link):
                helper = Helper("link", tag, [PROGRAM, "visit"], instances[name], ["NET_ADMIN"])
                shapers[name] = lab.runtime.start_helper(helper)
            if name in shapers and (any(link) or shapers[name].helps):
                _tell(lab, name, shapers[name], "set", json.dumps(link._asdict()))
            elif name in shapers:
                _dismiss(lab, shapers.pop(name))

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
    able = {name for name, one in instances.items() if one.running and set(one.networks) - {"host", "none"}}
    for glob in globs:
        matches = model.select([glob])
        if able.isdisjoint(one.name for one in matches):
            lab.running(matches[0].name)
            mode = matches[0].compose.network_mode or ""
            hint = f"name '{mode.removeprefix('service:')}'" if mode.startswith("service:") else None
            raise error(f"'{matches[0].name}' has no network of its own, and so no link", mode, hint)
    return [one for one in model.select(globs) if one.name in able]
