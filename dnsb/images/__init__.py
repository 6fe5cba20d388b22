"""Finds software: a module here with a template folder of its name, or a `dnsb.software` entry point."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from dnsb.images.base import Software
from dnsb.paths import TEMPLATES
from dnsb.problems import error, suggest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@cache
def shipped() -> list[str]:
    return sorted(name for name in os.listdir(TEMPLATES) if (TEMPLATES / name / "roles.yml").is_file())


@cache
def _outside() -> dict[str, EntryPoint]:
    # Scanning the installed packages is slow, so it is done only for a name that is not shipped.
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="dnsb.software") if point.name not in shipped()}


def names() -> list[str]:
    return [*shipped(), *sorted(_outside())]


def known(name: str) -> bool:
    return name in shipped() or name in _outside()


def software(name: str) -> Software:
    """The software of this name, or an error that points at `name`."""
    if not known(name):
        raise error(f"no software named '{name}'", name, suggest(name, names()))
    return _load(str(name))


@cache
def _load(name: str) -> Software:
    if name in shipped():
        found = import_module(f"dnsb.images.{name}").SOFTWARE
    else:
        point = _outside()[name]
        try:
            found = point.load()
        except Exception as failure:
            raise error(f"the software '{name}' ({point.value}) failed to load: {failure!r}") from failure
    if not isinstance(found, Software) or found.name != name:
        raise error(f"the entry point '{name}' must be an instance of Software whose name is '{name}'")
    return found
