"""A built lab together with its containers."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dnsb.pipeline import compile_lab
from dnsb.pipeline.build import Built, build_lab
from dnsb.pipeline.generate import project_name
from dnsb.pipeline.options import Options
from dnsb.pipeline.run import Compiled
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.engine import engine_errors
from dnsb.runtime.execute import Result
from dnsb.runtime.progress import Reporter
from dnsb.runtime.update import Changes, update

__all__ = ["Result", "RunningLab", "open_built", "open_lab"]


class RunningLab(Deployment):
    """`exec`, `logs`, `container_id` and `down` come from `Deployment`. All may be called from any thread."""

    def __init__(self, compiled: Compiled, reporter: Reporter | None = None) -> None:
        super().__init__(project_name(compiled.lab.name), compiled.project, reporter)
        self.compiled = compiled
        self.lab = compiled.lab
        # The services of the Compose file.
        self.entries: Mapping[str, Any] = compiled.output.compose["services"]
        # What the last `up` did.
        self.changes = Changes([], [], [], [], [])

    @engine_errors()
    def up(self) -> Changes:
        """Starts or updates the lab, and returns when every service is ready."""
        with self.locked():
            self.changes = update(self)
        return self.changes


def open_lab(path: Path, options: Options | None = None, reporter: Reporter | None = None) -> RunningLab:
    """Builds the lab. It is not started yet."""
    options = options or Options()
    return open_built(build_lab(path, options), path, options, reporter)


def open_built(built: Built, path: Path, options: Options, reporter: Reporter | None = None) -> RunningLab:
    return RunningLab(built.compiled or compile_lab(path, options), reporter)
