"""What must outlive a build: addresses, keys, serials. `docs/reference/output.md` gives the format."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from dnsb.core.inputs import digest, display
from dnsb.core.problems import Problems, error
from dnsb.output import atomic
from dnsb.output.project import KEPT, MANIFEST, fingerprint, on_disk

FORMAT = 1
# The same bytes twice, so that damage to one file loses nothing.
NAMES = ("state.json", "state.copy.json")
SIGNATURES = "signatures"


def _checksum(sections: dict[str, Any]) -> str:
    return digest(json.dumps(sections, sort_keys=True).encode())


class State:
    def __init__(self, sections: dict[str, dict[str, Any]] | None = None, folder: Path | None = None) -> None:
        self._folder = folder
        # This build's cache of signatures. It is too large for a section, and its loss costs only time.
        self.signatures = b""
        self._sections = sections or {}
        self._loaded = _checksum(self._sections)
        self.is_new = sections is None

    def section(self, name: str) -> dict[str, Any]:
        """A mapping of JSON data to read and change. It is stored if the build succeeds."""
        return self._sections.setdefault(name, {})

    @cached_property
    def kept_signatures(self) -> bytes:
        """The last build's `signatures`. They may be damaged, or someone else's."""
        with suppress(OSError):
            if self._folder and (self._folder / SIGNATURES).is_file():
                return (self._folder / SIGNATURES).read_bytes()
        return b""

    @classmethod
    def load(cls, project: Path, problems: Problems) -> State:
        folder = project / KEPT
        paths = [folder / name for name in NAMES]
        if not any(path.exists() for path in (*paths, project / MANIFEST)):
            return cls()
        parsed = [_parse(path) for path in paths]
        good = next((sections for sections in parsed if sections is not None), None)
        if good is None:
            raise error(
                f"the lab's addresses and keys in '{display(paths[0])}' are damaged or missing, "
                "and so is their copy",
                hint=f"restore the file from a backup, or delete '{display(folder)}' to get new ones",
            )
        if parsed[0] is None:
            problems.warn(f"'{display(paths[0])}' is damaged or missing; its intact copy is used")
        return cls(good, folder)

    def is_current(self, project: Path) -> bool:
        """Whether the stored state is still the one that was loaded: another build may have been quicker."""
        return State.load(project, Problems())._loaded == self._loaded

    def save(self, project: Path) -> dict[str, str]:
        """Writes each file that differs. Returns their fingerprints, by path within the project."""
        sections = {name: section for name, section in self._sections.items() if section}
        stored = {"format": FORMAT, "checksum": _checksum(sections), "sections": sections}
        data = json.dumps(stored, sort_keys=True).encode() + b"\n"
        first, copy = (keep(project, f"{KEPT}/{name}", data, durable=True) for name in NAMES)
        with suppress(OSError):
            if not self.signatures:
                atomic.discard(str(project / KEPT / SIGNATURES))
            elif self.signatures != self.kept_signatures:
                atomic.replace(str(project / KEPT / SIGNATURES), self.signatures, 0o600)
        return first | copy


def keep(project: Path, name: str, data: bytes, *, durable: bool = False) -> dict[str, str]:
    """Writes a file for its owner alone, if it differs. Returns its fingerprint, by its name."""
    wanted = fingerprint(data, 0o600)
    if on_disk(str(project / name)) != wanted:
        atomic.replace(str(project / name), data, 0o600, durable=durable)
    return {name: wanted}


def _parse(path: Path) -> dict[str, dict[str, Any]] | None:
    """The file's sections, or None if it is missing or damaged."""
    try:
        stored = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
        return None
    except OSError as failure:
        raise error(f"cannot read '{display(path)}': {failure.strerror}") from None
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        return None
    if stored["format"] > FORMAT:
        raise error(
            f"'{display(path)}' has format {stored['format']}, from a newer dnsb; this one reads {FORMAT}",
            hint="upgrade dnsb, or build into another folder with -o",
        )
    sections = stored.get("sections")
    return sections if isinstance(sections, dict) and stored.get("checksum") == _checksum(sections) else None
