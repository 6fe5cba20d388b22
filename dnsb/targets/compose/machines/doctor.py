"""What would keep a lab from starting on its machines."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from secrets import token_hex

from dnsb.core.blueprint import Blueprint, ProjectSpec
from dnsb.core.parallel import in_parallel
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import LabError, Problem
from dnsb.core.words import some
from dnsb.images.platforms.debian import BOOKWORM
from dnsb.runtime.base import Finding, Helper, findings
from dnsb.runtime.progress import Reporter
from dnsb.targets.compose.engine.client import Engine, remove_container
from dnsb.targets.compose.engine.doctor import examine_compose
from dnsb.targets.compose.engine.execute import execute
from dnsb.targets.compose.engine.helpers import start_helper
from dnsb.targets.compose.engine.images import has_image
from dnsb.targets.compose.layout import MachineLayout
from dnsb.targets.compose.machines import swarm
from dnsb.targets.compose.machines.cluster import Cluster, attempts
from dnsb.targets.compose.machines.machine import MachineRuntime

_PORTS = "7946/tcp, 7946/udp and 4789/udp must be open between them, for packets of full size"


def examine_machines(blueprint: Blueprint, project: Path) -> tuple[list[Finding], dict[str, int]]:
    """Also the memory in MiB of each machine that answers."""
    wanted = blueprint.wanted
    cluster = Cluster(wanted.name, project, Reporter(), MachineLayout(blueprint.lab.machines))
    members = list(cluster.members.values())
    all_findings, infos = [], {}
    for member, info in zip(members, attempts(members, lambda member: member.api.info()), strict=True):
        if isinstance(info, LabError):
            all_findings += findings("engine", info.problems)
        else:
            infos[member.engine] = info
            what = f"Docker {info['ServerVersion']} on {info['Architecture']}, at {member.engine.address}"
            all_findings.append(Finding("engine", "ok", f"'{member.machine}' is {what}"))
    all_findings += examine_compose()
    if all(finding.status != "error" for finding in all_findings):
        all_findings += _examine_together(cluster, blueprint, infos)
    return all_findings, {engine.machine: int(info["MemTotal"]) >> 20 for engine, info in infos.items()}


def _examine_together(
    cluster: Cluster, blueprint: Blueprint, infos: Mapping[Engine, swarm.Info]
) -> Iterator[Finding]:
    subject = "swarm"
    try:
        fine = "the machines are in one" if len(infos) > 1 else "one machine needs none"
        yield from findings(subject, obstacles := cluster.obstacles(), fine)
        if obstacles:
            return
        if len(infos) > 1 and (manager := swarm.manager_among(infos)):
            subject = "overlay"
            blocked = _blocked(cluster, manager, blueprint.wanted)
            yield from findings(subject, blocked, "packets pass between all the machines")
        subject = "names"
        cluster.prepare(blueprint, ())
        yield Finding(subject, "ok", "no name, subnet or port that it needs is taken")
    except LabError as failure:
        yield from findings(subject, failure.problems)


def _blocked(cluster: Cluster, manager: Engine, wanted: ProjectSpec) -> list[Problem]:
    """Tries it: on a network of its own, a container on each machine calls all the others."""
    name, script = f"dnsb-tool-{token_hex(6)}", (TEMPLATES / "machines/echo.pl").read_text()
    members = list(cluster.members.values())
    images = {member: _image_on(member, wanted) for member in members}
    cluster.images.send({member.engine: [image] for member, image in images.items()})
    with ExitStack() as stack, manager.watched():
        made = manager.api.create_network(name, "overlay", internal=True, attachable=True)
        stack.callback(swarm.remove_overlay, manager, made["Id"], [member.engine for member in members])

        def listen(member: MachineRuntime) -> tuple[str, str]:
            with member.naming_machine():
                helper = Helper("doctor", images[member], ["perl", "-e", script])
                key = start_helper(member.api, wanted.name, helper, host={"network_mode": name})
                stack.callback(_discard, member, key)
                networks = member.api.inspect_container(key)["NetworkSettings"]["Networks"]
                return key, networks[name]["IPAddress"]

        ends = dict(zip(members, in_parallel(listen, members), strict=True))
        machines = {address: member.machine for member, (_, address) in ends.items()}

        def call(member: MachineRuntime) -> list[str]:
            with member.naming_machine():
                result = execute(member.engine, ends[member][0], ["perl", "-e", script, *machines], None, 60)
            return [machine for address, machine in machines.items() if address not in result.stdout.split()]

        return [
            Problem("error", f"no packet comes back to '{member.machine}' from {some(silent)}", None, _PORTS)
            for member, silent in zip(members, in_parallel(call, members), strict=True)
            if silent
        ]


def _image_on(member: MachineRuntime, wanted: ProjectSpec) -> str:
    with member.naming_machine():
        return tag if has_image(member.api, tag := member.tool_image(wanted)) else BOOKWORM


def _discard(member: MachineRuntime, key: str) -> None:
    with suppress(LabError), member.naming_machine():
        remove_container(member.api, key)
