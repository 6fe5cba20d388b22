"""Refuses the keys that would have no effect: the lab would run without what they ask for."""

from __future__ import annotations

import re
from collections.abc import Mapping

from dnsb import images
from dnsb.core.problems import Pos, closest, position
from dnsb.core.schema import Schema
from dnsb.core.values import BOOLEANS, Map
from dnsb.pipeline.check_keys import meant_by
from dnsb.pipeline.job import Job
from dnsb.pipeline.key_readers import KeyReaders
from dnsb.pipeline.lab_schema import IMAGE, LAB_KEYS, SERVICE_KEYS, software_keys
from dnsb.pipeline.results import UnresolvedLab

# They say where DNSB runs its signing tools. dnsb signs by itself.
_NEEDLESS = ("util_mode", "util_image", "util_auto_install")
_UNSUPPORTED = {"plugins": "a package adds a server or tool through the entry point 'dnsb.software'"}


class UnknownKeys:
    """A misspelt key is reported at once, and one that nothing reads by `refuse_unread`."""

    def __init__(self, job: Job, unresolved: UnresolvedLab) -> None:
        self._lab = unresolved
        self._problems = job.problems
        self._readers = KeyReaders(job, unresolved)
        # The keys of the lab's own software. Learning all the others takes loading each.
        self._options: set[str] = set()
        # By key and place, since many may inherit one: who has it, with None for the top level.
        self._unread: dict[tuple[str, Pos | None], list[str | None]] = {}

    def check_top_level(self) -> None:
        doc = self._lab.doc
        for key in doc:
            if key in _UNSUPPORTED:
                self._problems.error(f"DNSB's '{key}' is not supported", key, _UNSUPPORTED[key])
            elif key not in LAB_KEYS and key not in _NEEDLESS:
                self._note(None, key, is_complete="name" in doc and "inet" in doc)

    def check_service(
        self, name: str, config: Map, options: Mapping[str, Schema], software: str | None
    ) -> None:
        self._options.update(options)
        # Compose has a key of this name, for Windows.
        if str(config.get("isolation")).lower() in BOOLEANS:
            hint = "did you mean 'isolated'?"
            self._problems.error("'isolation' cannot be true or false", config.key("isolation"), hint)
        for key in config:
            if key in SERVICE_KEYS or key in options or key.startswith("x-"):
                continue
            if key not in software_keys():
                self._note(name, key, is_complete="image" in config)
            elif config[key] is not None:
                takers = ", ".join(name for name, kind in images.working().items() if key in kind.options)
                subject = software or "an image whose software dnsb does not know"
                self._problems.error(f"'{key}' does not apply to {subject}", key, f"it is for: {takers}")

    def check_templates(self) -> None:
        """Which software a template is for stays open until a service inherits from it."""
        for name, config in self._lab.templates.items():
            for key in config:
                if not (key in SERVICE_KEYS or key in self._options or key in software_keys()):
                    self._note(name, key, is_complete=True)

    def _note(self, holder: str | None, key: str, *, is_complete: bool) -> None:
        """Where a required key is missing, its misspelling is the only error, whoever reads that."""
        if key.startswith("x-"):
            return
        is_read = self._readers.reads(holder, key)
        if is_read and is_complete:
            return
        if re.match(r"[\w-]+:\S", key):
            self._problems.error(f"unknown key '{key}'", key, "a key needs a space after its colon")
        elif meant := meant_by(str(key), _known(holder)):
            self._problems.error(f"unknown key '{key}'", key, f"did you mean '{meant}'?")
        elif not is_read:
            self._unread.setdefault((key, position(key)), []).append(holder)

    def refuse_unread(self) -> None:
        for (key, _), holders in self._unread.items():
            if any(self._readers.may_read(holder, key) for holder in holders):
                hint = "a script may read it; under 'vars' it gives no warning"
                self._problems.warn(f"unknown key '{key}' is left out of the output", key, hint)
            else:
                message = f"unknown key '{key}', which no variable or script reads"
                self._problems.error(message, key, _remedy(key, holders[0]))


def _known(holder: str | None) -> tuple[str, ...]:
    return tuple(LAB_KEYS) if holder is None else (*SERVICE_KEYS, *software_keys())


def _remedy(key: str, holder: str | None) -> str:
    if holder is None and (key in SERVICE_KEYS or key in software_keys()):
        return "it belongs in a service"
    if key in LAB_KEYS:
        return "it belongs at the top of the lab file"
    if holder and key in IMAGE["properties"]:
        return "it belongs in an entry of 'images'"
    if meant := closest(key, _known(holder), 0.7):
        return f"did you mean '{meant}'?"
    return f"remove it, or keep it as 'x-{key}'"
