"""Imports that wait for their first use. dnsb has no import inside a function: a seam has a table instead."""

from __future__ import annotations

from importlib import import_module

# `typing` is not imported: `dnsb --help` comes through here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping


def load(reference: str) -> object:
    """What `MODULE` or `MODULE:NAME` stands for."""
    path, _, name = reference.partition(":")
    found = import_module(path)
    return getattr(found, name) if name else found


def table(references: Mapping[str, str]) -> Callable[[str], object]:
    """A module's `__getattr__`, which gives it these names."""

    def look_up(name: str) -> object:
        if name not in references:
            raise AttributeError(name)
        return load(references[name])

    return look_up


class Module:
    """Stands in for one module."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> object:
        # Tools like pytest probe every object for private names.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(import_module(self._path), name)
