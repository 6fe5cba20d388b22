"""Serves a script's `fs` and `env`. Bytes travel as Latin-1 text."""

from __future__ import annotations

import glob
from collections.abc import Callable
from typing import Any

from dnsb.core import limits, walk
from dnsb.core.inputs import RESOURCE, Inputs, decode
from dnsb.core.problems import LabError
from dnsb.sandbox.disk import Disk
from dnsb.sandbox.memory import KEY, TEMP, MemoryFiles


class Access:
    """What one script may reach."""

    def __init__(self, inputs: Inputs, disk: Disk, temp: MemoryFiles, keys: MemoryFiles | None) -> None:
        self._inputs = inputs
        self._disk = disk
        self._temp = temp
        self._keys = keys

    def answer(self, request: str, arguments: list[Any]) -> list[Any]:
        """[None, the result], or [the name of an exception to raise in the script, its text]."""
        served: dict[str, Callable[..., Any]] = {
            "env": self._inputs.script_variable,
            "env_names": self._inputs.env_names,
            "kind": lambda name: self._store(name).kind(name),
            "read_text": lambda name: decode(self._store(name).file(name).data, name),
            "read_bytes": lambda name: self._store(name).file(name).data.decode("latin-1"),
            "mode": lambda name: self._store(name).file(name).mode,
            "glob": self._glob,
            "write": self._write,
            "mkdir": lambda name, exist_ok: self._store(name).mkdir(name, exist_ok),
            "chmod": lambda name, mode: self._store(name).chmod(name, mode & 0o777),
            "remove": lambda name, recursive: self._store(name).remove(name, recursive),
        }
        try:
            return [None, served[request](*arguments)]
        except LabError as failure:
            problem = failure.problems[0]
            return ["OSError", f"{problem.pos}: {problem.message}" if problem.pos else problem.message]
        except OSError as failure:
            text = f"{failure.strerror}: '{arguments[0]}'" if failure.strerror else str(failure)
            return [type(failure).__name__, text]
        except (ValueError, walk.TooManyFolders) as failure:
            return ["ValueError", str(failure)]

    def _store(self, name: str) -> Disk | MemoryFiles:
        if not name.startswith(KEY):
            return self._temp if name.startswith(TEMP) else self._disk
        if self._keys is None:
            raise PermissionError(f"only the DNSSEC hooks 'mid' and 'post' can reach '{name}'")
        return self._keys

    def _glob(self, folder: str, pattern: str) -> list[str]:
        """Matches, spelled as `folder` and the pattern are. `folder` is "", or a path that ends in "/"."""
        for scheme in () if folder else (RESOURCE, TEMP, KEY):
            if pattern.startswith(scheme):
                return self._glob(f"{scheme}/", pattern.removeprefix(scheme).lstrip("/"))
        words = pattern.split("/")
        fixed = next((index for index, word in enumerate(words) if glob.has_magic(word)), len(words))
        store = self._store(folder)
        if fixed == len(words):
            return [folder + pattern] if store.kind(folder + pattern) != "missing" else []
        if ".." in words[fixed:]:
            raise PermissionError(f"'{pattern}' has '..' after a wildcard")
        folder += "".join(f"{word}/" for word in words[:fixed])
        return [folder + rest for rest in store.glob(folder, words[fixed:])]

    def _write(self, name: str, data: str, append: bool) -> None:
        if len(data) > limits.FILE_BYTES:
            raise ValueError(
                f"the text for '{name}' is larger than the limit of {limits.FILE_BYTES >> 20} MiB"
            )
        self._store(name).write(name, data.encode("latin-1"), append)
