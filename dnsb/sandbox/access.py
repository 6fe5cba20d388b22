"""A script's `fs` and `env`. The parent serves them through `Inputs`, so a rebuild knows what was read."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dnsb.core import limits, walk
from dnsb.core.inputs import RESOURCE, Inputs
from dnsb.core.paths import RESOURCES
from dnsb.core.problems import LabError
from dnsb.output import atomic
from dnsb.output.project import KEPT


def _within(path: Path, folder: Path) -> bool:
    """Whether `path`, with its links resolved, is in `folder`, and not among a lab's keys and state."""
    real, top = Path(os.path.realpath(path)), os.path.realpath(folder)
    return real.is_relative_to(top) and KEPT not in str(real.relative_to(top)).lower().split("/")


class Access:
    """What one script may reach. Each file that it writes is added to `written`."""

    def __init__(self, inputs: Inputs, script: str, output_dir: Path | None, written: set[Path]) -> None:
        self._inputs = inputs
        self._script = script
        self._output = output_dir
        self._written = written

    def answer(self, request: str, arguments: list[str]) -> list[Any]:
        """[None, the result], or [the name of an exception to raise in the script, its text]."""
        served: dict[str, Callable[..., Any]] = {
            "env": self._inputs.env,
            "env_names": self._inputs.env_names,
            "exists": self._exists,
            "read_text": self._read_text,
            "glob": self._glob,
            "write_text": self._write_text,
        }
        try:
            return [None, served[request](*arguments)]
        except LabError as failure:
            problem = failure.problems[0]
            return ["OSError", f"{problem.pos}: {problem.message}" if problem.pos else problem.message]
        except OSError as failure:
            text = f"{failure.strerror}: '{arguments[0]}'" if failure.strerror else str(failure)
            return [type(failure).__name__, text]
        except (ValueError, walk.TooMany) as failure:
            return ["ValueError", str(failure)]

    def _in_output(self, path: Path) -> bool:
        return self._output is not None and _within(path, self._output)

    def _readable(self, path: Path) -> bool:
        return _within(path, self._inputs.root) or _within(path, RESOURCES) or self._in_output(path)

    def _places(self, name: str) -> list[Path]:
        places = [path for path in self._inputs.candidates(name, self._script) if self._readable(path)]
        if not places:
            raise PermissionError(f"'{name}' is not among the lab's files; a script can read only those")
        return places

    def _door(self, path: Path) -> Inputs:
        """The output is no input of the build, and it changes while a script runs."""
        return Inputs(path) if self._in_output(path) else self._inputs

    def _find(self, name: str) -> Path | None:
        return next((path for path in self._places(name) if self._door(path).kind(path) != "missing"), None)

    def _exists(self, name: str) -> bool:
        return self._find(name) is not None

    def _read_text(self, name: str) -> str:
        path = self._find(name)
        if path is None:
            raise FileNotFoundError(f"no such file: '{name}'")
        return self._door(path).source(path).text

    def _glob(self, pattern: str) -> list[str]:
        """Matches, spelled as the pattern is: relative, absolute, or with `resource:`."""

        words = pattern.split("/")
        fixed = next((index for index, word in enumerate(words) if glob.has_magic(word)), len(words))
        if fixed == len(words):
            return [pattern] if self._exists(pattern) else []
        if ".." in words[fixed:]:
            raise PermissionError(f"'{pattern}' has '..' after a wildcard")
        prefix = "".join(f"{word}/" for word in words[:fixed])
        if not prefix and pattern.startswith(RESOURCE):
            return self._glob(f"{RESOURCE}/{pattern.removeprefix(RESOURCE)}")
        for folder in self._places(prefix or "."):
            full = "/".join([glob.escape(str(folder)), *words[fixed:]])
            paths = sorted(walk.matches(full)) if self._in_output(folder) else self._inputs.glob(full)
            if found := [
                prefix + os.path.relpath(path, folder) for path in paths if self._readable(Path(path))
            ]:
                return found
        return []

    def _write_text(self, name: str, text: str) -> None:
        if self._output is None:
            raise PermissionError("only a 'post' script can write files")
        target = self._output / name
        if name.startswith(RESOURCE) or not self._in_output(target):
            raise PermissionError(f"cannot write '{name}': only under output_dir, and not in its {KEPT}")
        path = self._output / Path(os.path.realpath(target)).relative_to(os.path.realpath(self._output))
        if path.is_dir():
            raise IsADirectoryError(f"'{name}' is a folder")
        data = text.encode()
        if len(data) > limits.FILE_BYTES:
            raise ValueError(
                f"the text for '{name}' is larger than the limit of {limits.FILE_BYTES >> 20} MiB"
            )
        if not path.is_file():
            for folder in [folder for folder in reversed(path.parents) if not folder.exists()]:
                atomic.make_folder(str(folder))
            atomic.replace(str(path), data, 0o755 if data.startswith(b"#!") else 0o644)
        elif path.read_bytes() != data:
            atomic.replace(str(path), data, path.stat().st_mode & 0o777)
        self._written.add(path)
