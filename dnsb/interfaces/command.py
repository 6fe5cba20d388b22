"""A command: what follows `dnsb` on the command line."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from dnsb.runtime.deployment import Deployment
    from dnsb.runtime.running import RunningLab


class Session(Protocol):
    """The lab that was named on the command line. A command that uses it calls `lab_arguments`."""

    def open(self) -> RunningLab:
        """Builds the lab and prints its warnings. Nothing is started."""

    def start(self, *, endless: bool = False, restart: bool = True) -> RunningLab:
        """Builds the lab, starts or updates it, and returns when it is ready.

        Commands that would take it down wait for this one to end, unless that is `endless`. Without
        `restart`, a lab that runs only reloads its data, and keeps every container as it is.
        """

    def find(self) -> Deployment:
        """The lab as it was last built, which is found even while its file is broken."""


class Command(NamedTuple):
    # Adds its arguments to its parser.
    arguments: Callable[[ArgumentParser], None]
    # Returns the exit status. A `LabError` is printed, and gives the status `broken`.
    run: Callable[[Namespace, Session], int]
    # Its line in `dnsb --help`.
    summary: str = ""
    broken: int = 1
