"""Keeps the output's secrets from other users, and notes them for the commands that follow a build."""

from __future__ import annotations

import json
import os
import stat
from contextlib import suppress
from pathlib import Path

from dnsb.core.inputs import display
from dnsb.core.problems import error
from dnsb.core.secrets import SECRETS, LabSecrets
from dnsb.output import atomic
from dnsb.output.project import KEPT, MARKER, MARKER_TEXT
from dnsb.output.state import keep

_OF_BUILD = f"{KEPT}/secrets.json"
_OF_RUNS = f"{KEPT}/running/secrets/runs.json"
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def is_closed(project: Path) -> bool:
    return not project.stat().st_mode & _OTHERS


def close(project: Path) -> None:
    """Makes the folder, for its owner alone. What is in it stays open, since containers run as any user."""
    if not project.exists():
        project.mkdir(mode=0o700, parents=True, exist_ok=True)
    mode = stat.S_IMODE(project.stat().st_mode)
    if not mode & _OTHERS:
        return
    names = os.listdir(project)
    is_output = KEPT in names or (MARKER in names and (project / MARKER).read_bytes() == MARKER_TEXT)
    if mode & stat.S_ISVTX or (names and not is_output):
        message = f"'{display(project)}' holds other files, and other users could read the lab's keys there"
        raise error(message, hint="give -o a folder of its own, or close this one with 'chmod go-rwx'")
    project.chmod(mode & ~_OTHERS)


def save(secrets: LabSecrets, project: Path) -> dict[str, str]:
    """Returns the file's fingerprint, by its path within the project."""
    return keep(project, _OF_BUILD, json.dumps(secrets._asdict()).encode())


def recall(project: Path) -> None:
    """Hides what the last build knew, and the runs since the lab came up. A build writes its file again."""
    for name in (_OF_BUILD, _OF_RUNS):
        with suppress(OSError, ValueError, TypeError, RecursionError):
            SECRETS.update(LabSecrets(**json.loads((project / name).read_bytes())))


def remember(project: Path) -> None:
    """After a run: a node keeps what it was given, also once the code holds that no more."""
    values = [value for value in SECRETS.values() if "PRIVATE KEY" not in value]
    if values and (project / KEPT).is_dir():
        # A folder of its own, which can be locked: several commands may converge at once.
        folder = (project / _OF_RUNS).parent
        folder.mkdir(parents=True, exist_ok=True)
        with atomic.locked(folder, lambda: None):
            keep(project, _OF_RUNS, json.dumps({"values": values}).encode())


def forget(project: Path) -> None:
    """For when the nodes are gone."""
    atomic.discard(str(project / _OF_RUNS))
