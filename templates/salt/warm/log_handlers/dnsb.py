"""A log handler for a master. It keeps its notes by minion, and the publisher hands them to dnsb."""

# Salt's loader provides __opts__.
# ruff: noqa: F821

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

notes, decrypted = (
    SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "dnsb_call" / name)))
    for name in ("notes.py", "decrypted.py")
)
_MOST_BYTES = 1 << 22


def setup_handlers():
    decrypted.follow_gpg(lambda text: _keep({"level": "secret", "message": text}))
    return notes.Handler(__opts__["extension_modules"], _keep)


def _keep(note):
    if minion := _minion():
        path = Path(f"/dev/shm/.dnsb-notes-{minion}")
        # The publisher empties the file before each job, but there may be none for a long time.
        with path.open("w" if path.exists() and path.stat().st_size > _MOST_BYTES else "a") as file:
            file.write(json.dumps(note) + "\n")


def _minion():
    """The one whose pillar or external top data the master is making."""
    frames = [frame for frame, _ in reversed(notes.current_stack())]
    minion = None
    if pillar := notes.find_frame(frames, "compile_pillar"):
        minion = pillar.f_locals["self"].minion_id
    elif tops := notes.find_frame(frames, "_master_tops"):
        minion = tops.f_locals.get("load", {}).get("id")
    return minion if isinstance(minion, str) and "/" not in minion else None
