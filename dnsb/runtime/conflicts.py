"""What on this machine stands in a lab's way: names, subnets and ports that others hold."""

from __future__ import annotations

import errno
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Network, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dnsb.doc import listed
from dnsb.inputs import display
from dnsb.problems import Problem, position
from dnsb.runtime.deployment import PROJECT, Instance
from dnsb.runtime.engine import is_local
from dnsb.runtime.progress import some

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_ANYWHERE = ("", "0.0.0.0", "::")


def declared(running: RunningLab, section: str) -> dict[str, Mapping[str, Any]]:
    """The `networks` or `volumes` that Compose makes, by their name on the engine."""
    entries = {key: entry or {} for key, entry in running.compiled.output.compose.get(section, {}).items()}
    return {
        entry.get("name") or f"{running.name}_{key}": entry
        for key, entry in entries.items()
        if not entry.get("external")
    }


def subnets(network: Mapping[str, Any]) -> list[IPv4Network]:
    """The IPv4 subnets of a network, as the engine or as a Compose file describes it."""
    pools = (network.get("IPAM") or {}).get("Config") or (network.get("ipam") or {}).get("config") or ()
    texts = [str(pool.get("Subnet") or pool.get("subnet")) for pool in pools]
    return [IPv4Network(text, strict=False) for text in texts if re.fullmatch(r"[0-9.]+/[0-9]+", text)]


def name_conflicts(running: RunningLab, everything: Sequence[Instance]) -> Iterator[Problem]:
    at = position(running.lab.doc.get("name"))
    rename = "give this lab another 'name'"
    others = [one for one in everything if not running.owns(one)]
    if namesakes := [one for one in others if one.labels.get(PROJECT) == running.name]:
        kind = "lab" if "dnsb.lab" in namesakes[0].labels else "Compose project"
        folder = display(Path(namesakes[0].folder)) if namesakes[0].folder else "an unknown folder"
        message = f"another {kind} named '{running.name}' has containers, from {folder}"
        yield Problem("error", message, at, f"take that one down, or {rename}")
        return
    names = {running.lab.container(service) for service in running.lab.services.values()}
    if taken := [one.name for one in others if one.name in names]:
        message = f"a container that is not this lab's has a name that it needs: {some(taken)}"
        yield Problem("error", message, at, f"remove or rename that container, or {rename}")
    existing = {"network": running.api.networks(), "volume": running.api.volumes()["Volumes"] or []}
    for kind, found in existing.items():
        wanted = declared(running, f"{kind}s")
        for item in found:
            if item["Name"] in wanted and _lab_of(item) != running.name:
                message = f"the Docker {kind} '{item['Name']}' exists, and is not this lab's"
                remedy = "declare it 'external: true'" if "name" in wanted[item["Name"]] else rename
                yield Problem("error", message, at, f"remove that {kind}, or {remedy}")


def _lab_of(item: Mapping[str, Any]) -> str | None:
    """The project of the lab that a network or volume belongs to, if it is a lab's."""
    labels = item.get("Labels") or {}
    return labels.get(PROJECT) if "dnsb.lab" in labels else None


def subnet_conflicts(running: RunningLab) -> Iterator[Problem]:
    wanted = declared(running, "networks")
    others = [
        (network, subnet)
        for network in running.api.networks()
        if network["Name"] not in wanted and _lab_of(network) != running.name
        for subnet in subnets(network)
    ]
    for subnet in (subnet for entry in wanted.values() for subnet in subnets(entry)):
        if clash := next((pair for pair in others if pair[1].overlaps(subnet)), None):
            network, theirs = clash
            lab = _lab_of(network)
            remedy = f"take that lab down ('docker compose -p {lab} down')" if lab else "remove that network"
            free = free_subnet(subnet, [used for _, used in others])
            yield Problem(
                "error",
                f"the subnet {subnet} overlaps {theirs} of the Docker network '{network['Name']}'",
                position(running.lab.doc.get("inet")) if subnet == running.lab.inet else None,
                f"{remedy}, or use another subnet" + (f", such as {free}" if free else ""),
            )


def free_subnet(like: IPv4Network, used: Sequence[IPv4Network]) -> IPv4Network | None:
    """The next private subnet of the same size that overlaps none in use."""
    start = int(like.network_address)
    for step in range(1, 65536):
        if start + step * like.num_addresses >= 2**32:
            break
        candidate = IPv4Network((start + step * like.num_addresses, like.prefixlen))
        if not candidate.is_private:
            break
        if not any(candidate.overlaps(other) for other in used):
            return candidate
    return None


def published(port: Any) -> Iterator[tuple[str, int, str]]:
    """The host address, port and protocol of each fixed port in an entry of Compose's `ports`."""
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
        for number in range(max(1, int(span[1])), min(65535, int(span[2] or span[1])) + 1):
            yield str(host).strip("[]"), number, str(protocol or "tcp")


def port_conflicts(running: RunningLab, everything: Sequence[Instance]) -> Iterator[Problem]:
    if running.lab.isolated:
        return
    for name, service in running.lab.services.items():
        written = listed(service.config.get("ports"))
        for entry in running.entries[name].get("ports", ()):
            for host, number, protocol in published(entry):
                if holder := _holder(running, everything, host, number, protocol):
                    hint = "stop it, or publish another port"
                    if number == 53:
                        hint = "a local resolver such as systemd-resolved often has port 53: publish 5300:53"
                    at = next((item for item in written if str(number) in str(item)), service)
                    message = f"'{name}' publishes port {number}/{protocol}, which {holder} holds"
                    yield Problem("error", message, position(at), hint)
                    break


def _holder(
    running: RunningLab, everything: Sequence[Instance], host: str, number: int, protocol: str
) -> str | None:
    for one in everything:
        for their_host, their_number, _, their_protocol in one.ports:
            shared = host in _ANYWHERE or their_host in (host, *_ANYWHERE)
            if shared and (their_number, their_protocol) == (number, protocol):
                return None if running.owns(one) else f"the container '{one.name}'"
    return "another program" if is_local(running.api) and _is_bound(host, number, protocol) else None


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
