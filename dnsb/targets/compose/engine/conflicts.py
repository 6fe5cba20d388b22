"""What on this machine stands in a lab's way: names, subnets and ports that others hold."""

from __future__ import annotations

import errno
import re
import socket
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Network, ip_network
from pathlib import Path
from typing import Any

from dnsb.core.blueprint import Blueprint, Network
from dnsb.core.container import Ports
from dnsb.core.inputs import display
from dnsb.core.problems import Problem, position
from dnsb.core.routes import HostRoute, free_subnet, host_routes
from dnsb.core.words import some
from dnsb.targets.compose.engine.listing import OWNER, PROJECT, Listed, Listing, is_labs, read_network
from dnsb.targets.compose.generate import networks

_ANYWHERE = ("", "0.0.0.0", "::")
# Linux numbers a bridge's ports from 1 to this.
_BRIDGE_PORTS = 1023


def name_conflicts(engine: Listing, blueprint: Blueprint, everything: Sequence[Listed]) -> Iterator[Problem]:
    lab, _, wanted = blueprint
    at = position(lab.doc.get("name"))
    rename = "give this lab another 'name'"
    others = [listed_container for listed_container in everything if not listed_container.ours]
    if project_containers := [
        listed_container for listed_container in others if listed_container.labels.get(PROJECT) == engine.name
    ]:
        kind = "lab" if "dnsb.lab" in project_containers[0].labels else "Compose project"
        folder = (
            display(Path(project_containers[0].folder))
            if project_containers[0].folder
            else "an unknown folder"
        )
        folder += (
            f" of {project_containers[0].labels[OWNER]}" if OWNER in project_containers[0].labels else ""
        )
        message = f"another {kind} named '{engine.name}' has containers, from {folder}"
        hint = f"take that one down ('docker compose -p {engine.name} down'), or {rename}"
        yield Problem("error", message, at, hint)
        return
    names = {spec.name for spec in wanted.containers.values()}
    if taken := [
        listed_container.instance.name
        for listed_container in others
        if listed_container.instance.name in names
    ]:
        message = f"a container that is not this lab's has a name that it needs: {some(taken)}"
        yield Problem("error", message, at, f"remove or rename that container, or {rename}")
    for kind, present, needed in (
        ("network", engine.api.networks(), wanted.networks),
        ("volume", engine.api.volumes()["Volumes"] or [], wanted.volumes),
    ):
        for item in present:
            if item["Name"] in needed and not is_labs(item, engine.name, wanted):
                message = f"the Docker {kind} '{item['Name']}' exists, and is not this lab's"
                remedy = "declare it 'external: true'" if item["Name"] in wanted.named else rename
                yield Problem("error", message, at, f"remove that {kind}, or {remedy}")


def _lab_of(item: Mapping[str, Any]) -> str | None:
    """The project of the lab that a network or volume belongs to, if it is a lab's."""
    labels = item.get("Labels") or {}
    return labels.get(PROJECT) if "dnsb.lab" in labels else None


def _subnets(network: Network) -> list[IPv4Network]:
    texts = [pool.subnet for pool in network.pools]
    return [IPv4Network(text, strict=False) for text in texts if re.fullmatch(r"[0-9.]+/[0-9]+", text)]


def subnet_conflicts(engine: Listing, blueprint: Blueprint) -> Iterator[Problem]:
    wanted = blueprint.wanted.networks
    others = [
        (network, subnet)
        for network in engine.api.networks()
        if network["Name"] not in wanted and _lab_of(network) != engine.name
        for subnet in _subnets(read_network(network))
    ]
    for subnet in (subnet for entry in wanted.values() for subnet in _subnets(entry)):
        if clash := next((pair for pair in others if pair[1].overlaps(subnet)), None):
            network, theirs = clash
            lab = _lab_of(network)
            down = f"'dnsb down' for {lab}" if engine.engine.machine else f"'docker compose -p {lab} down'"
            remedy = f"take that lab down ({down})" if lab else "remove that network"
            yield Problem(
                "error",
                f"the subnet {subnet} overlaps {theirs} of the Docker network '{network['Name']}'",
                position(blueprint.lab.doc.get("inet")) if subnet == blueprint.lab.inet else None,
                f"{remedy}, or {_another(subnet, engine)}",
            )


def route_conflicts(engine: Listing, blueprint: Blueprint) -> Iterator[Problem]:
    """Docker makes such a network without a word, and the computer then loses its way to the real one."""
    routes = _foreign_routes(engine)
    for subnet in (subnet for entry in blueprint.wanted.networks.values() for subnet in _subnets(entry)):
        if clashes := [route for route in routes if route.network.overlaps(subnet)]:
            network, device = min(clashes, key=lambda route: route.network.prefixlen)
            yield Problem(
                "warning",
                f"the subnet {subnet} overlaps {network}, which this computer routes to "
                f"{device or 'other hosts'}; while the lab is up, it may cut off the hosts there",
                position(blueprint.lab.doc.get("inet")) if subnet == blueprint.lab.inet else None,
                _another(subnet, engine),
            )


