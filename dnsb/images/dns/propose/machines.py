"""Finds the servers whose files a folder holds, and the addresses that a teaching lab gives them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_interface
from pathlib import Path
from typing import NamedTuple

from dnsb.images.dns.propose.files import ConfigFiles, head, listing
from dnsb.images.dns.propose.networks import Network
from dnsb.interfaces.proposal import Existing

# Debian's named.conf is only these includes, so people often keep the parts without it.
DEBIAN_PARTS = ("named.conf.options", "named.conf.local", "named.conf.default-zones")
_MARKS = {
    "bind": ("named.conf", *DEBIAN_PARTS[:2]),
    "unbound": ("unbound.conf",),
    "nsd": ("nsd.conf",),
    "knot": ("knot.conf",),
}
# Where packages keep Unbound's fragments, and what only a config of Unbound's has.
FRAGMENT_FOLDERS = ("unbound.conf.d", "conf.d", "local.d")
_UNBOUND = re.compile(
    r"^\s*(?:(?:forward|stub|auth)-zone|rpz|local-(?:zone|data)|access-control|private-\w+|do-(?:udp|tcp)"
    r"|harden-[\w-]+|prefetch|num-threads|cache-\w+-ttl|qname-minimisation|(?:auto-)?trust-anchor-file):",
    re.M,
)
_ASSIGNMENT = re.compile(
    r"^\s*(?:\S*/)?(?:ip\s+(?:-[46]\s+)?a\w*\s+a\w*(?:\s+dev\s+\S+)?|ifconfig\s+\S+(?:\s+(?:inet6?|add|up))*)"
    r"\s+(?P<address>[0-9a-fA-F.:]+(?:/\d+)?)(?:.*\snetmask\s+(?P<mask>[0-9.]+))?",
    re.M,
)


class ServerFolder(NamedTuple):
    name: str
    software: str
    files: ConfigFiles
    # Those that Kathará's NAME.startup gives it.
    addresses: Sequence[str] = ()
    networks: Sequence[Network] = ()


def find_machines(existing: Existing) -> list[ServerFolder]:
    """In the folder itself; or else in each of its folders; or else wherever a main config lies."""
    top = existing.folder
    own = [ServerFolder(software, software, files) for software, files in _servers(top, existing)]
    below = _machines(existing, sorted(path for path in top.glob("[!.]*") if os.path.isdir(path)))
    # A folder with the name of a software may be one machine among others.
    is_one = len(below) <= len(own) or any(machine.files.folder.parent != top for machine in own)
    if own or below:
        return own if is_one else below
    marks = {mark for software_marks in _MARKS.values() for mark in software_marks}
    holders = {file.parent for file in listing(top, existing.home) if file.name in marks}
    # The folder above a server's own stands for the machine, and has its zones too.
    tops = {folder.parent if folder.name in _MARKS else folder for folder in holders}
    return _machines(existing, sorted({folder.parent if folder.name == "etc" else folder for folder in tops}))


def _machines(existing: Existing, folders: Sequence[Path]) -> list[ServerFolder]:
    servers = [(folder, *server) for folder in folders for server in _servers(folder, existing)]
    machines: list[ServerFolder] = []
    for folder, software, files in servers:
        name = service_name(folder.name) or software
        while any(name == other.name for other in machines):
            name += "-2"
        if len(servers) == 1:
            files.top = existing.folder
        startup = files.text(existing.folder / f"{folder.name}.startup") or ""
        machines.append(ServerFolder(name, software, files, *_assigned(startup)))
    return machines


def _assigned(startup: str) -> tuple[list[str], list[Network]]:
    """The addresses that a script assigns, and their networks where those have room for others."""
    addresses, networks = [], []
    for line in _ASSIGNMENT.finditer(startup):
        with suppress(ValueError):
            interface = ip_interface("/".join(filter(None, line.group("address", "mask"))))
            addresses.append(str(interface.ip))
            is_link = 8 <= interface.network.prefixlen <= (30 if interface.version == 4 else 104)
            networks += [interface.network] * is_link
    return addresses, networks


def service_name(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:40]


def _servers(top: Path, existing: Existing) -> Iterator[tuple[str, ConfigFiles]]:
    """`top` may stand for the server's own folder, for /etc, or for /."""
    for software, marks in _MARKS.items():
        places = (top, top / software, top / "etc" / software, top / "etc")
        folder = next(
            (place for place in places if any(os.path.isfile(place / mark) for mark in marks)), None
        )
        if folder:
            yield software, ConfigFiles(existing, top, folder, f"/etc/{software}")
        elif software == "unbound" and (folder := next(filter(fragment_folders, places), None)):
            is_inner = folder.name in FRAGMENT_FOLDERS
            yield software, ConfigFiles(existing, top, folder, "/etc/unbound" + f"/{folder.name}" * is_inner)


def fragment_folders(folder: Path) -> list[Path]:
    """Those with parts of a config of Unbound's: the folder itself, or else its own for such parts."""

    def has_parts(place: Path) -> bool:
        return any(_UNBOUND.search(head(file)) for file in place.glob("*.conf"))

    inner = [folder / name for name in FRAGMENT_FOLDERS if has_parts(folder / name)]
    # Its `*.conf` must all be Unbound's.
    is_shared = any(os.path.isfile(folder / mark) for marks in _MARKS.values() for mark in marks)
    return inner or ([folder] if has_parts(folder) and not is_shared else [])
