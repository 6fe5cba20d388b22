"""Finds what would keep a lab from starting, without starting or changing anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from dnsb.model import Lab
from dnsb.pipeline import compile_lab
from dnsb.pipeline.options import Options
from dnsb.problems import LabError, Problem
from dnsb.runtime import conflicts
from dnsb.runtime.compose import find_compose
from dnsb.runtime.engine import connect, endpoint, engine_errors, is_local
from dnsb.runtime.images import builders, has_image
from dnsb.runtime.running import RunningLab

# Roughly what one service takes at work, in MiB, by software and role.
_MEMORY = {
    ("puppet", "server"): 800,
    ("puppet", "db"): 600,
    ("puppet", "agent"): 100,
    ("salt", "master"): 250,
    ("salt", "minion"): 100,
    ("salt", "masterless"): 100,
}
_OTHER_MEMORY = 30


class Finding(NamedTuple):
    name: str
    status: Literal["ok", "warning", "error"]
    detail: str
    hint: str | None = None


def _findings(name: str, problems: Iterable[Problem], fine: str = "") -> list[Finding]:
    found = [
        Finding(name, p.severity, f"{p.pos}: {p.message}" if p.pos else p.message, p.hint) for p in problems
    ]
    return found or [Finding(name, "ok", fine)]


def examine(path: Path | None, options: Options) -> Iterator[Finding]:
    memory = None
    try:
        with engine_errors():
            api = connect()
            info = api.info()
        if info.get("OSType", "linux") != "linux":
            yield Finding(
                "engine", "error", "the engine runs Windows containers", "switch it to Linux containers"
            )
        elif is_local(api):
            yield Finding("engine", "ok", f"Docker {info['ServerVersion']} at {endpoint()}")
        else:
            hint = "a lab mounts its output folder, so the engine's machine must have that at the same path"
            yield Finding(
                "engine", "warning", f"Docker {info['ServerVersion']} at {endpoint()} may be remote", hint
            )
        memory = int(info["MemTotal"]) >> 20
    except LabError as failure:
        yield from _findings("engine", failure.problems)
    try:
        compose = find_compose()
        command = " ".join([Path(compose.argv[0]).name, *compose.argv[1:]])
        yield Finding("compose", "ok", f"'{command}', version {compose.version}")
    except LabError as failure:
        yield from _findings("compose", failure.problems)
    lab = None
    if path:
        try:
            running = RunningLab(compile_lab(path, options))
        except LabError as failure:
            yield from _findings("lab", failure.problems)
        else:
            lab = running.lab
            yield from _findings("lab", running.compiled.warnings, f"'{lab.name}' is valid")
            if memory is not None:
                yield from _in_the_way(running)
    if memory is not None:
        yield judge_memory(lab, memory)


@engine_errors()
def _in_the_way(running: RunningLab) -> list[Finding]:
    everything = running.listed(everything=True)
    missing = [tag for tag in builders(running.entries) if not has_image(running.api, tag)]
    ports = "an isolated lab publishes none" if running.lab.isolated else "none that it publishes is busy"
    return [
        *_findings("names", conflicts.name_conflicts(running, everything), "none that it needs is taken"),
        *_findings(
            "subnet", conflicts.subnet_conflicts(running), f"{running.lab.inet} overlaps no other network"
        ),
        *_findings("ports", conflicts.port_conflicts(running, everything), ports),
        Finding("images", "ok", f"'dnsb up' will build {', '.join(missing)}" if missing else "all are built"),
    ]


def judge_memory(lab: Lab | None, available: int) -> Finding:
    has = f"the engine has {available:,} MiB"
    if lab is None:
        return Finding("memory", "ok", has)
    needed = sum(
        max(
            (_MEMORY.get((service.software or "", role), _OTHER_MEMORY) for role in service.roles),
            default=_OTHER_MEMORY,
        )
        for service in lab.services.values()
    )
    detail = f"the lab needs about {needed:,} MiB, and {has}"
    if needed <= available * 0.8:
        return Finding("memory", "ok", detail)
    hint = "give Docker more memory (in Docker Desktop: Settings, Resources), or run fewer services"
    return Finding("memory", "warning", detail, hint)
