"""Which checkout an output folder is. What it makes on an engine is labelled with the place that it had then.

A folder that is moved keeps its earlier places. A copy has none of them, and nothing of the original's run.
"""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dnsb.output import atomic
from dnsb.output.project import KEPT, MANIFEST, Manifest


class Place(NamedTuple):
    owner: str
    folder: str


def owner() -> str:
    """The user and the computer. Two CI jobs on one engine may differ in nothing else."""
    return f"{os.getuid()}@{os.uname().nodename}"


def place_of(project: Path) -> Place:
    return Place(owner(), os.path.realpath(project))


def places_of(project: Path, *, runs: bool = True) -> list[Place]:
    """Its earlier places, and last its present one, which is noted if it is new.

    Until the lab `runs` or moves, the manifest tells all.
    """
    here, record = place_of(project), project / KEPT / "places.json"

    def has_another(place: Place) -> bool:
        is_elsewhere = place.owner == here.owner and place.folder != here.folder
        return is_elsewhere and os.path.exists(Path(place.folder, MANIFEST))

    try:
        noted = known = [Place(*place) for place in json.loads(record.read_bytes())]
    except (OSError, ValueError, TypeError, RecursionError):
        # The last build knows where it wrote to.
        settings = Manifest.load(project).stamp.get("settings")
        noted, known = [], [place_of(Path(settings[1]))] if settings else []
    if known and has_another(known[-1]):
        known = []
        shutil.rmtree(project / KEPT / "running", ignore_errors=True)
    places = [*(place for place in known if place != here and not has_another(place)), here]
    if places != noted and (runs or noted or len(places) > 1):
        # Without an output, or the right to write it, there is nothing to remember.
        with suppress(OSError):
            scratch = record.with_name(f"places.{os.getpid()}")
            atomic.write_new(str(scratch), json.dumps(places).encode(), 0o600)
            scratch.replace(record)
    return places
