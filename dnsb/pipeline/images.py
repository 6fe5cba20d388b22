"""Stage 4: the entries of `images:` become image objects, and the package cache joins the services."""

from __future__ import annotations

from dnsb.core.doc import Map, from_plain
from dnsb.core.merge import merge
from dnsb.core.model import PACKAGE_CACHE, cache_mode
from dnsb.core.problems import position
from dnsb.pipeline.catalog import Images
from dnsb.pipeline.job import Job
from dnsb.pipeline.keys_check import sound
from dnsb.pipeline.lab_schema import LAB_KEYS
from dnsb.pipeline.results import Draft, builds_of
from dnsb.pipeline.variables import Filler


def define(job: Job, doc: Map, earlier: Draft | None = None) -> Draft:
    """`earlier` is the first pass's result, where scripts have modified the lab since."""
    filler = Filler(job, doc, earlier)
    for section in ("images", "mirror", "package_cache", "package_sources"):
        if section in doc:
            doc = doc.put(section, filler.value(doc[section]))
    doc = sound(
        doc, {key: LAB_KEYS[key] for key in ("mirror", "package_cache", "package_sources")}, job.problems
    )
    doc = _with_cache(job, doc)
    images = Images(job, doc)
    return earlier._replace(doc=doc, images=images) if earlier else Draft(doc, images)


def _with_cache(job: Job, doc: Map) -> Map:
    builds = builds_of(doc)
    if not cache_mode(doc.get("package_cache")):
        if doc.get("package_sources") and "package_cache" not in doc and not job.problems.errors:
            hint = "add 'package_cache: true'"
            job.problems.error("'package_sources' needs a package cache", doc.key("package_sources"), hint)
        return doc
    if not builds:
        return doc
    ours = {PACKAGE_CACHE: {"image": "package_cache", "cap_add": []}}
    added = from_plain(ours, position(doc.key("package_cache")))
    own = builds.get(PACKAGE_CACHE) or Map()
    if own.get("image", "package_cache") != "package_cache" or "ref" in own or "count" in own:
        message = f"'{PACKAGE_CACHE}' is the name of the service that 'package_cache' adds"
        job.problems.error(message, builds.key(PACKAGE_CACHE), "give yours another name")
        job.problems.check()
    # Last, so that the other services get the addresses that they would have without it.
    return doc.put("builds", builds.put(added.key(PACKAGE_CACHE), merge(added[PACKAGE_CACHE], own)))
