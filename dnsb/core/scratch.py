"""Temporary folders that a killed command does not leave for good.

Each is locked while it is in use. The kernel lets go when a process dies, so one without a lock is left over.
"""

from __future__ import annotations

import atexit
import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import gettempdir

# /tmp may be in memory.
ON_DISK = "/var/tmp"
_NAME = re.compile(r"dnsb-[a-z]+-[0-9a-f]{8}\.tmp")


@contextmanager
def temporary_folder(purpose: str, parent: str | Path | None = None) -> Iterator[Path]:
    """For the user alone. `purpose` is a word in lower case."""
    parent = parent or gettempdir()
    _sweep(parent)
    folder = Path(parent, f"dnsb-{purpose}-{os.urandom(4).hex()}.tmp").resolve()
    # It gets its name once it is locked, or another command might take it for left over.
    unnamed = folder.with_suffix(".new")
    unnamed.mkdir(0o700)
    descriptor = os.open(unnamed, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        unnamed.rename(folder)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


@cache
def sign_of_life() -> Path:
    """A folder that `is_held` for as long as this process lives."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(temporary_folder("alive"))


def is_held(folder: str | Path) -> bool:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as failure:
        return not isinstance(failure, FileNotFoundError)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    finally:
        os.close(descriptor)
    return False


def sweep() -> bool:
    """Removes the folders that killed commands left, and returns whether there were any."""
    return _sweep(gettempdir()) | _sweep(ON_DISK)


def _sweep(parent: str | Path) -> bool:
    swept = False
    with suppress(OSError):
        for name in filter(_NAME.fullmatch, os.listdir(parent)):
            path = os.path.join(parent, name)
            with suppress(OSError):
                if os.lstat(path).st_uid == os.getuid() and not is_held(path):
                    shutil.rmtree(path)
                    swept = True
    return swept
