"""Reads and changes the links of a running lab. `templates/link/` has the program that enforces them.

It runs in a service's network helper. A service without one gets a helper while its link does anything.
In a lab with subnets, every router has a share in each cut, and so the routers also remember the cuts.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from dnsb.core import cuts
from dnsb.core.container import FORWARDER
from dnsb.core.link import PROGRAM, Link
from dnsb.core.model import Lab, Service
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import LabError, error
from dnsb.core.words import quoted
from dnsb.runtime.base import Action, Helper, Instance
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.progress import uninterrupted

# BGP gives a silent neighbour up after 3 s, and the news must then spread.
ROUTING_SECONDS = 4
_SECONDS = 30


class LinkChange(NamedTuple):
    """`measures` has text for any of delay, jitter, loss and rate. `cut` has globs. `clear` comes first."""

    measures: Mapping[str, Any]
    cut: Sequence[str] = ()
    clear: bool = False


class LinkedLab(Deployment):
    """What it takes to change a link. To read one, or to restart a service, needs no lab file."""

    lab: Lab

    def link_image(self) -> str:
        raise NotImplementedError


class _Share(NamedTuple):
    """One service's part in the cuts of one owner, a service or a subnet. `Duty` has the last three."""

    peers: Sequence[str]
    # All that have a part.
    services: Sequence[str]
    # Of its helper, which a restart ends.
    image: str
    rules: Sequence[str]
    unplugged: Sequence[str]
    routes: bool


class _Enforced(NamedTuple):
    """What one program enforces. `shares` is by owner."""

    link: Link = Link()
    shares: Mapping[str, _Share] = {}

    @property
    def is_idle(self) -> bool:
        return not (any(self.link) or self.shares)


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


def _tell(lab: Deployment, name: str, helper: Instance, *words: str, stdin: bytes | None = None) -> _Enforced:
    result = lab.runtime.exec(helper, [PROGRAM, *words], stdin=stdin, timeout=_SECONDS)
    if result.code:
        raise error(f"cannot reach or set the link of '{name}'{quoted(result.output.splitlines()[-5:])}")
    said = json.loads(result.stdout)
    shares = {owner: _Share(**share) for owner, share in said.pop("shares", {}).items()}
    return _Enforced(Link(**said), shares)


class _Programs:
    """The programs that run now, and what they enforce."""

    def __init__(self, lab: Deployment) -> None:
        self._lab, self._helpers = lab, _helpers(lab)
        pairs = zip(self._helpers, in_parallel(self._read, list(self._helpers)), strict=True)
        self.states = {name: state for name, state in pairs if state is not None}

    def _read(self, name: str) -> _Enforced | None:
        try:
            return _tell(self._lab, name, self._helpers[name], "show")
        except LabError:
            # Such a helper ends by itself once its service has stopped.
            if self._helpers[name].helps:
                raise
            return None

    @property
    def links(self) -> dict[str, Link]:
        links = {name: state.link for name, state in self.states.items() if any(state.link)}
        for state in self.states.values():
            for owner, share in state.shares.items():
                link = links.get(owner, Link())
                links[owner] = link._replace(cut={**link.cut, **dict.fromkeys(share.peers, ())})
        return links

    def enforce(
        self, wanted: Mapping[str, _Enforced], image: Callable[[], str], *, again: bool = False
    ) -> None:
        """Changes all or none. With `again`, a program is also told what it enforces already."""
        before = {name: self.states.get(name, _Enforced()) for name in wanted}
        if not (names := [name for name in wanted if again or wanted[name] != before[name]]):
            return
        instances = self._lab.instances()
        tag = image() if any(name not in self.states and not wanted[name].is_idle for name in names) else ""

        def undo(name: str) -> None:
            with suppress(LabError):
                self._enforce(instances[name], before[name], tag or image(), again)

        with uninterrupted(self._lab.reporter, "the change"):
            try:
                in_parallel(lambda name: self._enforce(instances[name], wanted[name], tag, again), names)
            except LabError:
                in_parallel(undo, names)
                raise

    def _enforce(self, service: Instance, wanted: _Enforced, image: str, again: bool) -> None:
        lab, name = self._lab, service.service
        if name not in self.states:
            if wanted.is_idle:
                return
            helper = Helper("link", image, [PROGRAM, "visit"], service, ["NET_ADMIN"])
            self._helpers[name], self.states[name] = lab.runtime.start_helper(helper), _Enforced()
        program, now = self._helpers[name], self.states[name]
        if wanted.is_idle and not program.helps:
            # It is stopped, not killed, so that it takes its rules along.
            lab.runtime.apply([Action("remove", program.service, "its link does nothing", program)])
            del self.states[name]
            return
        # A visitor leaves as soon as it has nothing to do, so what is lifted comes last.
        for verb in ("set", "share") if any(wanted.link) else ("share", "set"):
            if verb == "set" and (again or wanted.link != now.link):
                self.states[name] = _tell(lab, name, program, verb, json.dumps(wanted.link._asdict()))
            elif verb == "share" and (wanted.shares != now.shares or (again and wanted.shares)):
                shares = json.dumps({owner: share._asdict() for owner, share in wanted.shares.items()})
                self.states[name] = _tell(lab, name, program, verb, stdin=shares.encode())

    def restore(self, names: Collection[str]) -> None:
        """Gives these services the links of the lab file again."""
        wanted = {}
        for name, state in self.states.items():
            link = state.link
            if name in names and self._helpers[name].helps:
                self.states[name] = _tell(self._lab, name, self._helpers[name], "restore")
                link = self.states[name].link
            elif name in names:
                link = Link()
            wanted[name] = _Enforced(
                link, {key: share for key, share in state.shares.items() if key not in names}
            )
        self.enforce(wanted, str)


