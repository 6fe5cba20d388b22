"""An answer that several checks share."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from dnsb.core.problems import LabError

T = TypeVar("T")


class Answer(Generic[T]):
    """Found once, however many threads ask. A `LabError`, as for broken code, is an answer too."""

    def __init__(self, find: Callable[[], T]) -> None:
        self._find = find
        self._lock = threading.Lock()
        self._found: tuple[T] | LabError | None = None

    def get(self) -> T:
        with self._lock:
            if self._found is None:
                try:
                    self._found = (self._find(),)
                except LabError as failure:
                    self._found = failure
        if isinstance(self._found, LabError):
            raise self._found
        return self._found[0]
