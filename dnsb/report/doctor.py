"""Finds what would keep a lab from starting, without starting or changing anything."""

from __future__ import annotations

from pathlib import Path

from dnsb import targets
from dnsb.core import plugins
from dnsb.core.model import Lab
from dnsb.core.options import Options
from dnsb.core.problems import LabError
from dnsb.images.load import USABLE, lab_memory
from dnsb.pipeline import compile_lab
from dnsb.runtime.base import Finding, findings


def examine(path: Path | None, options: Options) -> list[Finding]:
    found, memory = targets.examine_machine()
    lab = None
    if path:
        try:
            compiled = compile_lab(path, options)
        except LabError as failure:
            found += findings("lab", failure.problems)
        else:
            lab = compiled.lab
            found += findings("lab", compiled.warnings, f"'{lab.name}' is valid")
            if memory is not None:
                found += targets.examine_lab(compiled.blueprint, compiled.project)
    elif troubles := plugins.troubles():
        found += findings("plugins", troubles)
    return found if memory is None else [*found, judge_memory(lab, memory)]


def judge_memory(lab: Lab | None, available: int) -> Finding:
    has = f"the engine has {available:,} MiB"
    if lab is None:
        return Finding("memory", "ok", has)
    needed = lab_memory(lab)
    detail = f"the lab needs about {needed:,} MiB, and {has}"
    if needed <= available * USABLE:
        return Finding("memory", "ok", detail)
    hint = "give Docker more memory (in Docker Desktop: Settings, Resources), or run fewer services"
    return Finding("memory", "warning", detail, hint)
