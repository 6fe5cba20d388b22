"""What Docker can give to two services only if they are on one engine."""

from __future__ import annotations

from collections.abc import Iterator

from dnsb.core.doc import listed
from dnsb.core.inputs import Inputs
from dnsb.core.model import Lab, Service
from dnsb.targets.compose.keys import SERVICE_KEYS
from dnsb.targets.compose.mounts import volume_name
from dnsb.targets.compose.networks import is_external
from dnsb.targets.compose.own import mapping, own_keys
from dnsb.targets.compose.project import NETWORK

_TYING = {*SERVICE_KEYS, "compose", "volumes", "mounts"}


def ties(lab: Lab, inputs: Inputs) -> Iterator[tuple[str, str, str]]:
    """Two services that must share a machine, and the cause, in words."""
    users: dict[str, str] = {}
    for name, service in lab.services.items():
        if service.config.tags or not _TYING.isdisjoint(service.config):
            yield from ((other, name, why) for other, why in _named(service) if other in lab.services)
            yield from ((users.setdefault(why, name), name, why) for why in _shared(service, lab, inputs))


def _named(service: Service) -> Iterator[tuple[str, str]]:
    keys = own_keys(service.config)
    for key in ("network_mode", "ipc", "pid"):
        if isinstance(text := keys.get(key), str) and text.startswith("service:"):
            yield text.removeprefix("service:"), f"'{key}'"
    for key in ("links", "volumes_from"):
        yield from ((str(text).partition(":")[0], f"'{key}'") for text in listed(keys.get(key)))
    if (extends := keys.get("extends")) and "file" not in mapping(extends):
        yield str(mapping(extends).get("service", extends)), "'extends'"


def _shared(service: Service, lab: Lab, inputs: Inputs) -> Iterator[str]:
    config, keys = service.config, own_keys(service.config)
    networks, volumes = (mapping(lab.doc.get(section)) for section in ("networks", "volumes"))
    for name in keys["networks"]:
        if name != NETWORK and not is_external(mapping(networks.get(name))):
            yield f"the network '{name}'"
    names = list(map(volume_name, (*listed(config.get("mounts")), *listed(keys.get("volumes")))))
    for volume in listed(config.get("volumes")):
        name = volume_name(volume)
        # Here a plain word may also be a file or folder to copy.
        if name in volumes or not isinstance(volume, str) or (name and not inputs.find(name, volume)):
            names.append(name)
    for name in filter(None, names):
        declared = mapping(volumes.get(name))
        # Each machine may be meant to have its own of these, or they may lie on a file server.
        if not (is_external(declared) or "driver" in declared or "driver_opts" in declared):
            yield f"the volume '{name}'"
