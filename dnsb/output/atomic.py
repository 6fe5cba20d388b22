"""Keeps files whole: writes that leave the old one or the new, and a lock against two commands at once."""

from __future__ import annotations

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dnsb.core.files import LINK_MODE

# One fixed name for each folder, so that the next build finds what a killed one left.
SCRATCH = ".dnsb-tmp"
# So threads take turns, as those of a lab's machines, which write into one folder.
_REPLACING = threading.RLock()


def write_new(path: str, data: bytes, mode: int, *, durable: bool = False) -> None:
    """Creates `path`, which must not exist, not even as a link."""
    if mode == LINK_MODE:
        os.symlink(data, path)
        return
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
        # Last, since a write clears the set-user-ID bit.
        os.fchmod(descriptor, mode)
        if durable:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: str) -> None:
    # Containers may run as any user, whatever the umask here.
    os.mkdir(path)
    os.chmod(path, 0o755)


def discard(path: str) -> None:
    try:  # noqa: SIM105 (this runs once for each file, where a context manager shows in the time)
        os.unlink(path)
    except (FileNotFoundError, NotADirectoryError):
        pass


def replace(path: str, data: bytes, mode: int = 0o644, *, durable: bool = False) -> None:
    scratch = f"{path.rpartition('/')[0]}/{SCRATCH}"
    with _REPLACING:
        try:
            try:
                write_new(scratch, data, mode, durable=durable)
            except FileExistsError:
                os.unlink(scratch)
                write_new(scratch, data, mode, durable=durable)
            os.replace(scratch, path)
        except BaseException:
            discard(scratch)
            raise


@contextmanager
def locked(path: Path, waiting: Callable[[], None]) -> Iterator[None]:
    """Holds a file or folder. The kernel lets go of it if this process dies."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            waiting()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
