"""What commands ask of the engine."""

from __future__ import annotations

from pathlib import Path

from dnsb.core.model import Lab
from dnsb.runtime.base import Runtime
from dnsb.runtime.progress import Reporter
from dnsb.targets.compose.engine.clean import clean, drop_volume
from dnsb.targets.compose.engine.client import Engine
from dnsb.targets.compose.engine.doctor import examine_lab, examine_machine, require
from dnsb.targets.compose.layout import MachineLayout, UsedEngines
from dnsb.targets.compose.machines.doctor import examine_machines
from dnsb.targets.compose.machines.machine import MachineRuntime

__all__ = ["clean", "connect", "drop_volume", "examine_lab", "examine_machine", "examine_machines", "require"]


def connect(name: str, project: Path, reporter: Reporter, lab: Lab | None = None) -> Runtime:
    """The machines are those of `lab`, or else of the last build."""
    layout = MachineLayout(dict(lab.machines)) if lab else MachineLayout.read(project)
    if layout.engines or UsedEngines(project).engines or not Engine().is_local:
        from dnsb.targets.compose.machines import cluster

        return cluster.Cluster(name, project, reporter, layout)
    return MachineRuntime(name, project, reporter, Engine(), alone=True)
