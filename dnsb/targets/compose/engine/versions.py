"""Works around what differs between engines and versions of Compose. docs/reference/engines.md lists it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from docker import APIClient

from dnsb.core import yaml_writer
from dnsb.core.blueprint import ProjectSpec
from dnsb.core.container import ContainerSpec
from dnsb.output import atomic
from dnsb.output.project import KEPT
from dnsb.runtime.base import Finding
from dnsb.targets.compose.engine.program import scratch_of
from dnsb.targets.compose.generate.labels import short_hash

# On a container that was given the lab's names in its /etc/hosts: a digest of them.
HOSTS = "dnsb.hosts"
_NO_FORWARDING = (((23, 0, 11), (24,)), ((25, 0, 5), (26, 1, 3)))


def numbers(version: str) -> tuple[int, ...]:
    """(28, 5, 2) for '28.5.2+dfsg4', and () for text with no version."""
    match = re.search(r"\d+(\.\d+)+", version)
    return tuple(map(int, match[0].split("."))) if match else ()


class EngineVersion(NamedTuple):
    """Which engine it is."""

    podman: bool
    version: tuple[int, ...]

    def __str__(self) -> str:
        return f"{'Podman' if self.podman else 'Docker'} {'.'.join(map(str, self.version))}"

    @property
    def drops_dns(self) -> bool:
        """Whether its own DNS server passes nothing on to a container's `dns` on an internal network."""
        return self.podman or any(first <= self.version < last for first, last in _NO_FORWARDING)

    def needs_direct_dns(self, spec: ContainerSpec) -> bool:
        """A distribution may have given any older engine that fault, under the same version."""
        return bool(spec.dns_servers) and (
            self.drops_dns or (self.version < (26,) and not spec.adds_resolvers)
        )

    def cannot_recreate(self, compose: str) -> bool:
        """Compose 1 then looks for a field that images no longer have."""
        return not self.podman and self.version >= (25,) and numbers(compose)[:1] == (1,)


def engine_version(api: APIClient) -> EngineVersion:
    # Asking for the version has the engine run several programs.
    server = api.get(f"{api.base_url}/_ping").headers.get("Server", "")
    return EngineVersion(server.startswith("Libpod"), numbers(server))


def bad_pairs(version: EngineVersion, compose: str, buildx: str | None) -> Iterator[Finding]:
    """What plain Compose would trip over. dnsb's own commands get round each."""
    if version.cannot_recreate(compose):
        detail = (
            f"Compose {compose} fails to recreate a service on {version}, with KeyError: 'ContainerConfig'"
        )
        yield Finding("versions", "warning", detail, "use 'dnsb up', or install the Compose plugin")
    if buildx is not None and numbers(compose) >= (5,) and numbers(buildx) < (0, 17):
        detail = f"Compose {compose} builds no image with buildx {buildx}"
        yield Finding("versions", "warning", detail, "use 'dnsb up', or install buildx 0.17 or later")
    if version.drops_dns:
        detail = f"under plain Compose on {version}, 'resolver' does nothing in an isolated lab"
        yield Finding("versions", "warning", detail, "use 'dnsb up', or give the lab a 'domain'")


def hosts_label(wanted: ProjectSpec) -> str:
    return short_hash(_hosts(wanted))


def _hosts(wanted: ProjectSpec) -> list[str]:
    return [
        f"{name}:{spec.address}"
        for spec in wanted.containers.values()
        if spec.address
        for name in dict.fromkeys(spec.dns_names)
    ]


def direct_dns(version: EngineVersion, wanted: ProjectSpec, project: Path, machine: str = "") -> list[Path]:
    """A Compose file, if any, by which services ask their DNS servers directly and still know each other."""
    if not any(map(version.needs_direct_dns, wanted.containers.values())):
        return []
    folder, hosts, label = project / KEPT / "running", _hosts(wanted), hosts_label(wanted)
    services: dict[str, Any] = {}
    for name, spec in wanted.containers.items():
        if version.needs_direct_dns(spec) and spec.service.machine == machine:
            path = folder / "resolv" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            # In place, since a container may have it mounted.
            path.write_text("".join(f"nameserver {address}\n" for address in spec.dns_servers))
            path.chmod(0o644)
            volume = f"./{path.relative_to(project)}:/etc/resolv.conf:z"
            services[name] = {"extra_hosts": hosts, "labels": {HOSTS: label}}
            services.setdefault(spec.helps or name, {})["volumes"] = [volume]
    if not services:
        return []
    file = scratch_of(project, machine) / "direct-dns.yml"
    atomic.replace(str(file), yaml_writer.dump({"services": services}, dollar="$$").encode())
    return [file]
