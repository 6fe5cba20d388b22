"""Stage 4: the entries of `images:` become image objects."""

from __future__ import annotations

from dnsb.core.doc import Map
from dnsb.pipeline.catalog import Images
from dnsb.pipeline.job import Job
from dnsb.pipeline.keys_check import sound
from dnsb.pipeline.lab_schema import LAB_KEYS
from dnsb.pipeline.results import Draft
from dnsb.pipeline.variables import Filler


def define(job: Job, doc: Map, earlier: Draft | None = None) -> Draft:
    """`earlier` is the first pass's result, where scripts have modified the lab since."""
    filler = Filler(job, doc, earlier)
    for section in ("images", "mirror"):
        if section in doc:
            doc = doc.put(section, filler.value(doc[section]))
    doc = sound(doc, {"mirror": LAB_KEYS["mirror"]}, job.problems)
    images = Images(job, doc)
    return earlier._replace(doc=doc, images=images) if earlier else Draft(doc, images)
