"""The project's networks, and what keeps an isolated lab in."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dnsb.core.blueprint import Network, Pool
from dnsb.core.merge import merge
from dnsb.core.model import LAB_NETWORK, PACKAGE_CACHE, Lab, Service
from dnsb.core.problems import Problems, position
from dnsb.core.values import Map, flag, listed
from dnsb.targets.compose.generate.keys import typed
from dnsb.targets.compose.generate.labels import labelled, short_hash
from dnsb.targets.compose.generate.user_keys import mapping, plain
from dnsb.targets.compose.project import WAY_OUT, project_name

# The option by which an overlay's packets go through IPsec.
ENCRYPTED = "encrypted"
_ASK = "if '{}' is meant to reach outside the lab, give it 'isolated: false'"


def declared(lab: Lab, dynamic_range: str | None = None) -> Map:
    """The lab's own network, with the user's `networks` merged over it."""
    pool = {"subnet": str(lab.inet), "gateway": str(lab.gateway)}
    if dynamic_range:
        pool["ip_range"] = dynamic_range
    driver = "overlay" if len(lab.machines) > 1 else "bridge"
    options = {"driver_opts": {ENCRYPTED: "true"}} if lab.encrypted else {}
    generated = {LAB_NETWORK: {"driver": driver, **options, "ipam": {"config": [pool]}}}
    return mapping(merge(generated, lab.doc.get("networks") or {}))


def engine_name(key: str, entry: Mapping[str, Any], project: str) -> str:
    """Of a network or a volume."""
    external = entry.get("external")
    return str(entry.get("name") or plain(external).get("name") or (key if external else f"{project}_{key}"))


def engine_names(lab: Lab) -> dict[str, str]:
    """Of every network that the project may declare, by its key."""
    written = {**declared(lab), **{key: None for key in _implied(lab) if key not in declared(lab)}}
    return {
        key: engine_name(key, typed(entry) or {}, project_name(lab.name)) for key, entry in written.items()
    }


def _implied(lab: Lab) -> Sequence[str]:
    """Those that are declared only if a container joins them. Compose's own default one would be open."""
    return ("default", WAY_OUT) if lab.isolated else ()


def section(
    lab: Lab, dynamic_range: str | None, joined: Collection[str]
) -> tuple[dict[str, Any], dict[str, Network]]:
    """The Compose file's `networks`, and those of them that Compose makes. `joined` has engine names."""
    networks, names = declared(lab, dynamic_range), engine_names(lab)
    for key in _implied(lab):
        if names[key] in joined:
            networks.setdefault(key, None)
    entries, specs = {}, {}
    for key, written in networks.items():
        entry = entries[str(key)] = typed(written) or {}
        if entry.get("external"):
            continue
        if lab.isolated and key != WAY_OUT and not _opening(mapping(written)):
            entry["internal"] = True
        # `down` removes only what is labelled as the lab's.
        labels = {"dnsb.lab": lab.name}
        if (lab.doc.get("networks") or {}).get(key) or (key == LAB_NETWORK and dynamic_range):
            labels["dnsb.config"] = short_hash(entry)
        entries[str(key)] = labelled(entry, labels)
        pools = map(plain, listed(plain(entry.get("ipam")).get("config")))
        specs[names[key]] = Network(
            bool(entry.get("internal")),
            [Pool(str(pool.get("subnet")), pool.get("gateway"), pool.get("ip_range")) for pool in pools],
            labels.get("dnsb.config"),
        )
    return entries, specs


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
    """What among a service's Compose keys leads out of the lab, and the value that says so."""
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
    lab_network = mapping(written.get(LAB_NETWORK))
    if is_external(lab_network):
        message = f"dnsb makes '{LAB_NETWORK}' from 'inet', so it cannot be external"
        problems.error(
            message, lab_network.key("external"), "declare the external network under another name"
        )
    elif lab.isolated and (opening := _opening(lab_network)):
        problems.error(f"the lab is isolated, but '{LAB_NETWORK}' {opening[0]}", opening[1])


def verify_isolation(service: Service, keys: Map, lab: Lab, problems: Problems) -> None:
    # An open lab network is reported once, for itself.
    if not lab.isolated or _opening(mapping(mapping(lab.doc.get("networks")).get(LAB_NETWORK))):
        return
    if exit_route := way_out(keys, lab):
        if service.isolated:
            problems.error(
                f"{exit_route[0]} leads out of this isolated lab", exit_route[1], _ASK.format(service.name)
            )
    elif not service.isolated and (mode := keys.get("network_mode")):
        problems.error(
            f"with 'network_mode: {mode}', '{service.name}' cannot have a way out",
            service.value_pos("isolated"),
        )
