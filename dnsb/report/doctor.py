"""Finds what would keep a lab from starting, without starting it."""

from __future__ import annotations

from pathlib import Path

from dnsb.core import plugins
from dnsb.core.model import Lab
from dnsb.core.options import Options
from dnsb.core.problems import LabError
from dnsb.images.agents.capacity import USABLE, memory_of
from dnsb.pipeline import compile_lab
from dnsb.runtime.base import Finding, findings
from dnsb.targets import engines


def examine(path: Path | None, options: Options) -> list[Finding]:
    compiled, about_lab = None, []
    if path:
        try:
            compiled = compile_lab(path, options)
            about_lab = findings("lab", compiled.warnings, f"'{compiled.lab.name}' is valid")
        except LabError as failure:
            about_lab = findings("lab", failure.problems)
    elif load_warnings := plugins.load_warnings():
        about_lab = findings("plugins", load_warnings)
    if compiled and compiled.lab.machines:
        all_findings, memories = engines.examine_machines(compiled.blueprint, compiled.project)
        return [
            *about_lab,
            *all_findings,
            *(judge_memory(compiled.lab, has, name) for name, has in memories.items()),
        ]
    all_findings, memory = engines.examine_machine()
    all_findings += about_lab
    if memory is None:
        return all_findings
    all_findings += engines.examine_lab(compiled.blueprint, compiled.project) if compiled else []
    return [*all_findings, judge_memory(compiled.lab if compiled else None, memory)]


def judge_memory(lab: Lab | None, available: int, machine: str = "") -> Finding:
    has = f"{'it' if machine else 'the engine'} has {available:,} MiB"
    if lab is None:
        return Finding("memory", "ok", has)
    needed = sum(memory_of(service) for service in lab.services.values() if service.machine == machine)
    detail = f"the lab needs about {needed:,} MiB" + (f" on '{machine}'" if machine else "") + f", and {has}"
    if needed <= available * USABLE:
        return Finding("memory", "ok", detail)
    hint = "give Docker more memory (in Docker Desktop: Settings, Resources), or run fewer services"
    if machine:
        hint = "give some of its services another 'machine', or run fewer"
    return Finding("memory", "warning", detail, hint)
