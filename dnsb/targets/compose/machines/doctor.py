"""What would keep a lab from starting on its machines."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from dnsb.core.blueprint import Blueprint
from dnsb.core.problems import LabError
from dnsb.runtime.base import Finding, findings
from dnsb.runtime.progress import Reporter
from dnsb.targets.compose.engine.client import Engine
from dnsb.targets.compose.engine.doctor import examine_compose
from dnsb.targets.compose.engine.kernel import examine_kernel
from dnsb.targets.compose.layout import MachineLayout
from dnsb.targets.compose.machines import packets, swarm
from dnsb.targets.compose.machines.cluster import Cluster, attempts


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
    answering = [member for member in members if member.engine in infos]
    for found in attempts(answering, lambda member: examine_kernel(member.engine, blueprint)):
        all_findings += findings("kernel", found.problems) if isinstance(found, LabError) else found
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
            blocked = packets.blocked(list(cluster.members.values()), manager, cluster.images, blueprint)
            how = "encrypted" if blueprint.lab.encrypted else "in the clear"
            yield from findings(subject, blocked, f"packets pass between all the machines, {how}")
        subject = "names"
        cluster.prepare(blueprint, ())
        yield Finding(subject, "ok", "no name, subnet or port that it needs is taken")
    except LabError as failure:
        yield from findings(subject, failure.problems)