def _foreign_routes(engine: Listing) -> list[HostRoute]:
    """Those to the engine's own networks are judged by its list."""
    if not engine.engine.is_local:
        return []
    bridges = {
        (network.get("Options") or {}).get("com.docker.network.bridge.name") or f"br-{network['Id'][:12]}"
        for network in engine.api.networks()
    }
    return [
        route for route in host_routes() if not (route.device in bridges or route.device.startswith("podman"))
    ]


def _another(subnet: IPv4Network, engine: Listing) -> str:
    used = [used for network in engine.api.networks() for used in _subnets(read_network(network))]
    free = free_subnet(subnet, [subnet, *used, *(route.network for route in _foreign_routes(engine))])
    return "use another subnet" + (f", such as {free}" if free else "")


def full_bridges(blueprint: Blueprint) -> Iterator[Problem]:
    """For the containers of one engine. An overlay has a bridge on each, and takes one port itself."""
    lab, _, wanted = blueprint
    specs = (spec for spec in wanted.containers.values() if spec.service.starts and not spec.profiles)
    counts = Counter(name for spec in specs for name in spec.networks)
    if max(counts.values(), default=0) < _BRIDGE_PORTS:
        return
    declared = networks.declared(lab)
    for key, name in networks.engine_names(lab).items():
        driver = (declared.get(key) or {}).get("driver") or "bridge"
        room = {"bridge": _BRIDGE_PORTS, "overlay": _BRIDGE_PORTS - 1}.get(str(driver))
        if room and counts[name] > room:
            message = (
                f"{counts[name]:,} containers join the network {name}, and a Linux bridge takes {room:,}"
            )
            hint = "run fewer services on one engine; 'machines' spreads a lab over several"
            yield Problem("error", message, position(lab.doc.key("builds")), hint)


def address_conflicts(blueprint: Blueprint, everything: Sequence[Listed]) -> Iterator[Problem]:
    wanted = blueprint.wanted
    owners = {spec.address: name for name, spec in wanted.containers.items() if spec.address}
    for container in (
        listed_container.instance
        for listed_container in everything
        if not listed_container.ours or listed_container.instance.one_off
    ):
        networks = [name for name in container.networks if name in wanted.networks]
        for address in owners.keys() & container.addresses if networks else ():
            message = f"the container '{container.name}' holds {address}, the address of '{owners[address]}'"
            yield Problem(
                "error", message, None, f"run 'docker network disconnect {networks[0]} {container.name}'"
            )


def unmountable(blueprint: Blueprint, project: Path) -> Iterator[Problem]:
    """Compose hands a mount over as SOURCE:TARGET, with no way to quote."""
    if ":" in str(project) and any(spec.project_mounts for spec in blueprint.wanted.containers.values()):
        hint = "rename the folder, or build into another with -o"
        yield Problem(
            "error", f"Docker cannot mount from '{project}', since its path holds a ':'", None, hint
        )


def port_conflicts(engine: Listing, blueprint: Blueprint, everything: Sequence[Listed]) -> Iterator[Problem]:
    for name, spec in blueprint.wanted.containers.items():
        service = blueprint.lab.services[name := spec.helps or name]
        written = service.compose.ports
        for ports in spec.ports:
            for number in range(ports.first, ports.last + 1):
                if holder := _holder(engine, everything, ports, number):
                    hint = "stop it, or publish another port"
                    if number == 53:
                        hint = "a local resolver such as systemd-resolved often has port 53: publish 5300:53"
                    at = next((item for item in written if str(number) in str(item)), service)
                    message = f"'{name}' publishes port {number}/{ports.protocol}, which {holder} holds"
                    yield Problem("error", message, position(at), hint)
                    break


def _holder(engine: Listing, everything: Sequence[Listed], ports: Ports, number: int) -> str | None:
    host, protocol = ports.host, ports.protocol
    for listed_container in everything:
        for their_host, their_number, _, their_protocol in listed_container.instance.ports:
            shared = host in _ANYWHERE or their_host in (host, *_ANYWHERE)
            if shared and (their_number, their_protocol) == (number, protocol):
                return None if listed_container.ours else f"the container '{listed_container.instance.name}'"
    return "another program" if engine.engine.is_local and _is_bound(host, number, protocol) else None


def _is_bound(host: str, number: int, protocol: str) -> bool:
    try:
        family = socket.AF_INET6 if ip_network(host or "0.0.0.0").version == 6 else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM) as probe:
            if protocol == "tcp":
                # As Docker does: a connection in TIME_WAIT does not hold the port.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, number))
    except (OSError, ValueError) as failure:
        # A low port may be refused to this user, and still be free for the engine.
        return isinstance(failure, OSError) and failure.errno == errno.EADDRINUSE
    return False
