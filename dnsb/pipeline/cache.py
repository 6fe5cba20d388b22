"""Stage 12: writes what differs, runs the `post` scripts, and notes what the build depended on."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from dnsb.core.inputs import display
from dnsb.core.paths import absolute
from dnsb.core.problems import LabError, Problem, error
from dnsb.output import blueprint_cache, repair, secrets, skip
from dnsb.output.atomic import locked
from dnsb.output.plan import Plan, make_plan, prints_of
from dnsb.output.project import KEPT, MANIFEST, MARKER, Manifest, on_disk
from dnsb.output.write import apply
from dnsb.pipeline.results import Compiled
from dnsb.pipeline.scripts import post


def store(compile_: Callable[[], Compiled]) -> tuple[Compiled, Plan]:
    """`compile_` runs the other stages. It is called again if another build was quicker."""
    # The lock comes after the stages, because a lab that fails must leave no folder behind.
    compiled = compile_()
    job, project = compiled.resolved.job, compiled.project
    if job.path.is_relative_to(project):
        hint = "give -o a folder of its own"
        raise error(f"the output folder '{display(project)}' would hold the lab file itself", hint=hint)
    try:
        secrets.close(project)
        (project / KEPT).mkdir(mode=0o700, exist_ok=True)
        with locked(
            project / KEPT, lambda: job.options.say(f"waiting for another build of '{display(project)}'")
        ):
            if not compiled.resolved.output_dir.state.is_current(project):
                compiled = compile_()
            return compiled, _write(compiled)
    except OSError as failure:
        hint = "no key or address is lost; fix this and build again"
        message = f"cannot write '{display(Path(failure.filename2 or failure.filename or project))}'"
        raise LabError(
            [*compiled.warnings, Problem("error", f"{message}: {failure.strerror}", None, hint)]
        ) from None


def _write(compiled: Compiled) -> Plan:
    resolved, output, project = compiled.resolved, compiled.output, compiled.project
    job = resolved.job
    before = Manifest.load(project)
    lab = os.path.relpath(job.options.stands_for or job.path, project)
    if before.lab not in ("", lab) and (project / before.lab).exists() and not job.options.force:
        other = display(absolute(project / before.lab))
        message = (
            f"'{display(project)}' belongs to '{other}', whose files and containers this lab would replace"
        )
        raise error(message, compiled.lab.doc["name"], "give this lab another 'name', or pass --force")
    if (project / MARKER).exists():
        repair.open_folders(project, before.files or prints_of(output), output)
    plan = make_plan(output, project, before)
    if plan.unknown and resolved.output_dir.state.is_new:
        # Containers that are older than this hold keys and serials that no longer count.
        (project / MARKER).touch()
    stored = apply(
        plan, output.files, resolved.output_dir.state, project, before._replace(lab=lab), job.problems
    )
    # A run may yet show what the last build put on a node.
    secrets.recall(project)
    stored |= secrets.save(compiled.secrets, project)
    name = compiled.lab.name
    written_name, variant = job.history["include"].get("name"), job.variant
    fixed = name in (written_name, f"{written_name}{variant.suffix}")
    earlier = sorted({*before.earlier, before.name} - {"", name}) if before.lab == lab else []
    manifest = Manifest(lab, name, plan.prints, marks=output.marks, fixed_name=fixed, earlier=earlier)
    manifest = manifest._replace(variant=variant.name, variants=list(variant.names))
    written: set[Path] = set()
    try:
        with job.problems.collect():
            post(job, compiled.lab.doc, project, written)
        if not job.problems.errors and not job.options.trust_scripts:
            stored |= blueprint_cache.save(compiled.blueprint, project)
            settings = skip.settings_of(job.path, project, job.options)
            stamp = skip.make_stamp(settings, job.inputs, stored, resolved.context.due, job.problems)
            manifest = manifest._replace(stamp=stamp)
    finally:
        real = os.path.realpath(project)
        prints = {
            os.path.relpath(os.path.realpath(file), real): on_disk(str(file)) for file in sorted(written)
        }
        manifest = manifest._replace(post={path: print_ for path, print_ in prints.items() if print_})
        if manifest != before:
            manifest.save(project)
        elif (
            not job.options.output
            and max(project.parent.glob(f"*/{MANIFEST}"), key=os.path.getmtime) != project / MANIFEST
        ):
            # Of a lab's outputs, the one that was built last counts.
            (project / MANIFEST).touch()
    job.problems.check()
    return plan
