"""Stage 2: included files are merged under the file that names them."""

from __future__ import annotations

import os
import re
from pathlib import Path

from dnsb import limits
from dnsb.doc import Map, Text, listed
from dnsb.inputs import display
from dnsb.pipeline.lab_schema import LAB_KEYS
from dnsb.pipeline.load import read_lab_file
from dnsb.pipeline.merge import merge
from dnsb.pipeline.run import Compiled
from dnsb.pipeline.variables import Filler
from dnsb.problems import error
from dnsb.schema import conform


def include(run: Compiled) -> None:
    run.doc = _Includer(run).expand(run.doc, [run.path])


class _Includer:
    def __init__(self, run: Compiled) -> None:
        self._run = run
        self._done: dict[str, Map] = {}

    def expand(self, doc: Map, chain: list[Path]) -> Map:
        run = self._run
        own = doc.copy()
        names = own.pop("include", None)
        if names is not None and not conform(names, LAB_KEYS["include"], "include", run.problems, doc):
            run.problems.check()
        # The weakest comes first, as `explain` lists them.
        parts = [self._included(name, doc, chain) for name in reversed(listed(names))]
        run.files.append(own)
        if not parts:
            return own
        result = Map()
        for part in (*parts, own):
            result = merge(result, part)
        return _in_written_order(result, [*reversed(parts), own])

    def _included(self, written: Text, doc: Map, chain: list[Path]) -> Map:
        run = self._run
        name = Filler(run, doc).text(written)
        if re.match(r"[a-z+]+://", name):
            hint = "fetch the file, and include it by its path"
            raise error("including from a URL or a git repository is not supported", name, hint)
        path = run.inputs.locate(name)
        real = os.path.realpath(path)
        if real in map(os.path.realpath, chain):
            raise error(f"include cycle: {' -> '.join(display(step) for step in (*chain, path))}", name)
        if len(chain) > limits.INCLUDE_DEPTH:
            raise error(f"includes are nested deeper than the limit of {limits.INCLUDE_DEPTH}", name)
        if real not in self._done:
            self._done[real] = self.expand(read_lab_file(path, run, name), [*chain, path])
        return self._done[real]


def _in_written_order(doc: Map, parts: list[Map]) -> Map:
    """Services get addresses in the order in which a reader meets them, whichever file wins."""
    builds = doc.get("builds")
    if isinstance(builds, Map):
        keys = {key: key for key in builds}
        order = (name for part in parts if isinstance(part.get("builds"), Map) for name in part["builds"])
        doc["builds"] = Map(((keys[name], builds[name]) for name in order if name in keys), builds.pos)
    return doc
