"""Stage 9: scripts edit the resolved lab, which is then planned and checked again."""

from __future__ import annotations

from dnsb.core.values import Map
from dnsb.pipeline import addresses, images, refs, scripts, variables
from dnsb.pipeline.job import Job
from dnsb.pipeline.results import OutputDir, UnresolvedLab, builds_of


def is_due(job: Job, unresolved: UnresolvedLab) -> bool:
    return not job.problems.errors and any(scripts.each_script(unresolved.doc, "modify"))


def modify(job: Job, before: UnresolvedLab, output_dir: OutputDir) -> UnresolvedLab:
    doc = scripts.edit(job, before.doc, "modify", ("include", "ref", "mixins"))
    if doc.get("name") != before.doc["name"]:
        hint = "set it in a setup script"
        job.problems.error("a modify script cannot change 'name'", doc.get("name") or doc, hint)
        job.problems.check()
    unresolved = images.define(job, _without_copied_addresses(doc, before.builds), before)
    unresolved = refs.resolve(job, unresolved)
    unresolved = addresses.assign(job, unresolved, output_dir.state)
    return variables.fill(job, unresolved)


def _without_copied_addresses(doc: Map, before: Map) -> Map:
    """A script that copies a service copies its address too; the copy needs one of its own."""
    builds = builds_of(doc).copy()
    held = {str(builds[name].get("address")) for name in before if builds.get(name)}
    for name, config in builds.items():
        if name not in before and config and config.get("address") and str(config["address"]) in held:
            builds[name] = config.copy()
            del builds[name]["address"]
    return doc.put("builds", builds)
