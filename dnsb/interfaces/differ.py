"""A differ: runs servers from both sides of `dnsb diff`, and tells how they answer differently."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from dnsb.core.difference import Contents
from dnsb.runtime.replica import Replica


class ChangeLog(Protocol):
    """Takes what a differ finds. `name` is a node, as the diff shows it."""

    ref: str

    def add(self, name: str, old: Contents, new: Contents) -> None:
        """Resources that are known to differ."""

    def add_untold(self, name: str, old: Contents, new: Contents) -> None:
        """What may have changed, to an effect that dnsb cannot show."""

    def add_fault(self, name: str, resource: str, message: str, is_new: bool) -> None:
        """A mistake, which fails the diff if the commit does not have it."""

    def add_failure(self, name: str, failure: str) -> None: ...

    def note(self, text: str) -> None: ...


# Called with the commit's side, the working tree's, and the services to report on.
Differ = Callable[[Replica, Replica, Sequence[str], ChangeLog], None]
