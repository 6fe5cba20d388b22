"""Stage 12: writes what differs, or finds that nothing can."""

from __future__ import annotations

import gc
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.inputs import Inputs, display
from dnsb.output import skip
from dnsb.output.plan import Plan, make_plan
from dnsb.output.project import Manifest, on_disk
from dnsb.pipeline import compile_lab
from dnsb.pipeline.options import Options, absolute
from dnsb.problems import LabError, Problem, error

if TYPE_CHECKING:
    from dnsb.pipeline.run import Compiled


class Built(NamedTuple):
    project: Path
    name: str
    services: list[str]
    plan: Plan
    warnings: list[Problem]
    inputs: Inputs
    # None if the build was skipped.
    compiled: Compiled | None


def find_project(path: Path, options: Options) -> Path | None:
    """The folder of this lab file's last output. The lab is not read, so it may be broken."""
    found = _last_output(absolute(path), options)
    return found[0] if found else None


def _last_output(path: Path, options: Options) -> tuple[Path, Manifest] | None:
    if options.output:
        folders = [absolute(options.output)]
    else:
        # Renaming a lab leaves its earlier output behind, so the newest counts.
        manifests = options.root(path).glob("output/*/.dnsb/manifest.json")
        folders = [file.parents[1] for file in sorted(manifests, key=os.path.getmtime, reverse=True)]
    for project in folders:
        manifest = Manifest.load(project)
        if manifest.lab == os.path.relpath(path, project):
            return project, manifest
    return None


def _settings(path: Path, project: Path, options: Options) -> list[Any]:
    return [
        str(path),
        str(project),
        str(options.root(path)),
        options.output is None,
        options.script_seconds,
        options.script_mib,
    ]


def _skipped(path: Path, options: Options) -> Built | None:
    """The result of a build that need not run, since nothing that it depends on has changed."""
    # A trusted script may read anything, unseen.
    if options.force or options.trust_scripts or not (last := _last_output(path, options)):
        return None
    project, manifest = last
    inputs = Inputs(options.root(path))
    now = time.time() if options.now is None else options.now
    if not skip.is_fresh(manifest, project, _settings(path, project, options), inputs, now):
        return None
    if options.inputs:
        options.inputs.seen.update(inputs.seen)
    warnings = skip.stored_warnings(manifest)
    return Built(project, manifest.name, list(manifest.marks), Plan(), warnings, inputs, None)


def build_lab(path: Path, options: Options | None = None) -> Built:
    options = options or Options()
    path = absolute(path)
    if skipped := _skipped(path, options):
        return skipped
    # A build makes many objects and next to no cycles; collecting would take a third of a large one's time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _build(path, options)
    finally:
        if collecting:
            gc.enable()


def plan_lab(path: Path, options: Options) -> Built:
    """What `build_lab` would do. Writes nothing."""
    if skipped := _skipped(absolute(path), options):
        return skipped
    run = compile_lab(path, options)
    return _built(run, make_plan(run.output, run.project, Manifest.load(run.project)))


def _built(run: Compiled, plan: Plan) -> Built:
    return Built(run.project, run.lab.name, list(run.lab.services), plan, list(run.problems), run.inputs, run)


def _build(path: Path, options: Options) -> Built:
    from dnsb.output.write import locked

    # The lock comes after the stages, because a lab that fails must leave no folder behind.
    run = compile_lab(path, options)
    if path.is_relative_to(run.project):
        hint = "give -o a folder of its own"
        raise error(f"the output folder '{display(run.project)}' would hold the lab file itself", hint=hint)
    try:
        with locked(run.project, options.say):
            if not run.state.is_current(run.project):
                run = compile_lab(path, options)
            return _built(run, _write(run))
    except OSError as failure:
        hint = "no key or address is lost; mend this and build again"
        message = f"cannot write '{display(Path(failure.filename2 or failure.filename or run.project))}'"
        raise LabError(
            [*run.problems, Problem("error", f"{message}: {failure.strerror}", None, hint)]
        ) from None


def _write(run: Compiled) -> Plan:
    from dnsb.output.write import apply
    from dnsb.pipeline.scripts import post

    project = run.project
    before = Manifest.load(project)
    lab = os.path.relpath(run.path, project)
    if before.lab not in ("", lab) and (project / before.lab).exists():
        other = display(absolute(project / before.lab))
        run.problems.warn(
            f"'{display(project)}' was built from '{other}', a lab of the same name; this one replaces it"
        )
    plan = make_plan(run.output, project, before)
    stored = apply(plan, run.output.files, run.state, project, before._replace(lab=lab), run.problems)
    manifest = Manifest(lab, run.lab.name, plan.prints, marks=run.output.marks)
    written: set[Path] = set()
    try:
        with run.problems.collect():
            post(run, written)
        if not run.problems.errors and not run.options.trust_scripts:
            settings = _settings(run.path, project, run.options)
            manifest = manifest._replace(
                stamp=skip.make_stamp(settings, run.inputs, stored, run.context.due, run.problems)
            )
    finally:
        real = os.path.realpath(project)
        prints = {
            os.path.relpath(os.path.realpath(file), real): on_disk(str(file)) for file in sorted(written)
        }
        manifest = manifest._replace(post={name: print_ for name, print_ in prints.items() if print_})
        if manifest != before:
            manifest.save(project)
    run.problems.check()
    return plan
