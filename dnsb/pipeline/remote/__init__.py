"""Sources in git repositories. A lab that names none loads none of this, and has no lock file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from dnsb.pipeline.job import Job

if TYPE_CHECKING:
    from dnsb.pipeline.remote import sources


class Remote:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._sources: sources.GitSources | None = None

    def path(self, name: str, at: object) -> Path:
        from dnsb.pipeline.remote import sources

        self._sources = self._sources or sources.GitSources(self._job)
        return self._sources.path(name, at)

    def pin(self) -> None:
        if self._sources:
            self._sources.pin()
