"""What every stage may draw on. What a stage makes is passed on as its result, never left here."""

from __future__ import annotations

import time
from ipaddress import IPv4Network
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core.inputs import Inputs
from dnsb.core.model import Variant
from dnsb.core.options import Options
from dnsb.core.paths import absolute
from dnsb.core.problems import Problems
from dnsb.core.values import Map

if TYPE_CHECKING:
    from dnsb.sandbox import parent


class StageReached(Exception):
    """The stage that the caller asked for is done."""


class VariableUse(NamedTuple):
    # None outside a service.
    service: str | None
    path: str
    has_default: bool


class Job:
    """One pass through the stages. Without `makes_keys`, stand-ins take the place of keys not yet kept."""

    def __init__(
        self,
        path: Path,
        options: Options,
        *,
        makes_keys: bool = False,
        until: str = "",
        keeps_inet: bool = False,
    ) -> None:
        self.path = absolute(path)
        self.options = options
        self.makes_keys = makes_keys
        self.inputs = options.inputs or Inputs(options.root(path))
        self.now = int(time.time()) if options.now is None else options.now
        self.problems = Problems()
        # The lab after each stage. A stage never changes a document in place, so this costs nothing.
        self.history: dict[str, Map] = {}
        # Every variable that was looked up, so that a key which none reads can be told.
        self.variables: set[VariableUse] = set()
        # The variant, once the matrix is read, and the names of its values.
        self.variant = Variant()
        self.matrix_keys: list[str] = []
        # Whether it must stay on the lab's `inet`; and that network, if it has got another.
        self.keeps_inet = keeps_inet
        self.moved_from: IPv4Network | None = None
        self._until = until
        self._sandbox: parent.Sandbox | None = None

    def passed(self, stage: str, doc: Map) -> None:
        self.history[stage] = doc
        if stage == self._until:
            raise StageReached

    def sandbox(self) -> parent.Sandbox:
        if self._sandbox is None:
            from dnsb.sandbox import parent

            options = self.options
            self._sandbox = parent.Sandbox(
                self.inputs,
                seconds=options.script_seconds,
                mib=options.script_mib,
                trusted=options.trust_scripts,
                say=options.say,
            )
        return self._sandbox

    def close(self) -> None:
        if self._sandbox is not None:
            self._sandbox.close()
