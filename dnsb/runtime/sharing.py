"""How commands that use one lab at the same time know of each other: by locks and a note in its output."""

from __future__ import annotations

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from dnsb.output import atomic
from dnsb.output.project import KEPT

# The locks that this process or a parent holds. A command that a pytest test runs must not wait for it.
_HELD = "DNSB_IN_USE"
# What a lab had before it was borrowed.
Before = Literal["nothing", "volumes", "stopped containers"]


class Lock:
    """A file in the output. Before the first build there is none, and no lab that could be in use."""

    def __init__(self, project: Path, name: str) -> None:
        self._path = os.path.realpath(project / KEPT / f"{name}.lock")

    @property
    def is_inherited(self) -> bool:
        return self._path in os.environ.get(_HELD, "").split("\n")

    def _open(self) -> int | None:
        try:
            return os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o600)
        except (FileNotFoundError, NotADirectoryError):
            return None

    @contextmanager
    def held(self, *, shared: bool, waiting: Callable[[], None]) -> Iterator[None]:
        """Under a holder in this process, it is held already. Under a parent, it is at most shared."""
        mine = f"{os.getpid()} {self._path}"
        is_inherited, is_mine = self.is_inherited, mine in os.environ.get(_HELD, "").split("\n")
        if is_mine or (descriptor := self._open()) is None:
            yield
            return
        try:
            mode = fcntl.LOCK_SH if shared or is_inherited else fcntl.LOCK_EX
            if not _try(descriptor, mode) and not is_inherited:
                waiting()
                fcntl.flock(descriptor, mode)
            with _announced([mine] if is_inherited else [mine, self._path]):
                yield
        finally:
            os.close(descriptor)

    @contextmanager
    def if_free(self, seconds: float = 0, waiting: Callable[[], None] = lambda: None) -> Iterator[bool]:
        """Whether nobody else holds it, or does after `seconds`. If so, it is held in the block."""
        if (descriptor := self._open()) is None:
            yield True
            return
        try:
            deadline = time.monotonic() + seconds
            while not (is_free := _try(descriptor, fcntl.LOCK_EX)) and time.monotonic() < deadline:
                waiting()
                time.sleep(0.2)
            yield is_free
        finally:
            os.close(descriptor)

    @contextmanager
    def bequeathed(self) -> Iterator[None]:
        """Shared, also by the program that this process becomes in the block."""
        if (descriptor := self._open()) is None:
            yield
            return
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            os.set_inheritable(descriptor, True)
            yield
        finally:
            os.close(descriptor)


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _announced(lines: Sequence[str]) -> Iterator[None]:
    os.environ[_HELD] = "\n".join([*os.environ.get(_HELD, "").splitlines(), *lines])
    try:
        yield
    finally:
        rest = [line for line in os.environ.pop(_HELD, "").splitlines() if line not in lines]
        if rest:
            os.environ[_HELD] = "\n".join(rest)


class Loan(NamedTuple):
    """Notes that a lab is up only for a while. The last command that uses it ends that."""

    before: Before
    # The ids of its containers, once it has been ready.
    containers: Sequence[str] = ()

    @classmethod
    def load(cls, project: Path) -> Loan | None:
        with suppress(OSError, ValueError, TypeError):
            return cls(*json.loads(_note(project).read_bytes()))
        return None

    def save(self, project: Path) -> None:
        if (project / KEPT).is_dir():
            _note(project).parent.mkdir(exist_ok=True)
            atomic.replace(str(_note(project)), json.dumps(self).encode())

    @staticmethod
    def cancel(project: Path) -> None:
        atomic.discard(str(_note(project)))


def _note(project: Path) -> Path:
    return project / KEPT / "running" / "loan.json"