def in_force(lab: Deployment) -> dict[str, Link]:
    """The links that do anything, by service or subnet."""
    return _Programs(lab).links


def survey(lab: Deployment) -> tuple[dict[str, Link], list[str]]:
    """`in_force`, and the services that lack their share in a cut, having restarted without dnsb."""
    programs = _Programs(lab)
    shares = [pair for state in programs.states.values() for pair in state.shares.items()]
    instances = lab.instances() if shares else {}
    lacking = {
        name
        for owner, share in shares
        for name in share.services
        if name in instances and instances[name].running
        if owner not in programs.states.get(name, _Enforced()).shares
    }
    return programs.links, sorted(lacking)


@contextmanager
def restarting(lab: Deployment, names: Collection[str]) -> Iterator[None]:
    """Around a restart. The services get the lab file's links, and keep their shares in others' cuts."""
    programs = _Programs(lab)
    programs.restore(names)
    kept = {name: state for name, state in programs.states.items() if name in names and state.shares}
    routers = (one for one in lab.containers().values() if one.service in kept and one.running)
    for router in (
        one for one in routers if any(share.routes for share in kept[one.service].shares.values())
    ):
        lab.runtime.exec(router, ["sh", "-c", cuts.SAVE], timeout=_SECONDS)
    yield
    if images := [share.image for state in kept.values() for share in state.shares.values()]:
        _Programs(lab).enforce(kept, lambda: images[0])


@contextmanager
def cuts_kept(lab: LinkedLab) -> Iterator[None]:
    """Around an update, which may add services to a subnet, or replace the routers that enforce a cut."""
    before = {name: link for name, link in in_force(lab).items() if link.cut} if lab.lab.subnets else {}
    if not before:
        yield
        return
    stacks = _stacks(lab)
    try:
        yield
    finally:
        programs, new_stacks = _Programs(lab), _stacks(lab)
        now = programs.links
        wanted = {
            name: now.get(name, Link())._replace(
                cut=link.cut if stacks.get(name) == new_stacks.get(name) else {}
            )
            for name, link in before.items()
        }
        _put(lab, programs, wanted)


def _stacks(lab: Deployment) -> dict[str, str]:
    """By service, the id of the container that has its network stack."""
    containers = [one for one in lab.containers().values() if not one.service.startswith(FORWARDER)]
    return {one.service: one.id for one in containers} | {
        one.helps: one.id for one in containers if one.helps
    }


def reapply(lab: LinkedLab, wanted: Mapping[str, Link]) -> None:
    """Puts links in force again, on containers that were off their network."""
    _put(lab, _Programs(lab), wanted, again=True)


def reset(lab: LinkedLab, wanted: Mapping[str, Link], names: Collection[str]) -> None:
    """Gives these services and subnets their links of `wanted`, or else the lab file's."""
    declared = {name: service.link for name, service in lab.lab.services.items() if service.link}
    _put(lab, _Programs(lab), {name: wanted.get(name, declared.get(name, Link())) for name in names})


