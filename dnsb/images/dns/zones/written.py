"""A zone file as the user saved it, with the files that it includes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from dnsb.core.inputs import Inputs
from dnsb.core.problems import Pos, Source

# By a pattern, since the file may be too broken to parse.
_INCLUDE = re.compile(rb'(?im)^(?P<head>\$INCLUDE[ \t]+)(?P<quote>"?)(?P<name>(?<=")[^"\n]+|[^\s";]+)')


class WrittenFile(NamedTuple):
    path: Path
    data: bytes
    # By the name in each $INCLUDE line, the file that it stands for. One that is not found is absent.
    includes: Mapping[str, Path]

    def including(self, place: Callable[[str, Path], str]) -> bytes:
        """Its bytes, in which `place` gives each included file another name."""

        def renamed(line: re.Match[bytes]) -> bytes:
            name = os.fsdecode(line["name"])
            name = place(name, self.includes[name]) if name in self.includes else name
            return line["head"] + line["quote"] + os.fsencode(name)

        return _INCLUDE.sub(renamed, self.data) if self.includes else self.data


def find_included(name: str, at: Pos, inputs: Inputs) -> Path | None:
    """A real server's paths start at its working folder, or are its own, as is /etc/bind/hosts.inc."""
    folders = at.source.path.parents[1:4] if at.source.path and not name.startswith("/") else ()
    places = (name, *(str(folder / name) for folder in folders), name.rpartition("/")[2] or name)
    return next(filter(None, (inputs.find(place, at) for place in places)), None)


def gather(path: Path, at: object, inputs: Inputs) -> list[WrittenFile]:
    """The file at `path` comes first."""
    files: dict[Path, WrittenFile] = {}
    waiting = [path]
    while waiting:
        if (path := waiting.pop(0)) in files:
            continue
        data, beside = inputs.code_file(path, at).data, Pos(Source("", "", path), 1)
        names = (os.fsdecode(line["name"]) for line in _INCLUDE.finditer(data))
        found = {name: find_included(name, beside, inputs) for name in names}
        includes = {name: file for name, file in found.items() if file and inputs.kind(file) == "file"}
        files[path] = WrittenFile(path, data, includes)
        waiting += includes.values()
    return list(files.values())
