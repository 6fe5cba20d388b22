"""Finds the servers whose files a folder holds, and the addresses that a teaching lab gives them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import NamedTuple

from dnsb.core.model import is_private
from dnsb.core.routes import unrouted
from dnsb.images.dns.propose.files import ConfigFiles
from dnsb.images.dns.zones.rdata import IPV4
from dnsb.interfaces.proposal import Existing

# Debian's named.conf is only these includes, so people often keep the parts without it.
DEBIAN_PARTS = ("named.conf.options", "named.conf.local", "named.conf.default-zones")
_MARKS = {"bind": ("named.conf", *DEBIAN_PARTS[:2]), "unbound": ("unbound.conf",)}
_ASSIGNMENT = re.compile(r"^\s*(?:ip\s+a\w*\s+a\w*|ifconfig\s+(?!lo\b)\S+)\s+([0-9.]+)", re.M)


class ServerFolder(NamedTuple):
    name: str
    software: str
    files: ConfigFiles
    # Those that Kathará's NAME.startup gives it.
    addresses: Sequence[str] = ()


def find_machines(existing: Existing) -> list[ServerFolder]:
    top = existing.folder
    if machines := [ServerFolder(software, software, files) for software, files in _servers(top, existing)]:
        return machines
    for folder in sorted(path for path in top.glob("[!.]*") if os.path.isdir(path)):
        for software, files in _servers(folder, existing):
            name = "-".join(re.findall("[a-z0-9]+", folder.name.lower()))[:40] or software
            while any(name == other.name for other in machines):
                name += "-2"
            startup = files.text(top / f"{folder.name}.startup") or ""
            addresses = [word for word in _ASSIGNMENT.findall(startup) if IPV4.fullmatch(word)]
            machines.append(ServerFolder(name, software, files, addresses))
    return machines


def _servers(top: Path, existing: Existing) -> Iterator[tuple[str, ConfigFiles]]:
    """`top` may stand for the server's own folder, for /etc, or for /."""
    for software, marks in _MARKS.items():
        places = (top, top / software, top / "etc" / software, top / "etc")
        folder = next(
            (place for place in places if any(os.path.isfile(place / mark) for mark in marks)), None
        )
        if folder:
            yield software, ConfigFiles(existing, top, folder, f"/etc/{software}")


def own_network(machines: Sequence[ServerFolder]) -> IPv4Network | None:
    """The network in which all can keep their addresses. Docker routes it, so the host must not use it."""
    wanted = {IPv4Address(machine.addresses[0]) for machine in machines if machine.addresses}
    if len(machines) < 2 or len(wanted) < len(machines):
        return None
    for prefix in range(24, 15, -1):
        inet = IPv4Network((min(wanted), prefix), strict=False)
        if inet[0] < min(wanted) and max(wanted) < inet[-2]:
            usable = is_private(inet) and not (inet.is_loopback or inet.is_link_local or inet.is_reserved)
            return inet if usable and unrouted(inet) == inet else None
    return None
