"""The door through which each software, kind of check and command comes: shipped, or from another package."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

from dnsb import shipped
from dnsb.core.installed import may_have_plugins
from dnsb.core.paths import marks
from dnsb.core.problems import LabError, Problem, error, suggest

if TYPE_CHECKING:
    from importlib import metadata


T = TypeVar("T")
# One thread may build a tool's image while another builds the lab.
_LOCK = threading.RLock()


class _EntryPoint(NamedTuple):
    """An entry point, once it was tried. `fault` says why it cannot be used."""

    package: str
    loaded: object
    fault: str
    # The version and the files that were loaded.
    code: object


class PluginTable(Generic[T]):
    """All that the entry points of one group offer. `interface` is the class that each must be of."""

    def __init__(self, group: str, noun: str, ours: Mapping[str, str], interface: str) -> None:
        self.group = group
        self._noun = noun
        self._ours = ours
        self._interface = interface
        self._loaded: dict[str, T] = {}
        self._outside: dict[str, list[_EntryPoint]] | None = None
        self._tried: dict[tuple[str, str, str], _EntryPoint] = {}

    def is_shipped(self, name: str) -> bool:
        return name in self._ours

    def __contains__(self, name: str) -> bool:
        return name in self._ours or name in self._offered()

    def names(self) -> list[str]:
        return [*self._ours, *sorted(self._offered().keys() - self._ours.keys())]

    def get(self, name: str) -> T:
        """What has this name, or an error that points at `name`."""
        if name in self._ours:
            if name not in self._loaded:
                self._loaded[str(name)] = cast(T, resolve_name(self._ours[name]))
            return self._loaded[name]
        if name not in self._offered():
            raise error(f"no {self._noun} named '{name}'", name, suggest(name, sorted(self.names())))
        if warning := self._load_warning(name):
            raise error(warning.message, name, warning.hint)
        return cast(T, self._offered()[name][0].loaded)

    def working(self) -> dict[str, T]:
        """All that can be used, by name. This loads the shipped ones too."""
        return {**{name: self.get(name) for name in self._ours}, **self.outside()}

    def outside(self) -> dict[str, T]:
        return {name: self.get(name) for name in sorted(self._offered()) if not self._load_warning(name)}

    @contextmanager
    def naming_package(self, name: str, at: object = None) -> Iterator[None]:
        """Makes a crash in an outside package's code an error that names the package."""
        try:
            yield
        except Exception as failure:
            if name in self._ours or isinstance(failure, LabError | BrokenPipeError):
                raise
            package = self._offered()[name][0].package
            message = f"the {self._noun} '{name}' of the package {package} failed: {failure!r}"
            raise error(message, at) from failure

    def load_warnings(self) -> list[Problem]:
        return [warning for name in sorted(self._offered()) if (warning := self._load_warning(name))]

    def fingerprint(self) -> list[object]:
        offers = sorted(self._offered().items())
        return [
            (name, entry.package, entry.fault, entry.code)
            for name, entry_points in offers
            for entry in entry_points
        ]

    def forget(self) -> None:
        with _LOCK:
            self._outside = None

    def _load_warning(self, name: str) -> Problem | None:
        first, *others = offers = self._offered()[name]
        packages = " and ".join(entry.package for entry in offers)
        subject = f"the {self._noun} '{name}'"
        if name in self._ours:
            message = f"{subject} of the package {packages} is not used, since dnsb has its own of that name"
            return Problem("warning", message, None, "give the entry point another name")
        if others:
            message = f"the packages {packages} each offer {subject}"
            return Problem("warning", message, None, "uninstall all but one of them")
        if first.fault:
            message = f"{subject} of the package {first.package} {first.fault}"
            return Problem("warning", message, None, "upgrade or uninstall that package")
        return None

    def _offered(self) -> dict[str, list[_EntryPoint]]:
        with _LOCK:
            if self._outside is None:
                by_name: dict[str, list[_EntryPoint]] = {}
                # At once, since a plugin may look up a name while it loads.
                self._outside = by_name
                for point in sorted(_entry_points(self.group), key=_package):
                    # Python loads a module once, so what was noted then stays true for this process.
                    key = (_package(point), point.name, point.value)
                    self._tried[key] = self._tried.get(key) or self._try(point)
                    by_name.setdefault(point.name, []).append(self._tried[key])
            return self._outside

    def _try(self, point: metadata.EntryPoint) -> _EntryPoint:
        try:
            loaded = point.load()
        except (Exception, SystemExit) as failure:
            return _EntryPoint(_package(point), None, f"failed to load from {point.value}: {failure!r}", None)
        interface = cast(type, resolve_name(self._interface))
        fault = ""
        if not isinstance(loaded, interface):
            fault = f"is not an instance of {interface.__name__}"
        elif "name" in interface.__annotations__ and getattr(loaded, "name", None) != point.name:
            fault = f"must have '{point.name}' as its name, like its entry point"
        code = [point.value, point.dist and point.dist.version, _files(point.module)]
        return _EntryPoint(_package(point), loaded, fault, code)


def _entry_points(group: str) -> Iterable[metadata.EntryPoint]:
    if not may_have_plugins():
        return ()
    from importlib import metadata

    return metadata.entry_points(group=group)


def _package(point: metadata.EntryPoint) -> str:
    return point.dist.name if point.dist else point.module


def _files(module: str) -> list[tuple[str, int, int]]:
    top = sys.modules[module.partition(".")[0]]
    if hasattr(top, "__path__"):
        return sorted(mark for folder in top.__path__ if Path(folder).is_dir() for mark in marks(folder))
    # A lone module may import those beside it.
    beside = sorted(path for path in Path(top.__file__ or "").parent.glob("*.py") if path.is_file())
    return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in beside]


# The module that owns an interface gives each table its type.
SOFTWARE: PluginTable[Any] = PluginTable(
    "dnsb.software", "software", shipped.SOFTWARE, "dnsb.images.base:Software"
)
CHECKS: PluginTable[Any] = PluginTable(
    "dnsb.checks", "kind of check", resolve_name("dnsb.checks:SHIPPED"), "dnsb.interfaces.check:CheckKind"
)
COMMANDS: PluginTable[Any] = PluginTable(
    "dnsb.commands",
    "command",
    {name: reference for name, (reference, _) in shipped.COMMANDS.items()},
    "dnsb.interfaces.command:Command",
)
_TABLES = (SOFTWARE, CHECKS, COMMANDS)


def look_again() -> None:
    """For a process that builds more than once: a package may have come or gone since."""
    may_have_plugins.cache_clear()
    for table in _TABLES:
        table.forget()


def load_warnings() -> list[Problem]:
    """A warning for each plugin that cannot be used."""
    return [warning for table in _TABLES for warning in table.load_warnings()]


def fingerprint() -> list[object]:
    """Changes when a plugin is installed, changed or removed."""
    return [table.fingerprint() for table in _TABLES]
