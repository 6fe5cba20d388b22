"""The output in memory, and the record of the last one that was written."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.files import LINK_MODE
from dnsb.core.inputs import digest
from dnsb.output import atomic

if TYPE_CHECKING:
    from dnsb.core.blueprint import ProjectSpec
    from dnsb.core.files import Tree

KEPT = ".dnsb"
MANIFEST = f"{KEPT}/manifest.json"
# The lab in which an upgrade is tested: its output, and the end of its name.
UPGRADE, UPGRADE_SUFFIX = f"{KEPT}/upgrade", "-upgrade"
# A first build writes it, and so does one that finds the kept state gone.
MARKER, MARKER_TEXT = ".gitignore", b"*\n"
FOLDER_PRINT = "folder"
_FORMAT = 1


class Output(NamedTuple):
    files: Tree
    wanted: ProjectSpec
    # For each service, a hash of all that the target wrote for it.
    marks: dict[str, str]
    # The folders beside the services' own that hold nothing but what is generated.
    folders: tuple[str, ...] = ()


class Manifest(NamedTuple):
    """What dnsb wrote. It is only a cache: without it, files that differ are backed up and written again."""

    # The lab file, relative to the project.
    lab: str = ""
    name: str = ""
    # Fingerprints by path: of generated files, of those that post scripts wrote, and of those that an
    # unfinished build was about to write.
    files: dict[str, str] = {}
    post: dict[str, str] = {}
    pending: dict[str, str] = {}
    marks: dict[str, str] = {}
    # All that the build depended on, if the next may be skipped; see `skip`.
    stamp: dict[str, Any] = {}
    # Whether the lab file spells its name out, and so is one lab whatever it is named. And the other names
    # that were built into this folder.
    fixed_name: bool = False
    earlier: list[str] = []
    # The variant of the lab's matrix that this is, and the names of all.
    variant: str = ""
    variants: list[str] = []

    @property
    def is_first_variant(self) -> bool:
        return self.variants[:1] in ([], [self.variant])

    @classmethod
    def load(cls, project: Path) -> Manifest:
        try:
            data = (project / MANIFEST).read_bytes()
            stored, body = json.loads(data), data.partition(b'"body": ')[2].removesuffix(b"}\n")
            if stored["format"] == _FORMAT and stored["checksum"] == digest(body):
                manifest = cls(**stored["body"])
                if all(map(_stays_inside, (*manifest.files, *manifest.post, *manifest.pending))):
                    return manifest
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            pass
        return cls()

    def save(self, project: Path) -> None:
        body = json.dumps(self._asdict())
        text = f'{{"format": {_FORMAT}, "checksum": "{digest(body.encode())}", "body": {body}}}\n'
        atomic.replace(str(project / MANIFEST), text.encode(), 0o600)


def _stays_inside(path: str) -> bool:
    return not path.startswith("/") and "/../" not in f"/{path}/"


def behind_no_link(project: Path, path: str) -> bool:
    """The code's links may lead anywhere, so nothing is changed through one."""
    return not any(os.path.islink(project / folder) for folder in Path(path).parents[:-1])


def fingerprint(data: bytes, mode: int) -> str:
    return f"{mode:o}:{digest(data)}"


def on_disk(path: str) -> str | None:
    """The fingerprint of what is at `path`; None if nothing is. A link is never followed."""
    try:
        descriptor = os.open(path.rstrip("/"), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        link = path.rstrip("/")
        return fingerprint(os.fsencode(os.readlink(link)), LINK_MODE) if os.path.islink(link) else "foreign"
    try:
        status = os.fstat(descriptor)
        kind = status.st_mode & 0o170000
        if kind != 0o100000:
            return FOLDER_PRINT if kind == 0o040000 else "foreign"
        return fingerprint(os.read(descriptor, status.st_size + 1), status.st_mode & 0o7777)
    finally:
        os.close(descriptor)