def renew(lab: LinkedLab, wanted: Mapping[str, Link], name: str) -> None:
    """After a reboot, which has ended a helper's rules, and perhaps all that knew of a subnet's cut."""
    reset(lab, wanted, [name, *(subnet for subnet in lab.lab.subnets if subnet in wanted)])


def _put(lab: LinkedLab, programs: _Programs, wanted: Mapping[str, Link], *, again: bool = False) -> None:
    """Sets these links, and returns when the routes have followed."""
    model, before, image = lab.lab, programs.links, cache(lab.link_image)
    # A paused router still forwards.
    instances = {name: one for name, one in lab.instances().items() if one.state in ("running", "paused")}
    reachable = {*instances, *programs.states}
    states = {name: _Enforced(link) for name, link in wanted.items() if name in reachable}
    after = {**before, **wanted}
    if model.subnets:
        after = _still_named(lab, after)
        states = {
            name: _Enforced(state.link._replace(cut={})) for name, state in (programs.states | states).items()
        }
        planner = cuts.Cuts(model, {name: container.addresses for name, container in instances.items()})
        for owner, link in after.items():
            duties = planner.duties(owner, link.cut)
            for name, duty in duties.items():
                if name in reachable:
                    state = states.get(name, _Enforced())
                    share = _Share(list(link.cut), list(duties), image(), *duty)
                    states[name] = state._replace(shares={**state.shares, owner: share})
    programs.enforce(states, image, again=again)
    if cuts.broken_links(model, before) != cuts.broken_links(model, after):
        lab.reporter.status("waiting for the routes to follow")
        time.sleep(ROUTING_SECONDS)
        lab.reporter.status("")


def _still_named(lab: LinkedLab, links: Mapping[str, Link]) -> dict[str, Link]:
    """Without the cuts of which an end has left the lab file."""
    known, kept = {*lab.lab.services, *lab.lab.subnets}, {}
    for owner, link in links.items():
        gone = [peer for peer in link.cut if not known.issuperset((owner, peer))]
        for peer in gone:
            lab.reporter.step(f"the cut of '{owner}' from '{peer}' ends, since the lab no longer has both")
        kept[owner] = link._replace(cut={peer: () for peer in link.cut if peer not in gone})
    return kept


def change(lab: LinkedLab, names: Sequence[str], asked: LinkChange) -> dict[str, Link]:
    """Changes all the links or none, and returns them. `names` are globs of services, or subnets."""
    model = lab.lab
    with lab.locked():
        instances = {container.service: container for container in lab.select([])}
        (subnets, globs), (peer_subnets, peer_globs) = cuts.split(model, names), cuts.split(model, asked.cut)
        cuts.check(model, subnets, peer_subnets, asked.measures)
        programs = _Programs(lab)
        before = programs.links
        if asked.clear and not (asked.cut or any(asked.measures.values())):
            # A partition, and the cut of a service that has stopped, live on in the routers.
            matches = [service.name for service in model.select(globs)] + list(model.subnets) * ("*" in globs)
            subnets += [name for name in matches if name in before]
            globs = [glob for glob in globs if glob not in subnets]
        services, peers = (_linked(lab, model, named, instances) for named in (globs, peer_globs))
        owners = list(dict.fromkeys([*(service.name for service in services), *subnets]))
        cut: dict[str, Sequence[str]] = {
            peer.name: [*filter(None, (*instances[peer.name].addresses, peer.ip6))] for peer in peers
        }
        cut |= dict.fromkeys(peer_subnets, ())
        if len(cut) == 1 and list(cut) == owners:
            raise error(f"'{owners[0]}' cannot be cut from itself")
        wanted = {}
        for name in owners:
            link = (Link() if asked.clear else before.get(name, Link())).changed(asked.measures)
            wanted[name] = link._replace(
                cut={peer: at for peer, at in {**link.cut, **cut}.items() if peer != name}
            )
        _put(lab, programs, wanted)
        if lost := [name for name in subnets if wanted[name].cut and name not in programs.links]:
            raise error(f"no router runs that could cut '{lost[0]}' off", hint="'dnsb up' starts them")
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
