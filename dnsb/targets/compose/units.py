"""What a Compose file asks the engine for, as typed values. Keys under `compose:` may hold anything."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from dnsb.core.blueprint import Network, Pool, Ports, Unit, Wanted
from dnsb.core.doc import listed
from dnsb.core.workload import Workload
from dnsb.targets.compose.health import is_adjusted
from dnsb.targets.compose.own import plain
from dnsb.targets.compose.project import HOLDS, NETWORK, SHARED


def wanted_by(compose: Mapping[str, Any], name: str, workloads: Mapping[str, Workload]) -> Wanted:
    services = compose["services"]
    networks, volumes = (_declared(compose.get(section, {}), name) for section in ("networks", "volumes"))
    volumes = {key: entry for key, entry in volumes.items() if SHARED not in plain(entry.get("labels"))}
    known = {key: _engine_name(key, entry, name) for key, entry in compose.get("networks", {}).items()}
    units = {service: _unit(services[service], one, name, known) for service, one in workloads.items()}
    for service, unit in units.items():
        if given := tuple(_given(services[service], compose)):
            unit = units[service] = unit._replace(given=given)
        if machine := workloads[service].service.machine:
            waits = plain(services[service].get("depends_on")).items()
            conditions = {other: str(how["condition"]) for other, how in waits if other in units}
            units[service] = unit._replace(machine=machine, waits=conditions)
    return Wanted(
        name,
        units,
        {key: _network(entry) for key, entry in networks.items()},
        list(volumes),
        [key for key, entry in (*networks.items(), *volumes.items()) if "name" in entry],
        builders_in(services),
    )


def builders_in(services: Mapping[str, Any]) -> dict[str, str]:
    """The Compose service that builds each image, by the image's tag."""
    return {
        str(entry["image"]): name for name, entry in services.items() if "build" in entry and "image" in entry
    }


def taken_from(section: str, entry: Mapping[str, Any]) -> list[str]:
    """The names of the configs or secrets that a service has."""
    return [plain(item).get("source", item) for item in listed(entry.get(section))]


def _given(entry: Mapping[str, Any], compose: Mapping[str, Any]) -> Iterator[str]:
    for section in ("configs", "secrets"):
        for name in taken_from(section, entry) if section in entry else ():
            if file := plain(plain(compose.get(section)).get(name)).get("file"):
                yield str(file)


def _engine_name(key: str, entry: Mapping[str, Any], project: str) -> str:
    external = entry.get("external")
    return str(entry.get("name") or plain(external).get("name") or (key if external else f"{project}_{key}"))


def _declared(section: Mapping[str, Any], project: str) -> dict[str, Mapping[str, Any]]:
    """The networks or volumes that Compose makes, by their name on the engine."""
    return {
        _engine_name(key, entry, project): entry
        for key, entry in section.items()
        if not entry.get("external")
    }


def _network(entry: Mapping[str, Any]) -> Network:
    pools = map(plain, listed(plain(entry.get("ipam")).get("config")))
    return Network(
        bool(entry.get("internal")),
        [Pool(str(pool.get("subnet")), pool.get("gateway"), pool.get("ip_range")) for pool in pools],
        plain(entry.get("labels")).get("dnsb.config"),
    )


def _unit(entry: Mapping[str, Any], workload: Workload, project: str, networks: Mapping[str, str]) -> Unit:
    container, check = workload.container, plain(entry.get("healthcheck"))
    shared = (str(entry[key]).partition(":") for key in ("network_mode", "ipc", "pid") if key in entry)
    service, joined = workload.service, plain(entry.get("networks")) or {"default": None}
    paths, own = list(_host_paths(listed(entry.get("volumes")))), f"./{service.name}/contents"
    aliases = listed(plain(joined.get(NETWORK)).get("aliases"))
    names = (service.name, entry.get("hostname"), entry.get("container_name"), *aliases)
    return Unit(
        container=str(entry.get("container_name", "")),
        image=str(entry.get("image")),
        config=entry["labels"]["dnsb.config"],
        data=entry["labels"].get("dnsb.data"),
        address=None if workload.holder else service.rip,
        checked=bool(check) and not check.get("disable") and check.get("test") not in (["NONE"], "NONE"),
        start_seconds=container.start_seconds,
        reload=tuple(map(str, container.reload)),
        flush=tuple(map(str, container.flush)),
        caches=container.caches,
        cached=container.cached,
        scaled_to_zero=not workload.service.starts,
        profiles=tuple(map(str, listed(entry.get("profiles")))),
        hosts=tuple(host for kind, _, host in shared if kind == "service"),
        ports=tuple(filter(None, map(published, listed(entry.get("ports"))))),
        mounts=tuple(path for path in paths if not path[0].startswith(own)),
        disks=tuple(f"{project}_{workload.service.name}-{name}" for name in container.volumes),
        copies=tuple(path for path in paths if path[0].startswith(own)),
        networks=()
        if entry.get("network_mode")
        else tuple(networks[key] for key in joined if key in networks),
        isolated=service.isolated,
        names=tuple(dict.fromkeys(str(name) for name in names if name)),
        dns=tuple(map(str, listed(entry.get("dns")))) if _needs_forwarding(entry, workload) else (),
        probe=None if is_adjusted(workload) else container.probe,
        holds=entry["labels"].get(HOLDS, ""),
        origins=tuple(container.origins),
        generated=service.image.generated,
    )


def _needs_forwarding(entry: Mapping[str, Any], workload: Workload) -> bool:
    if not (workload.service.isolated and workload.attached and entry.get("dns")):
        return False
    return not any(
        path.endswith("/etc/resolv.conf") for path in (*workload.container.files, *workload.passed)
    )


def published(port: Any) -> Ports | None:
    """The fixed ports of the host in an entry of Compose's `ports`."""
    if isinstance(port, dict):
        host, ports, protocol = port.get("host_ip", ""), port.get("published", ""), port.get("protocol", "")
        targets = str(port.get("target", ""))
    else:
        text, _, protocol = str(port).partition("/")
        rest, _, targets = text.rpartition(":")
        host, _, ports = rest.rpartition(":")
    span = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", str(ports))
    # A range for one container port lets Docker pick whichever is free.
    if span and (not span[2] or "-" in targets):
        first, last = max(1, int(span[1])), min(65535, int(span[2] or span[1]))
        return Ports(str(host).strip("[]"), first, last, str(protocol or "tcp"))
    return None


def _host_paths(volumes: list[Any]) -> Iterator[tuple[str, bool]]:
    return filter(None, map(host_path, volumes))


def host_path(volume: Any) -> tuple[str, bool] | None:
    """The path of the host that a volume mounts, if it does, and whether it is read-only."""
    if isinstance(volume, dict):
        source, read_only = str(volume.get("source", "")), bool(volume.get("read_only"))
    else:
        source, *rest = str(volume).split(":")
        read_only = bool(rest) and "ro" in rest[-1].split(",")
        source = source if rest else ""
    return (source, read_only) if source.startswith((".", "/", "~")) else None
