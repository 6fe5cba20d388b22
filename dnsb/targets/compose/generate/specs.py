"""Fills in the target's part of each `ContainerSpec`: names on the engine, and what the user's keys add."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dnsb.core.container import ContainerSpec, HostMount
from dnsb.core.merge import volume_target
from dnsb.core.model import Lab, Service
from dnsb.core.problems import Problems
from dnsb.core.values import Map, flag, listed
from dnsb.targets.compose.generate import networks
from dnsb.targets.compose.generate.mounts import Volume, user_volume
from dnsb.targets.compose.generate.ports import published
from dnsb.targets.compose.generate.user_keys import (
    borrowed,
    mapping,
    merged,
    plain,
    taken_from,
    with_networks,
)
from dnsb.targets.compose.project import WAY_OUT, project_name


class Completer:
    def __init__(self, lab: Lab, config_files: Mapping[str, Mapping[str, Any]]) -> None:
        """`config_files` has the top-level `configs` and `secrets`."""
        self._lab = lab
        self._project = project_name(lab.name)
        self._networks = networks.engine_names(lab)
        self._config_files = config_files

    def complete(
        self, spec: ContainerSpec, image: str, volumes: Mapping[str, Volume], layers: Sequence[Map]
    ) -> ContainerSpec:
        """`layers` has the user's keys with their paths resolved."""
        lab, service = self._lab, spec.service
        has_way_out = spec.way_out or (lab.isolated and not service.isolated and not _leads_out(service, lab))
        joined = [interface.network for interface in service.interfaces] + [WAY_OUT] * has_way_out
        name = f"{lab.name}-{service.name}"
        spec = spec._replace(
            name=name,
            image=image,
            way_out=has_way_out,
            has_healthcheck=bool(spec.probe),
            networks=self._engine_names(joined),
            dns_names=(service.name, service.hostname, name),
            dns_servers=(spec.resolver,) if spec.resolver and spec.asks_through_engine else (),
            disks=[f"{self._project}_{service.name}-{volume}" for volume in spec.volumes],
            project_mounts=_mounts(service, volumes, in_project=True),
            user_mounts=_mounts(service, volumes, in_project=False),
        )
        return self._with_keys(spec, volumes, [spec.compose, *layers]) if layers or spec.compose else spec

    def _with_keys(
        self, spec: ContainerSpec, volumes: Mapping[str, Volume], layers: Sequence[Mapping[str, Any]]
    ) -> ContainerSpec:
        service, keys = spec.service, with_networks(layers)
        replaced = keys.tags or {}
        name = str(keys.get("container_name") or ("" if "container_name" in replaced else spec.name))
        aliases = service.lab_interface.aliases if service.lab_interface else ()
        volumes = {
            **({} if "volumes" in replaced else volumes),
            **{volume_target(volume): user_volume(volume) for volume in listed(keys.get("volumes"))},
        }
        dns_servers = merged(layers, {"dns": list(spec.dns_servers)}).get("dns")
        test = mapping(keys.get("healthcheck")).get("test")
        is_off = flag(mapping(keys.get("healthcheck")).get("disable")) or listed(test)[:1] == ["NONE"]
        return spec._replace(
            name=name,
            image=str(keys.get("image") or spec.image),
            has_healthcheck=bool(test or (spec.probe and "healthcheck" not in replaced)) and not is_off,
            # With `ipc`, the marks in /dev/shm are another container's.
            custom_healthcheck="healthcheck" in keys or "healthcheck" in replaced or "ipc" in keys,
            profiles=list(map(str, listed(keys.get("profiles")))),
            shares_with=[
                str(other) for other, key in borrowed(keys) if key in ("network_mode", "ipc", "pid")
            ],
            waits={
                str(other): str(mapping(how).get("condition") or "")
                for other, how in mapping(keys.get("depends_on")).items()
            },
            networks=self._engine_names([*keys["networks"], *[WAY_OUT] * spec.way_out]),
            ports=() if spec.forwarder else list(filter(None, map(published, listed(keys.get("ports"))))),
            dns_names=list(filter(None, (service.name, service.hostname, name, *aliases))),
            dns_servers=list(map(str, listed(dns_servers))) if spec.asks_through_engine else (),
            project_mounts=_mounts(service, volumes, in_project=True),
            user_mounts=_mounts(service, volumes, in_project=False),
            config_files=[
                str(file)
                for section, declared in self._config_files.items()
                for key in taken_from(section, keys)
                if (file := plain(declared.get(key)).get("file"))
            ],
        )

    def _engine_names(self, keys: Iterable[str]) -> list[str]:
        return [self._networks[key] for key in keys if key in self._networks]


def _leads_out(service: Service, lab: Lab) -> bool:
    return networks.way_out(with_networks(service.compose.layers), lab) is not None


def _mounts(service: Service, volumes: Mapping[str, Volume], *, in_project: bool) -> list[HostMount]:
    folder = f"./{service.name}/contents"
    return [mount for _, mount in volumes.values() if mount and mount.path.startswith(folder) == in_project]


def hand_over_networks(specs: dict[str, ContainerSpec]) -> None:
    """Each network helper takes its service's place, and the service waits for it."""
    for name, spec in specs.items():
        if helper := spec.network_helper:
            specs[helper] = specs[helper]._replace(
                networks=spec.networks,
                ports=spec.ports,
                profiles=spec.profiles,
                dns_names=[*specs[helper].dns_names, *spec.dns_names],
                dns_servers=spec.dns_servers,
                adds_resolvers=spec.adds_resolvers,
            )
            specs[name] = spec._replace(
                networks=(),
                ports=(),
                dns_servers=(),
                shares_with=[helper, *spec.shares_with],
                after=[*spec.after, helper],
            )


def add_waits(specs: dict[str, ContainerSpec], problems: Problems) -> None:
    """A container waits for those before it, until they are healthy if they can tell."""
    for name, spec in specs.items():
        if not (spec.after or spec.waits or spec.forwarder):
            continue
        # So that `docker compose up SERVICE` publishes its ports.
        waits = {**spec.waits, **({spec.forwarder: "service_started"} if spec.forwarder else {})}
        for other in spec.after:
            if specs[other].service.starts and _starts_with(specs[other], spec):
                waits.setdefault(str(other), "service_started" if other in spec.beside else "")
        for other, condition in waits.items():
            healthy = other in specs and specs[other].has_healthcheck
            waits[other] = condition or ("service_healthy" if healthy else "service_started")
            # Another image may have a healthcheck of its own.
            if condition == "service_healthy" and not healthy and specs[other].service.image.generated:
                written = mapping(merged(spec.service.compose.layers).get("depends_on")).get(other)
                hint = f"give '{other}' a 'healthcheck', or wait for 'service_started'"
                message = f"'{other}' has no healthcheck, so it never turns healthy"
                problems.error(message, mapping(written).get("condition"), hint)
        specs[name] = spec._replace(waits=waits)


def _starts_with(other: ContainerSpec, spec: ContainerSpec) -> bool:
    """Compose refuses a project in which a service waits for one whose profile is off."""
    return not other.profiles or (bool(spec.profiles) and set(spec.profiles) <= set(other.profiles))
