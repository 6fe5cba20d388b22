"""Gives a lab the runtime that fits where it runs."""

from __future__ import annotations

from pathlib import Path

from dnsb.core.model import Lab
from dnsb.runtime.base import Runtime
from dnsb.runtime.progress import Reporter
from dnsb.targets.compose.engine import Engine
from dnsb.targets.compose.machines.layout import Layout, Visited
from dnsb.targets.compose.runtime import ComposeRuntime


def connect(name: str, project: Path, reporter: Reporter, lab: Lab | None = None) -> Runtime:
    """The machines are those of `lab`, or else of the last build."""
    layout = Layout(dict(lab.machines)) if lab else Layout.read(project)
    if layout.engines or Visited(project).engines or not Engine().is_local:
        from dnsb.targets.compose.machines import fleet

        return fleet.Fleet(name, project, reporter, layout)
    return ComposeRuntime(name, project, reporter)
