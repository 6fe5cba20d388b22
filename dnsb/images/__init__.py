"""Finds a software by name. `base` says what one is; each has its own module or folder here."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dnsb.core import plugins, unsupported
from dnsb.core.model import Service
from dnsb.core.values import Text
from dnsb.images.base import Software
from dnsb.interfaces.agent import Agent

if TYPE_CHECKING:
    from dnsb.interfaces.compiler import Compiler

SOFTWARE: plugins.PluginTable[Software] = plugins.SOFTWARE
_DNSB_NAMES = {"pdns_auth": "pdns"}


def names() -> list[str]:
    return sorted(SOFTWARE.names())


def known(name: str) -> bool:
    return name in SOFTWARE


def alias(name: str) -> str:
    """dnsb's name for a software that DNSB calls otherwise."""
    return _DNSB_NAMES[name] if name in _DNSB_NAMES and not known(name) else name


def canonical(name: Text) -> Text:
    """As `alias`, where `name` must be a software: one of DNSB's that dnsb lacks is an error."""
    if not known(name):
        unsupported.refuse_software(name, name)
    return Text.at(alias(name), name.pos)


def software(name: str) -> Software:
    """The software of this name, or an error that points at `name`."""
    return SOFTWARE.get(name)


def working() -> dict[str, Software]:
    """Every software that loads, by name."""
    return dict(sorted(SOFTWARE.working().items()))


def takes_version(name: str) -> bool:
    """Whether `image: NAME:VERSION` means this software, and not a registry's image."""
    return SOFTWARE.is_shipped(name) and not software(name).has_namesake


@contextmanager
def software_of(service: Service) -> Iterator[Software]:
    """The service's software. If it is an outside package's and crashes, the error points at the service."""
    name = str(service.software)
    with SOFTWARE.naming_package(name, service.value_pos("image")):
        yield software(name)


def agent_of(service: Service) -> Agent | None:
    agent = software(service.software).agent if service.software else None
    return agent if agent and any(role in agent.roles for role in service.roles) else None


def compiler_of(service: Service) -> Compiler | None:
    """That of the service's software, whatever its role."""
    return software(service.software).compiler if service.software else None
