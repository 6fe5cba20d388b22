"""Stage 2: included files are merged under the file that names them."""

from __future__ import annotations

import os
from pathlib import Path

from dnsb.core import limits
from dnsb.core.inputs import display
from dnsb.core.merge import merge
from dnsb.core.paths import RESOURCES
from dnsb.core.problems import error
from dnsb.core.schema import anything, conform, list_of
from dnsb.core.values import Map, Text, listed
from dnsb.pipeline.job import Job
from dnsb.pipeline.lab_schema import LAB_KEYS
from dnsb.pipeline.load import read_lab_file
from dnsb.pipeline.variables import Filler

_SHIPPED = RESOURCES / "includes"
_CHECKS = list_of(anything())


def include(job: Job, doc: Map) -> tuple[Map, list[Map]]:
    """The merged lab, and each file that went into it, the weakest first."""
    includer = _Includer(job, like_dnsb=doc.get("compat") is not None)
    merged = includer.expand(doc, [job.path])
    if doc.get("compat") is None and merged.get("compat") is not None:
        includer = _Includer(job, like_dnsb=True)
        merged = includer.expand(doc, [job.path])
    return merged, includer.files


class _Includer:
    def __init__(self, job: Job, *, like_dnsb: bool) -> None:
        self._job = job
        self._like_dnsb = like_dnsb
        self._done: dict[str, Map] = {}
        self.files: list[Map] = []

    def expand(self, doc: Map, chain: list[Path]) -> Map:
        job = self._job
        without_includes = doc.copy()
        names = without_includes.pop("include", None)
        if names is not None and not conform(names, LAB_KEYS["include"], "include", job.problems, doc):
            job.problems.check()
        # A merge would replace what is no list, and its checks would be lost.
        if without_includes.get("checks") is not None and not conform(
            without_includes["checks"], _CHECKS, "checks", job.problems, without_includes.key("checks")
        ):
            job.problems.check()
        # The weakest comes first, as `explain` lists them.
        parts = [self._included(name, doc, chain) for name in reversed(listed(names))]
        self.files.append(without_includes)
        if not parts:
            return without_includes
        result = Map()
        for part in (*parts, without_includes):
            result = merge(result, part)
        return result if self._like_dnsb else _in_written_order(result, [*reversed(parts), without_includes])

    def _included(self, written: Text, doc: Map, chain: list[Path]) -> Map:
        job = self._job
        name = Filler(job, doc).text(written)
        path = job.inputs.locate(name)
        if self._like_dnsb and path.parent == _SHIPPED and (_SHIPPED / "compat" / path.name).exists():
            path = _SHIPPED / "compat" / path.name
        real = os.path.realpath(path)
        if real in map(os.path.realpath, chain):
            raise error(f"include cycle: {' -> '.join(display(step) for step in (*chain, path))}", name)
        if len(chain) > limits.INCLUDE_DEPTH:
            raise error(f"includes are nested deeper than the limit of {limits.INCLUDE_DEPTH}", name)
        if real not in self._done:
            self._done[real] = self.expand(read_lab_file(path, job, name), [*chain, path])
        return self._done[real]


def _in_written_order(doc: Map, parts: list[Map]) -> Map:
    """Services get addresses in the order in which a reader meets them, whichever file wins."""
    builds = doc.get("builds")
    if isinstance(builds, Map):
        keys = {key: key for key in builds}
        order = (name for part in parts if isinstance(part.get("builds"), Map) for name in part["builds"])
        doc["builds"] = Map(((keys[name], builds[name]) for name in order if name in keys), builds.pos)
    return doc
