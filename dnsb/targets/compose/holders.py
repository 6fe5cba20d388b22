"""A holder takes over the Compose keys that describe its service's network stack."""

from __future__ import annotations

from collections.abc import Mapping

from dnsb.core.doc import listed
from dnsb.core.workload import Workload
from dnsb.targets.compose.entries import Entry
from dnsb.targets.compose.own import plain
from dnsb.targets.compose.project import HOLDS

_MOVED = (
    *("hostname", "domainname", "networks", "mac_address", "ports", "expose"),
    *("dns", "dns_opt", "dns_search", "extra_hosts", "links", "external_links"),
)
_COPIED = ("profiles", "restart")


def with_holders(workloads: Mapping[str, Workload]) -> dict[str, Workload]:
    """Each holder as a workload of its own, which its service waits for."""
    result = {}
    for name, workload in workloads.items():
        if holder := workload.holder:
            result[holder.service.name] = holder
            workload = workload._replace(after=[*workload.after, holder.service.name])
        result[name] = workload
    return result


def hand_over(entries: dict[str, Entry], workloads: Mapping[str, Workload]) -> None:
    holders = {name: one.holder.service.name for name, one in workloads.items() if one.holder}
    for name, holder in holders.items():
        own, held = entries[name], entries[holder]
        held.update({key: own.pop(key) for key in _MOVED if key in own})
        held.update({key: own[key] for key in _COPIED if key in own})
        # The engine's DNS knows only the containers that are on a network themselves.
        names = list(filter(None, (name, own.get("container_name"), held.get("hostname"))))
        held["networks"] = {
            network: {**plain(how), "aliases": [*dict.fromkeys([*names, *listed(plain(how).get("aliases"))])]}
            for network, how in (held.get("networks") or {"default": None}).items()
        }
        held["labels"] = {HOLDS: name}
        own["network_mode"] = f"service:{holder}"
    for entry in entries.values() if holders else ():
        if "links" in entry:
            pairs = (str(link).partition(":") for link in listed(entry["links"]))
            entry["links"] = [f"{holders.get(name, name)}:{alias or name}" for name, _, alias in pairs]
