"""All that a software may consult while it describes a service. It needs no disk, clock or Docker."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from dnsb.inputs import Inputs
from dnsb.keys import Algorithm, KeyPair, make_keys
from dnsb.model import Lab
from dnsb.output.state import State
from dnsb.problems import LabError, Problems

if TYPE_CHECKING:
    from dnsb.sandbox import Sandbox

T = TypeVar("T")
# Called with what is being done, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]


class Context:
    def __init__(
        self,
        lab: Lab,
        problems: Problems,
        inputs: Inputs,
        state: State,
        now: int,
        sandbox: Callable[[], Sandbox],
        progress: Progress,
    ) -> None:
        self.lab = lab
        self.problems = problems
        self.inputs = inputs
        self.state = state
        self.now = now
        self.sandbox = sandbox
        self.due: int | None = None
        self._progress = progress
        self._shared: dict[Callable[[Context], Any], Any] = {}

    def shared(self, compute: Callable[[Context], T]) -> T:
        """The result of `compute(self)`, worked out once: for what spans the lab, like its zone tree."""
        if compute not in self._shared:
            try:
                self._shared[compute] = compute(self)
            except LabError as failure:
                self._shared[compute] = failure
        result: T | LabError = self._shared[compute]
        if isinstance(result, LabError):
            raise result.with_traceback(None)
        return result

    def keys(self, wanted: Mapping[str, Algorithm]) -> dict[str, KeyPair]:
        """Kept key pairs by name. Ask for all at once: the missing ones are made in parallel."""
        kept = self.state.section("keys")
        missing = [name for name, algorithm in wanted.items() if f"{name}:{algorithm}" not in kept]
        if missing:
            pairs = make_keys([wanted[name] for name in missing])
            for done, (name, pair) in enumerate(zip(missing, pairs, strict=True), 1):
                kept[f"{name}:{wanted[name]}"] = list(pair)
                self._progress("making keys", done, len(missing))
        return {name: KeyPair(*kept[f"{name}:{algorithm}"]) for name, algorithm in wanted.items()}

    def rebuild_by(self, moment: int) -> None:
        """From this Unix time on, a build is not skipped: something, like a signature, is then due."""
        self.due = moment if self.due is None else min(self.due, moment)
