"""What Docker can give to two services only if they are on one engine."""

from __future__ import annotations

from collections.abc import Iterator

from dnsb.core.inputs import Inputs
from dnsb.core.model import LAB_NETWORK, Lab, Service
from dnsb.core.values import listed
from dnsb.targets.compose.generate.mounts import volume_name
from dnsb.targets.compose.generate.networks import is_external
from dnsb.targets.compose.generate.user_keys import borrowed, mapping, merged


def colocated(lab: Lab, inputs: Inputs) -> Iterator[tuple[str, str, str]]:
    """Two services that must share a machine, and the cause, in words."""
    users: dict[str, str] = {}
    for name, service in lab.services.items():
        if service.compose.layers or service.volumes or service.mounts:
            yield from ((other, name, why) for other, why in _named(service) if other in lab.services)
            yield from ((users.setdefault(why, name), name, why) for why in _shared(service, lab, inputs))


def _named(service: Service) -> Iterator[tuple[str, str]]:
    yield from ((name, f"'{key}'") for name, key in borrowed(merged(service.compose.layers)))
    if (extends := service.compose.extends) and "file" not in mapping(extends):
        yield str(mapping(extends).get("service", extends)), "'extends'"


def _shared(service: Service, lab: Lab, inputs: Inputs) -> Iterator[str]:
    keys = merged(service.compose.layers)
    networks, volumes = (mapping(lab.doc.get(section)) for section in ("networks", "volumes"))
    for network in (interface.network for interface in service.interfaces):
        if network != LAB_NETWORK and not is_external(mapping(networks.get(network))):
            yield f"the network '{network}'"
    names = list(map(volume_name, (*service.mounts, *listed(keys.get("volumes")))))
    for volume in service.volumes:
        name = volume_name(volume)
        # Here a plain word may also be a file or folder to copy.
        if name in volumes or not isinstance(volume, str) or (name and not inputs.find(name, volume)):
            names.append(name)
    for name in filter(None, names):
        declared = mapping(volumes.get(name))
        # Each machine may be meant to have its own of these, or they may lie on a file server.
        if not (is_external(declared) or "driver" in declared or "driver_opts" in declared):
            yield f"the volume '{name}'"
