"""The steps that disturb a lab between its checks: `reboot`, `link`, `rebuild` and `sleep`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from dnsb.checks.kinds import SECONDS
from dnsb.core import cuts, link
from dnsb.core.events import NodeResult
from dnsb.core.model import Lab, Service
from dnsb.core.problems import LabError, error, suggest
from dnsb.core.routing import Routing
from dnsb.core.schema import boolean, map_of, one_or_list, text
from dnsb.core.values import Map, flag, listed
from dnsb.core.words import grouped, some
from dnsb.images.agents import reboots, systemd_units
from dnsb.images.agents.run import describe, on_each
from dnsb.interfaces.check import CheckKind, Outcome, require_container
from dnsb.runtime import links
from dnsb.runtime.ready import restart

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


class _Step(CheckKind):
    """It is done once, and takes as long as it takes."""

    def verify(self, lab: Lab, check: Map) -> None:
        super().verify(lab, check)
        for key in ("timeout", "wait"):
            if key in check:
                raise error(f"a '{self.name}' step takes no '{key}'", check.key(key))


class RebootStep(_Step):
    name = nodes_key = "reboot"
    keys = {
        "reboot": one_or_list(text(), "The services to restart, as a host restarts."),
        "ignore_units": one_or_list(text(), "Units that may fail at the boot."),
    }

    def run(self, running: RunningLab, check: Map) -> Outcome:
        def reboot(service: Service) -> str:
            began = time.monotonic()
            try:
                fault = "\n".join(_reboot(running, service.name, listed(check.get("ignore_units"))))
            except LabError as failure:
                fault = describe(failure)
            running.reporter.emit(NodeResult(service.name, not fault, fault, time.monotonic() - began))
            return fault

        services = self.nodes(running.lab, check)
        if plain := [service.name for service in services if not service.systemd]:
            restart(running, plain)
            for name in plain:
                links.renew(running, running.step_links, name)
        faults = dict(on_each(running, [s for s in services if s.systemd], "rebooting", reboot))
        return Outcome(not any(faults.values()), "\n".join(f"{n}: {fault}" for n, fault in grouped(faults)))


def _reboot(running: RunningLab, node: str, ignored: list[str]) -> list[str]:
    before, boot = systemd_units.before_a_run(running, node), reboots.Boot(running, node)
    asked = running.exec(node, ["systemctl", "reboot"])
    if not boot.ends():
        return [f"it did not reboot: {asked.output.strip()}"]
    return reboots.failed_units(running, node, before, ignored)


class LinkStep(_Step):
    name = nodes_key = "link"
    keys = {
        "link": one_or_list(text(), "The services or subnets whose link changes, until the checks are over."),
        **link.SCHEMA["properties"],
        "cut": one_or_list(text(), "Drops all to and from these services or subnets."),
        "clear": boolean("Lifts all that was set before."),
    }
    judges = False
    shows_result = True

    def verify(self, lab: Lab, check: Map) -> None:
        measures, cut, clear = _change(check)
        subnets, globs = cuts.split(lab, listed(check["link"]))
        peer_subnets, peer_globs = cuts.split(lab, cut)
        super().verify(lab, check)
        cuts.check(lab, subnets, peer_subnets, measures)
        if not (measures or cut or clear):
            raise error(
                "this 'link' changes nothing", check, "give it delay, jitter, loss, rate, cut or clear"
            )
        # An earlier step may have set the delay that a jitter needs.
        link.Link(delay=float("inf")).changed(measures)
        peers = lab.select(peer_globs)
        for peer in peers:
            require_container(peer, check["cut"])
        ends = [*(service.name for service in lab.select(globs)), *subnets]
        if len(ends) == 1 and ends == [*(peer.name for peer in peers), *peer_subnets]:
            raise error(f"'{ends[0]}' cannot be cut from itself", check["cut"])

    def nodes(self, lab: Lab, check: Map) -> list[Service]:
        """A subnet stands for its routers, which enforce its cuts, or else for all that are on it."""
        subnets, globs = cuts.split(lab, listed(check["link"]))
        routing = Routing(lab)
        members = [service for subnet in subnets for service in routing.members[subnet]]
        names = [service.name for service in [one for one in members if one.is_router] or members]
        return lab.select([*globs, *names])

    def run(self, running: RunningLab, check: Map) -> Outcome:
        if not running.step_links:
            running.links_before = links.in_force(running)
        changed = running.link(listed(check["link"]), _change(check))
        running.step_links.update(changed)
        return Outcome(True, "; ".join(dict.fromkeys(str(now) or "clear" for now in changed.values())))


def _change(check: Map) -> links.LinkChange:
    measures = {key: check[key] for key in link.MEASURES if key in check}
    return links.LinkChange(measures, listed(check.get("cut")), flag(check.get("clear")))


class RebuildStep(_Step):
    name = "rebuild"
    keys = {"rebuild": map_of(text(), "Other values for the lab's `vars`, until the checks are over.")}
    judges = False
    shows_result = True

    def verify(self, lab: Lab, check: Map) -> None:
        super().verify(lab, check)
        if not check["rebuild"]:
            raise error("this 'rebuild' changes nothing", check, "give it a name from 'vars', and a value")
        known = lab.doc.get("vars") or {}
        for name in check["rebuild"]:
            if name not in known:
                hint = suggest(name, known) or "give it its first value there"
                raise error(f"the lab's 'vars' have no '{name}'", name, hint)

    def nodes(self, lab: Lab, check: Map) -> list[Service]:
        """It may change any service, so a test must not use one of the user's own containers."""
        return [service for service in lab.services.values() if service.starts]

    def run(self, running: RunningLab, check: Map) -> Outcome:
        running.set_vars(check["rebuild"])
        done = {verb: names for verb, names in running.changes._asdict().items() if names}
        if not done:
            return Outcome(False, "these values change no service, so the checks after them test nothing new")
        for action in running.actions:
            if action.subject in running.changes.recreated and running.specs[action.subject].caches:
                return Outcome(False, f"'{action.subject}' was recreated and lost its cache: {action.reason}")
        return Outcome(True, "; ".join(f"{verb} {some(names)}" for verb, names in done.items()))


class SleepStep(_Step):
    name = "sleep"
    keys = {"sleep": text("Waits this many seconds.", pattern=SECONDS, means="a number of seconds")}
    judges = False

    def run(self, running: RunningLab, check: Map) -> Outcome:
        time.sleep(float(check["sleep"]))
        return Outcome(True)


REBOOT, LINK, REBUILD, SLEEP = RebootStep(), LinkStep(), RebuildStep(), SleepStep()
