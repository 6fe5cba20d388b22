"""Paths, and where the shipped templates and resources are, in a wheel or in a checkout."""

import os
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# An editable install has no `_data`: the folders are then beside the package.
_DATA = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent
TEMPLATES = _DATA / "templates"
RESOURCES = _DATA / "resources"
EXAMPLES = _DATA / "examples"
# Devices, sockets and the kernel's files.
SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/", "/run/", "/var/run/")


def absolute(path: Path) -> Path:
    """The path that the system would open, without '..'. Links stay, but for those that a '..' follows."""
    if ".." not in path.parts:
        return path.absolute()
    result = Path()
    for part in path.absolute().parts:
        if part != "..":
            result /= part
        else:
            result = (Path(os.path.realpath(result)) if os.path.islink(result) else result).parent
    return result


def marks(folder: str) -> Iterator[tuple[str, int, int]]:
    """The path, size and time of each file of a program: they tell that it changed under one version."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns
            elif entry.name not in ("__pycache__", "_data"):
                yield from marks(entry.path)
