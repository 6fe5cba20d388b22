"""All that a software may consult while it describes a service. It needs no disk, clock or Docker."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from dnsb.core.files import File
from dnsb.core.inputs import Inputs
from dnsb.core.keys import Algorithm, KeyPair, make_keys, stand_in
from dnsb.core.model import Lab, Service
from dnsb.core.problems import LabError, Problems, error
from dnsb.output.state import State

if TYPE_CHECKING:
    from dnsb.sandbox.parent import Sandbox

T = TypeVar("T")
# Called with what is being done, how much of it is done, and how much there is.
OnProgress = Callable[[str, int, int], None]


def _no_sandbox() -> Sandbox:
    raise error("scripts run only while the lab is built")


class Context:
    def __init__(
        self,
        lab: Lab,
        problems: Problems,
        inputs: Inputs,
        state: State,
        now: int,
        sandbox: Callable[[], Sandbox] = _no_sandbox,
        progress: OnProgress = lambda doing, done, total: None,
        *,
        makes_keys: bool = False,
    ) -> None:
        self.lab = lab
        self.problems = problems
        self.inputs = inputs
        self.state = state
        self.now = now
        self.sandbox = sandbox
        self.due: int | None = None
        # What a software derives from the kept keys, and no output may show.
        self.secrets: set[str] = set()
        # What the user put into any service, but for what the build makes. Only `render` may rely on it.
        self.user_files: Callable[[Service], Mapping[str, File | None]] = lambda service: {}
        self._progress = progress
        self._makes_keys = makes_keys
        self._shared: dict[Callable[[Context], Any], Any] = {}

    def shared(self, compute: Callable[[Context], T]) -> T:
        """The result of `compute(self)`, worked out once: for what spans the lab, like its zones."""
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
        if missing and not self._makes_keys:
            # They stay out of the state, so that none can ever be stored.
            kept = {**kept, **{f"{name}:{wanted[name]}": stand_in(wanted[name]) for name in missing}}
        elif missing:
            pairs = make_keys([wanted[name] for name in missing])
            for done, (name, pair) in enumerate(zip(missing, pairs, strict=True), 1):
                kept[f"{name}:{wanted[name]}"] = list(pair)
                self._progress("making keys", done, len(missing))
        return {name: KeyPair(*kept[f"{name}:{algorithm}"]) for name, algorithm in wanted.items()}

    def private_keys(self) -> list[str]:
        return [private for private, _ in self.state.section("keys").values()]

    def rebuild_by(self, moment: int) -> None:
        """From this Unix time on, a build is not skipped: something, like a signature, is then due."""
        self.due = moment if self.due is None else min(self.due, moment)
