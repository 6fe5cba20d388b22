"""The public names. They, `dnsb.schema` and the pytest fixture keep working in every release."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from dnsb.builder import build_lab
from dnsb.core import lazy
from dnsb.core.options import Options

if TYPE_CHECKING:
    from dnsb import pipeline
    from dnsb.console.arguments import lab_arguments
    from dnsb.context import Context
    from dnsb.core.files import File
    from dnsb.core.model import Edge, Lab, Service
    from dnsb.core.problems import LabError, error
    from dnsb.core.workload import Container
    from dnsb.images.base import Software
    from dnsb.images.dns.server import DnsServer
    from dnsb.interfaces.agent import Agent, Run
    from dnsb.interfaces.check import NODE, CheckKind, Outcome
    from dnsb.interfaces.command import Command, Session
    from dnsb.runtime.running import RunningLab
else:
    pipeline = lazy.Module("dnsb.pipeline")
    __getattr__ = lazy.table(
        {
            "Agent": "dnsb.interfaces.agent:Agent",
            "CheckKind": "dnsb.interfaces.check:CheckKind",
            "Command": "dnsb.interfaces.command:Command",
            "Container": "dnsb.core.workload:Container",
            "Context": "dnsb.context:Context",
            "DnsServer": "dnsb.images.dns.server:DnsServer",
            "Edge": "dnsb.core.model:Edge",
            "File": "dnsb.core.files:File",
            "Lab": "dnsb.core.model:Lab",
            "LabError": "dnsb.core.problems:LabError",
            "NODE": "dnsb.interfaces.check:NODE",
            "Outcome": "dnsb.interfaces.check:Outcome",
            "Run": "dnsb.interfaces.agent:Run",
            "RunningLab": "dnsb.runtime.running:RunningLab",
            "Service": "dnsb.core.model:Service",
            "Session": "dnsb.interfaces.command:Session",
            "Software": "dnsb.images.base:Software",
            "error": "dnsb.core.problems:error",
            "lab_arguments": "dnsb.console.arguments:lab_arguments",
        }
    )

__all__ = [
    "NODE",
    "Agent",
    "CheckKind",
    "Command",
    "Container",
    "Context",
    "DnsServer",
    "Edge",
    "File",
    "Lab",
    "LabError",
    "Outcome",
    "Run",
    "RunningLab",
    "Service",
    "Session",
    "Software",
    "build",
    "error",
    "lab_arguments",
    "validate",
]


def build(lab: str | Path, *, output: str | Path | None = None, force: bool = False) -> Path:
    """Generates the lab's Compose project, and returns its folder. Raises `LabError`."""
    return build_lab(Path(lab), Options(output=Path(output) if output else None, force=force)).project


def validate(lab: str | Path) -> list[str]:
    """Runs every stage, writes nothing, and returns the warnings as printed. Raises `LabError`."""
    return [warning.render() for warning in pipeline.compile_lab(Path(lab)).warnings]
