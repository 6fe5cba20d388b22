"""The project's networks, and what keeps an isolated lab in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from dnsb.core.doc import Map, flag
from dnsb.core.merge import merge
from dnsb.core.model import PACKAGE_CACHE, Lab, Service
from dnsb.core.problems import Problems, position
from dnsb.targets.compose.keys import typed
from dnsb.targets.compose.labels import labelled, short_hash
from dnsb.targets.compose.own import mapping
from dnsb.targets.compose.project import NETWORK, WAY_OUT

_ASK = "if '{}' is meant to reach outside the lab, give it 'isolated: false'"


def declared(lab: Lab, dynamic_range: str | None = None) -> Map:
    """The lab's own network, with the user's `networks` merged over it."""
    pool = {"subnet": str(lab.inet), "gateway": str(lab.gateway)}
    if dynamic_range:
        pool["ip_range"] = dynamic_range
    driver = "overlay" if len(lab.machines) > 1 else "bridge"
    generated = {NETWORK: {"driver": driver, "ipam": {"config": [pool]}}}
    return mapping(merge(generated, lab.doc.get("networks") or {}))


def section(lab: Lab, dynamic_range: str | None, entries: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The Compose file's `networks`, for these services."""
    joined = {
        name
        for entry in entries
        if not entry.get("network_mode")
        for name in entry.get("networks") or ["default"]
    }
    networks = declared(lab, dynamic_range)
    for name in ("default", WAY_OUT) if lab.isolated else ():
        if name in joined:
            networks.setdefault(name, None)
    result = {}
    for name, written in networks.items():
        item = typed(written) or {}
        if lab.isolated and name != WAY_OUT and not _opening(mapping(written)):
            item["internal"] = True
        # `down` removes only what is labelled as the lab's.
        labels = {"dnsb.lab": lab.name}
        if (lab.doc.get("networks") or {}).get(name) or (name == NETWORK and dynamic_range):
            labels["dnsb.config"] = short_hash(item)
        result[str(name)] = item if item.get("external") else labelled(item, labels)
    return result


def is_external(entry: Map) -> bool:
    return isinstance(entry.get("external"), dict) or flag(entry.get("external"))


def _opening(network: Map) -> tuple[str, object] | None:
    """Why a network cannot be sealed, and the value that says so."""
    driver = network.get("driver") or "bridge"
    if is_external(network):
        return "is external", network.key("external")
    if not flag(network.get("internal"), True):
        return "has 'internal: false'", network["internal"]
    if network.get("name") in ("host", "bridge"):
        return "is the engine's own", network["name"]
    if driver in ("macvlan", "ipvlan"):
        parent = mapping(network.get("driver_opts")).get("parent")
        return ("lies on an interface of the host", parent) if parent else None
    return None if driver in ("bridge", "overlay") else (f"has the driver '{driver}'", driver)


def way_out(keys: Map, lab: Lab) -> tuple[str, object] | None:
    """What among a service's `own_keys` leads out of the lab, and the value that says so."""
    if isinstance(mode := keys.get("network_mode"), str) and mode:
        kind, _, name = mode.partition(":")
        if kind != "service":
            return None if mode == "none" else (f"'network_mode: {mode}'", mode)
        other = lab.services.get(name)
        is_out = other is not None and (not other.isolated or name == PACKAGE_CACHE)
        return (f"the network of '{name}'", mode) if is_out else None
    written = lab.doc.get("networks") or {}
    for name in keys["networks"]:
        if opening := _opening(mapping(written.get(name))):
            return f"the network '{name}', which {opening[0]},", name if position(name) else opening[1]
    return None


def verify_own_network(lab: Lab, problems: Problems) -> None:
    written = mapping(lab.doc.get("networks"))
    if WAY_OUT in written:
        problems.error(f"the name '{WAY_OUT}' is reserved for the generated project", written.key(WAY_OUT))
    own = mapping(written.get(NETWORK))
    if is_external(own):
        message = f"dnsb makes '{NETWORK}' from 'inet', so it cannot be external"
        problems.error(message, own.key("external"), "declare the external network under another name")
    elif lab.isolated and (opening := _opening(own)):
        problems.error(f"the lab is isolated, but '{NETWORK}' {opening[0]}", opening[1])


def verify_isolation(service: Service, keys: Map, lab: Lab, problems: Problems) -> None:
    written = service.config.get("isolated")
    if not lab.isolated:
        if flag(written):
            hint = "write it at the top, and 'isolated: false' on each service that needs a way out"
            problems.error("a service cannot be isolated in a lab that is not", written, hint)
    elif _opening(mapping(mapping(lab.doc.get("networks")).get(NETWORK))):
        return  # Said once, for the network.
    elif found := way_out(keys, lab):
        if service.isolated:
            problems.error(f"{found[0]} leads out of this isolated lab", found[1], _ASK.format(service.name))
    elif not service.isolated and (mode := keys.get("network_mode")):
        problems.error(f"with 'network_mode: {mode}', '{service.name}' cannot have a way out", written)
