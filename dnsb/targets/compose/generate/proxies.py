"""Compose hands the proxy of Docker's config.json to every container. This keeps a lab's traffic from it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from dnsb import images
from dnsb.context import Context
from dnsb.core.container import ContainerSpec
from dnsb.core.model import PACKAGE_CACHE, Service
from dnsb.core.problems import LabError
from dnsb.core.proxy import VARIABLES, handed_to_containers
from dnsb.core.values import listed
from dnsb.targets.compose.generate.user_keys import mapping

_NAMES = [spelled for name in VARIABLES.values() for spelled in (name, name.upper())]
_LINE = re.compile(r"""(?m)^[ \t]*(?:export )?(\w+)[ \t]*[=:][ \t]*(["']?)(.*?)\2[ \t\r]*$""")


def with_proxy_variables(spec: ContainerSpec, context: Context) -> ContainerSpec:
    """A variable cannot be taken away, so it is made empty. The service's own stand."""
    if (handed := context.shared(_handed)) is None:
        return spec
    service = spec.service
    own = {name: value for name, value in _own_variables(service, context) if name in _NAMES}
    has_own_proxy = any(name.lower() != "no_proxy" for name in own)
    if service.isolated or has_own_proxy or spec.helps or service.name == PACKAGE_CACHE:
        ours = dict.fromkeys(_NAMES, "")
    else:
        zones = context.shared(_zones) if service.resolver else ()
        direct = ",".join(filter(None, (handed.get("no_proxy"), context.shared(_inside), *zones)))
        ours = {"no_proxy": direct, "NO_PROXY": direct}
    # To some programs, an empty spelling would hide the other.
    ours |= {name.swapcase(): value or "" for name, value in own.items()}
    return spec.with_compose("environment", {name: value for name, value in ours.items() if name not in own})


def _handed(context: Context) -> dict[str, str] | None:
    return handed_to_containers(context.inputs)


def _own_variables(service: Service, context: Context) -> Iterator[tuple[str, str | None]]:
    """`environment` wins over an `env_file`, so dnsb must not set there what such a file gives."""
    inputs = context.inputs
    for item in (item for keys in service.compose.layers for item in listed(keys.get("env_file"))):
        name = mapping(item).get("path", item)
        # Whether it may be missing is judged where it is copied.
        with suppress(LabError):
            if isinstance(name, str) and (path := inputs.find(name, name)):
                lines = _LINE.findall(os.fsdecode(inputs.file(path).data))
                yield from ((variable, value) for variable, _, value in lines)
    for name, value in service.compose.environment.items():
        yield name, inputs.env(name) if value is None and name in _NAMES else value


def _inside(context: Context) -> str:
    """Few programs understand a subnet in `no_proxy`, so each address is named too."""
    lab = context.lab
    names: list[object] = ["localhost", "127.0.0.1", "::1", *lab.networks, lab.domain]
    for service in lab.services.values():
        names += (service.name, service.hostname, lab.container(service))
        for interface in service.interfaces:
            names += (interface.address, interface.address6, *interface.aliases)
        names += service.addresses
    return ",".join(dict.fromkeys(map(str, filter(None, names))))


def _zones(context: Context) -> Sequence[str]:
    """Only the lab's servers know the names in them."""
    served = (
        zone.strip(".")
        for service in context.lab.services.values()
        if service.software
        for zone in images.software(service.software).facts(service, context).get("zones", ())
    )
    return sorted(set(served) - {""})
