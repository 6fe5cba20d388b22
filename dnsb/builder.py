"""Builds a lab, or finds that it need not. A skipped build does not even import the pipeline."""

from __future__ import annotations

import gc
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from glob import escape, glob
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core import plugins
from dnsb.core.inputs import Inputs
from dnsb.core.model import ONLY_VARIANT
from dnsb.core.options import Options
from dnsb.core.paths import absolute
from dnsb.core.problems import Problem
from dnsb.output import secrets, skip
from dnsb.output.plan import Plan, make_plan
from dnsb.output.project import MANIFEST, Manifest

if TYPE_CHECKING:
    from dnsb.pipeline.results import Compiled


class BuildResult(NamedTuple):
    project: Path
    name: str
    services: list[str]
    plan: Plan
    warnings: list[Problem]
    inputs: Inputs
    # None if the build was skipped.
    compiled: Compiled | None


def outputs(path: Path, options: Options) -> Iterator[tuple[Path, Manifest]]:
    """The chosen variant's outputs, the newest first: a renamed lab has several. The lab file is not read."""
    for project, manifest in every_output(path, options):
        name = manifest.variant or ONLY_VARIANT
        if fnmatchcase(name, options.variant) if options.variant else manifest.is_first_variant:
            yield project, manifest


def every_output(path: Path, options: Options) -> Iterator[tuple[Path, Manifest]]:
    if options.output:
        folders = [absolute(options.output)]
    else:
        manifests = glob(f"{escape(str(options.root(path)))}/output/*/{MANIFEST}")
        folders = [Path(file).parents[1] for file in sorted(manifests, key=os.path.getmtime, reverse=True)]
    for project in folders:
        manifest = Manifest.load(project)
        if manifest.lab == os.path.relpath(absolute(path), project):
            yield project, manifest


def _skipped(path: Path, options: Options) -> BuildResult | None:
    """The result of a build that need not run, since nothing that it depends on has changed."""
    # A trusted script may read anything, unseen.
    if options.force or options.trust_scripts or not (last := next(outputs(path, options), None)):
        return None
    project, manifest = last
    plugins.look_again()
    inputs = Inputs(options.root(path))
    now = time.time() if options.now is None else options.now
    if not skip.is_fresh(manifest, project, skip.settings_of(path, project, options), inputs, now):
        return None
    secrets.recall(project)
    if options.inputs:
        options.inputs.seen.update(inputs.seen)
    warnings = [*skip.stored_warnings(manifest), *plugins.load_warnings()]
    return BuildResult(project, manifest.name, list(manifest.marks), Plan(), warnings, inputs, None)


def build_lab(path: Path, options: Options | None = None) -> BuildResult:
    options = options or Options()
    path = absolute(path)
    if skipped := _skipped(path, options):
        return skipped
    with collector_paused():
        from dnsb import pipeline

        return _built(*pipeline.build(path, options))


@contextmanager
def collector_paused() -> Iterator[None]:
    """A build makes many objects and few cycles. Collecting would take a third of a large one's time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            # This counts all new objects as old. Otherwise the collector would go through them at once.
            gc.freeze()
            gc.unfreeze()
            gc.enable()


def variants(path: Path, options: Options) -> list[str]:
    """The names of the variants that the options choose, which are all by default. Most labs have none."""
    if not options.variant and (skipped := _skipped(absolute(path), options)):
        return Manifest.load(skipped.project).variants
    from dnsb import pipeline

    return pipeline.variants(path, options)


def plan_lab(path: Path, options: Options) -> BuildResult:
    """What `build_lab` would do. Writes nothing, and makes no keys."""
    if skipped := _skipped(absolute(path), options):
        return skipped
    from dnsb import pipeline

    compiled = pipeline.compile_lab(path, options)
    secrets.recall(compiled.project)
    return _built(compiled, make_plan(compiled.output, compiled.project, Manifest.load(compiled.project)))


def _built(compiled: Compiled, plan: Plan) -> BuildResult:
    lab, inputs = compiled.lab, compiled.resolved.job.inputs
    return BuildResult(
        compiled.project, lab.name, list(lab.services), plan, compiled.warnings, inputs, compiled
    )
