"""Finds what cannot work on a lab's machines."""

from __future__ import annotations

import os
import re

from dnsb.core.blueprint import ProjectSpec
from dnsb.core.model import LAB_NETWORK, Lab, Service
from dnsb.core.problems import Problems, position
from dnsb.core.values import flag
from dnsb.targets.compose.generate.networks import ENCRYPTED, declared
from dnsb.targets.compose.generate.user_keys import mapping

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")
CANNOT_WRITE = "add ':ro' to have it sent to the machine; for what the service writes, use a named volume"


def verify(lab: Lab, problems: Problems) -> None:
    names: dict[str, str] = {}
    engines: dict[str, str] = {}
    for name, engine in lab.machines.items():
        if not _NAME.fullmatch(name):
            problems.error("a machine's name must be up to 63 ASCII letters, digits, '_' and '-'", name)
        elif name.lower() == "override":
            problems.error(f"the name '{name}' is reserved for the generated project", name)
        elif (other := names.setdefault(name.lower(), name)) != name:
            problems.error(f"'{name}' and '{other}' differ only in case", name)
        if not engine:
            problems.error(f"the machine '{name}' has no 'engine'", name, "write one like ssh://lab@host-a")
        elif (other := engines.setdefault(engine, name)) != name:
            problems.error(f"'{other}' and '{name}' have the same engine", engine)
    _verify_encryption(lab, problems)
    if len(lab.machines) > 1:
        _verify_network(lab, problems)
    elif lab.machines and (driver := _own_network(lab).get("driver")) == "overlay":
        problems.error(f"on one machine, '{LAB_NETWORK}' is a bridge", driver, "leave its 'driver' out")


def _own_network(lab: Lab) -> dict[str, object]:
    return mapping(mapping(lab.doc.get("networks")).get(LAB_NETWORK))


def _verify_encryption(lab: Lab, problems: Problems) -> None:
    if len(lab.machines) < 2:
        if "encrypted" in lab.doc:
            # Only `true` promises something that the lab does not get.
            report = problems.error if flag(lab.doc["encrypted"]) else problems.warn
            message = "'encrypted' is about packets between machines, and this lab runs on one"
            report(message, lab.doc.key("encrypted"), "remove it")
        return
    # A merge tag can take the option away, and older engines encrypt whatever its value is.
    options = mapping(mapping(declared(lab).get(LAB_NETWORK)).get("driver_opts"))
    if (ENCRYPTED in options) != lab.encrypted or not flag(options.get(ENCRYPTED), True):
        message = f"the options of '{LAB_NETWORK}' cannot change whether it is encrypted"
        at = position(options.key(ENCRYPTED)) or options.pos or lab.doc.key("networks")
        problems.error(message, at, "leave that to the top-level 'encrypted'")


def _verify_network(lab: Lab, problems: Problems) -> None:
    lab_network = _own_network(lab)
    is_bare = lab.inet6 and not lab.subnets
    if is_bare or flag(lab_network.get("enable_ipv6")):
        at = lab.doc.key("inet6") if is_bare else lab_network["enable_ipv6"]
        hint = "Swarm's overlay carries only the addresses that Swarm gave out; 'subnets' carry any"
        problems.error("IPv6 does not work across machines", at, hint)
    if lab_network.get("driver", "overlay") != "overlay":
        problems.error(
            f"across machines, '{LAB_NETWORK}' is an overlay", lab_network["driver"], "leave its 'driver' out"
        )


def refuse_written_mounts(lab: Lab, wanted: ProjectSpec, problems: Problems) -> None:
    """What a container wrote there would never come back."""
    for name, spec in wanted.containers.items():
        for source, read_only in spec.user_mounts:
            if not read_only and not source.startswith("/"):
                message = f"'{name}' may write to a mount of this computer, which its machine cannot reach"
                problems.error(message, written_as(lab.services[name], source), CANNOT_WRITE)


def written_as(service: Service, source: str) -> object:
    """The volume in the lab file that has this source, or else the service."""
    for volume in (*service.mounts, *service.volumes):
        path = str(volume.get("source") if isinstance(volume, dict) else volume).partition(":")[0]
        ending = os.path.basename(os.path.normpath(path))
        if position(volume) and ending in (".", "..", os.path.basename(os.path.normpath(source))):
            return volume
    return service
