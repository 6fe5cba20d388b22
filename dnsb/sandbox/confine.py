"""What the child process gives up before it runs a script."""

from __future__ import annotations

import os
import resource
import sys
from contextlib import suppress
from time import process_time
from typing import Any

_BARRED = ("os.", "socket.", "subprocess.", "ctypes.", "shutil.", "_posixsubprocess.")


def _limit(kind: int, most: int) -> None:
    # macOS refuses a limit on memory, and any system refuses one above the user's hard limit.
    with suppress(ValueError, OSError, OverflowError):
        resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


def limit_memory(mib: int) -> None:
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_AS, mib << 20)


def limit_processor(seconds: float) -> None:
    """Ends a script that is stuck in C code even if the parent, which would kill it, has gone."""
    _limit(resource.RLIMIT_CPU, int(process_time() + seconds) + 5)


def bar_the_system() -> None:
    """A second wall, behind the policy: from here on, this process can only load Python's modules."""
    sys.dont_write_bytecode = True
    folders = tuple(sys.path)

    def audit(event: str, details: tuple[Any, ...]) -> None:
        if event == "open":
            path = str(details[0])
            loads = path.startswith(folders) and path.endswith((".py", ".pyc", ".zip"))
            if not loads or details[2] & (os.O_WRONLY | os.O_RDWR):
                raise PermissionError("a script cannot open files")
        elif event.startswith(_BARRED) and not (
            event == "os.listdir" and str(details[0]).startswith(folders)
        ):
            raise PermissionError(f"a script cannot use {event}")

    sys.addaudithook(audit)
