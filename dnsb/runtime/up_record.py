"""What `up` did in running containers, and saw of them. Their labels cannot change, so they cannot tell."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dnsb.output import atomic
from dnsb.output.project import KEPT
from dnsb.runtime.base import Instance


class UpRecord:
    """Losing it is harmless: the next `up` reloads and flushes once more."""

    def __init__(self, project: Path) -> None:
        self._path = project / KEPT / "running" / "memory.json"
        # Container id -> [when it started, the digest of the data that it was last made to load]
        self.reloaded: dict[str, list[str | None]] = {}
        # Container id -> [when it started, what `stale.py` noted then]
        self.seen: dict[str, list[Any]] = {}
        # A digest of the lab's DNS data when its caches were last empty.
        self.flushed = ""
        self.exists = self._path.exists()
        try:
            stored = json.loads(self._path.read_bytes())
            self.reloaded, self.flushed = dict(stored["reloaded"]), str(stored["flushed"])
            self.seen = {
                key: [started, dict(marks)] for key, (started, marks) in dict(stored["seen"]).items()
            }
        except (OSError, ValueError, LookupError, TypeError):
            pass

    def keep_only(self, container_ids: Iterable[str]) -> None:
        kept = set(container_ids)
        for record in (self.reloaded, self.seen):
            for key in record.keys() - kept:
                del record[key]

    def reattached(self, containers: Iterable[Instance]) -> None:
        """dnsb itself took these off their networks, and has restored all that they lost by it."""
        for container in containers:
            if container.id in self.seen:
                self.seen[container.id][1].update(container.links)

    def save(self) -> None:
        self._path.parent.mkdir(exist_ok=True)
        data = json.dumps({"reloaded": self.reloaded, "flushed": self.flushed, "seen": self.seen})
        atomic.replace(str(self._path), data.encode())
