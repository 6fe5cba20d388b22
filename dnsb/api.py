"""The public names. They, `dnsb.schema` and the pytest fixture keep working in every release."""

from __future__ import annotations

from pathlib import Path

from dnsb import pipeline
from dnsb.builder import build_lab
from dnsb.console.arguments import lab_arguments
from dnsb.context import Context
from dnsb.core.container import ContainerSpec as Container
from dnsb.core.files import File
from dnsb.core.model import Edge, Lab, Service
from dnsb.core.options import Options
from dnsb.core.problems import LabError, error
from dnsb.images.base import Software
from dnsb.images.dns.servers.base import DnsServer
from dnsb.interfaces.agent import Agent, Run
from dnsb.interfaces.check import NODE, CheckKind, Outcome
from dnsb.interfaces.command import Command, Session
from dnsb.runtime.running import RunningLab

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
