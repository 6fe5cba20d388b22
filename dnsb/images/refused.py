"""The user's zones that a running server refuses, as `test`, `up` and the pytest fixture report them."""

from __future__ import annotations

from collections.abc import Collection

from dnsb import images
from dnsb.core.container import Refusal
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import LabError, Problem
from dnsb.runtime.running import RunningLab


def judged_services(running: RunningLab) -> list[str]:
    return [name for name, spec in running.specs.items() if spec.judge]


def refused_zones(running: RunningLab, among: Collection[str] | None = None) -> list[Refusal]:
    def of(name: str) -> list[Refusal]:
        service = running.specs[name].service
        with images.software_of(service) as software:
            return list(software.refusals(running, service))

    names = [name for name in judged_services(running) if among is None or name in among]
    present = running.instances() if names else {}
    return [zone for found in in_parallel(of, [name for name in names if name in present]) for zone in found]


def require_zones(running: RunningLab) -> None:
    if refused := refused_zones(running):
        raise LabError(Problem("error", str(refusal), refusal.pos) for refusal in refused)
