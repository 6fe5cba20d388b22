"""What `up` did inside running containers. Their labels cannot change, so they cannot tell."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from dnsb.output import atomic
from dnsb.output.project import KEPT


class Memory:
    """Losing it is harmless: the next `up` reloads and flushes once more."""

    def __init__(self, project: Path) -> None:
        self._path = project / KEPT / "running" / "memory.json"
        # Container id -> [when it started, the digest of the data that it was last made to load]
        self.reloaded: dict[str, list[str | None]] = {}
        # A digest of the lab's DNS data when its caches were last empty.
        self.flushed = ""
        try:
            stored = json.loads(self._path.read_bytes())
            self.reloaded, self.flushed = dict(stored["reloaded"]), str(stored["flushed"])
        except (OSError, ValueError, LookupError, TypeError):
            pass

    def keep_only(self, container_ids: Iterable[str]) -> None:
        self.reloaded = {key: self.reloaded[key] for key in container_ids if key in self.reloaded}

    def save(self) -> None:
        self._path.parent.mkdir(exist_ok=True)
        data = json.dumps({"reloaded": self.reloaded, "flushed": self.flushed})
        atomic.replace(str(self._path), data.encode())
