"""Stage 4: the entries of `images:` become image objects, and the package cache joins the services."""

from __future__ import annotations

from dnsb.core.inputs import is_shipped
from dnsb.core.merge import merge
from dnsb.core.model import PACKAGE_CACHE, cache_mode
from dnsb.core.problems import position
from dnsb.core.values import Map, from_plain
from dnsb.pipeline.check_keys import valid_keys
from dnsb.pipeline.image_catalog import ImageCatalog
from dnsb.pipeline.job import Job
from dnsb.pipeline.lab_schema import LAB_KEYS
from dnsb.pipeline.results import UnresolvedLab, builds_of
from dnsb.pipeline.variables import Filler


def define(job: Job, doc: Map, earlier: UnresolvedLab | None = None) -> UnresolvedLab:
    """`earlier` is the first pass's result, where scripts have modified the lab since."""
    filler = Filler(job, doc, earlier)
    for section in ("images", "mirror", "package_cache", "package_sources"):
        if section in doc:
            doc = doc.put(section, filler.value(doc[section]))
    doc = valid_keys(
        doc, {key: LAB_KEYS[key] for key in ("mirror", "package_cache", "package_sources")}, job.problems
    )
    doc = _with_cache(job, doc if "compat" in doc else _without_unused_names(job, doc))
    images = ImageCatalog(job, doc)
    return earlier._replace(doc=doc, images=images) if earlier else UnresolvedLab(doc, images)


def _without_unused_names(job: Job, doc: Map) -> Map:
    """A shipped entry such as `recursor: {ref: bind}` is there to be overridden.

    Until it is, shipped services have `image: bind`, and the user's folder of that name is still an image.
    """
    entries, builds = doc.get("images") or Map(), builds_of(doc).copy()
    unused = {
        name: entry["ref"]
        for name, entry in entries.items()
        if entry and list(entry) == ["ref"] and is_shipped(entry["ref"]) and entry["ref"] != name
    }
    if not unused:
        return doc
    entries = entries.copy()
    for service, config in builds.items():
        name = config and config.get("image")
        if isinstance(name, str) and name in unused:
            if is_shipped(name):
                builds[service] = config.put("image", unused[name])
            elif job.inputs.find(f"{name}/Dockerfile", name):
                entries.pop(name, None)
    return doc.put("images", entries).put("builds", builds)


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
    cache_service = builds.get(PACKAGE_CACHE) or Map()
    if (
        cache_service.get("image", "package_cache") != "package_cache"
        or "ref" in cache_service
        or "count" in cache_service
    ):
        message = f"'{PACKAGE_CACHE}' is the name of the service that 'package_cache' adds"
        job.problems.error(message, builds.key(PACKAGE_CACHE), "give yours another name")
        job.problems.check()
    # Last, so that the other services get the addresses that they would have without it.
    return doc.put("builds", builds.put(added.key(PACKAGE_CACHE), merge(added[PACKAGE_CACHE], cache_service)))
