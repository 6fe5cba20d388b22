"""What in Docker would keep a lab from starting."""

from __future__ import annotations

from pathlib import Path

from dnsb.core.blueprint import Blueprint
from dnsb.core.problems import LabError
from dnsb.runtime.base import Finding, findings
from dnsb.targets.compose.engine import conflicts
from dnsb.targets.compose.engine.client import Engine, connect, endpoint, engine_errors
from dnsb.targets.compose.engine.images import has_image
from dnsb.targets.compose.engine.kernel import examine_kernel
from dnsb.targets.compose.engine.listing import Listing
from dnsb.targets.compose.engine.program import buildx_version, find_compose
from dnsb.targets.compose.engine.versions import EngineVersion, bad_pairs, engine_version


def require(*, to_start: bool = True) -> None:
    """Raises if the engine does not answer, or lacks what it takes to start a lab."""
    connect().close()
    if to_start:
        find_compose()


def examine_machine() -> tuple[list[Finding], int | None]:
    """Also the engine's memory in MiB, if it answers."""
    memory = version = None
    try:
        with engine_errors():
            api = connect()
            info, version = api.info(), engine_version(api)
        memory = int(info["MemTotal"]) >> 20
        engine = f"{'Podman' if version.podman else 'Docker'} {info['ServerVersion']} at {endpoint()}"
        if info.get("OSType", "linux") != "linux":
            hint = "switch it to Linux containers"
            windows = [Finding("engine", "error", "the engine runs Windows containers", hint)]
        else:
            far = "" if Engine().is_local else "; it is sent the files that it cannot see"
            windows = [Finding("engine", "ok", engine + far)]
    except LabError as failure:
        windows = findings("engine", failure.problems)
    return [*windows, *examine_compose(version)], memory


def examine_compose(version: EngineVersion | None = None) -> list[Finding]:
    try:
        compose = find_compose()
    except LabError as failure:
        return findings("compose", failure.problems)
    command = " ".join([Path(compose.argv[0]).name, *compose.argv[1:]])
    pairs = bad_pairs(version, compose.version, buildx_version()) if version else ()
    return [Finding("compose", "ok", f"'{command}', version {compose.version}"), *pairs]


@engine_errors()
def examine_lab(blueprint: Blueprint, project: Path) -> list[Finding]:
    lab, engine = blueprint.lab, Listing(blueprint.wanted.name, project)
    everything = engine.everything()
    names = [
        *conflicts.name_conflicts(engine, blueprint, everything),
        *conflicts.address_conflicts(blueprint, everything),
        *conflicts.unmountable(blueprint, project),
    ]
    subnet = [
        *conflicts.subnet_conflicts(engine, blueprint),
        *conflicts.route_conflicts(engine, blueprint),
        *conflicts.full_bridges(blueprint),
    ]
    missing = [tag for tag in blueprint.wanted.images if not has_image(engine.api, tag)]
    publishes = any(spec.ports for spec in blueprint.wanted.containers.values())
    ports = "none that it publishes is busy" if publishes else "it publishes none"
    return [
        *findings("names", names, "none that it needs is taken"),
        *findings("subnet", subnet, f"{lab.inet} overlaps no other network"),
        *findings("ports", conflicts.port_conflicts(engine, blueprint, everything), ports),
        *examine_kernel(engine.engine, blueprint),
        Finding("images", "ok", f"'dnsb up' will build {', '.join(missing)}" if missing else "all are built"),
    ]
