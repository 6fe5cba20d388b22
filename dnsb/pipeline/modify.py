"""Stage 9: scripts edit the resolved lab, which is then planned and checked again."""

from __future__ import annotations

from dnsb.doc import Map
from dnsb.pipeline import addresses, images, refs, scripts, topology, variables
from dnsb.pipeline.run import Compiled


def modify(run: Compiled) -> None:
    if not any(scripts.each_script(run, "modify")):
        return
    before, name = run.builds, run.doc["name"]
    scripts.edit(run, "modify", ("include", "ref", "mixins"))
    if run.doc.get("name") != name:
        hint = "set it in a setup script"
        run.problems.error("a modify script cannot change 'name'", run.doc.get("name") or run.doc, hint)
        run.problems.check()
    _drop_copied_addresses(run, before)
    images.define(run)
    refs.resolve(run)
    addresses.assign(run)
    variables.fill(run)
    topology.survey(run)


def _drop_copied_addresses(run: Compiled, before: Map) -> None:
    """A script that copies a service copies its address too; the copy needs one of its own."""
    builds = run.builds.copy()
    held = {str(builds[name].get("address")) for name in before if builds.get(name)}
    for name, config in builds.items():
        if name not in before and config and config.get("address") and str(config["address"]) in held:
            builds[name] = config.copy()
            del builds[name]["address"]
    run.put("builds", builds)
