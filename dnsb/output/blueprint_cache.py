"""The blueprint of the last build, kept so that a command after a skipped build need not compile the lab.

Only the dnsb that wrote it reads it, so it has no format version.
"""

from __future__ import annotations

import io
import pickle
from ipaddress import IPv4Address, IPv4Network, IPv6Network
from pathlib import Path
from typing import Any

from dnsb.core.blueprint import Blueprint, Network, Pool, ProjectSpec
from dnsb.core.container import ContainerSpec, HostMount, JudgedZone, Origin, Ports, ServedZone
from dnsb.core.inputs import display
from dnsb.core.link import Link
from dnsb.core.model import ComposeKeys, Edge, Image, Interface, Lab, Mirror, Service, Subnet
from dnsb.core.problems import Pos, Source
from dnsb.core.values import Map, Seq, Text
from dnsb.output.project import KEPT
from dnsb.output.state import keep

_FILE = f"{KEPT}/blueprint"


def _text(value: str, bare: bool, *place: Any) -> Text:
    return Text.at(value, Pos(*place) if place else None, bare)


def _source(name: str, text: str, path: str | None) -> Source:
    # Messages name a file as seen from the current folder, which may not be the build's.
    return Source(display(Path(path)), text, Path(path)) if path else Source(name, text)


def _pickled(blueprint: Blueprint) -> bytes:
    def text(value: Text) -> Any:
        return _text, (str(value), value.bare, *(value.pos or ()))

    def source(value: Source) -> Any:
        return _source, (value.name, value.text, value.path and str(value.path))

    data = io.BytesIO()
    pickler = pickle.Pickler(data, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {Source: source, **dict.fromkeys((Text, *Text.__subclasses__()), text)}
    pickler.dump(blueprint)
    return data.getvalue()


_PARTS = (
    *(Blueprint, ProjectSpec, ContainerSpec, Network, Pool, Ports, HostMount, Origin),
    *(ServedZone, JudgedZone),
    *(Lab, Service, Subnet, Interface, ComposeKeys, Link, Image, Mirror, Edge),
)
_NETWORKS = (IPv4Address, IPv4Network, IPv6Network)
_READABLE = {
    (part.__module__, part.__name__): part for part in (*_PARTS, *_NETWORKS, Map, Seq, Pos, _text, _source)
}


class _SafeUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # An output folder may come from someone else, so nothing but plain data is ever made from it.
        return _READABLE[module, name]


def save(blueprint: Blueprint, project: Path) -> dict[str, str]:
    """Returns the file's fingerprint, by its path within the project."""
    return keep(project, _FILE, _pickled(blueprint))


def load(project: Path) -> Blueprint | None:
    """None if it cannot be read. It is only a cache."""
    try:
        blueprint = _SafeUnpickler(io.BytesIO((project / _FILE).read_bytes())).load()
    except Exception:  # pickle raises many kinds
        return None
    return blueprint if isinstance(blueprint, Blueprint) else None
