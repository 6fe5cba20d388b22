"""A lab's files on a remote machine: a volume, whose folder there its services mount from.

A helper container takes the files in. It also keeps `docker volume prune` from the volume.
"""

from __future__ import annotations

import gzip
import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from tempfile import NamedTemporaryFile
from typing import Any

from docker.errors import APIError, NotFound
from docker.types import Mount

from dnsb.core.files import File, Tree, archive_of
from dnsb.core.inputs import digest
from dnsb.core.problems import error
from dnsb.core.words import quoted
from dnsb.output import atomic
from dnsb.output.places import owner
from dnsb.output.project import fingerprint
from dnsb.runtime.base import Helper
from dnsb.targets.compose.engine.client import Engine, remove_container
from dnsb.targets.compose.engine.execute import execute
from dnsb.targets.compose.engine.helpers import create_helper, start_helper
from dnsb.targets.compose.engine.program import scratch_of

# On the volume, a mark that is new each time it is made. A container that mounts from it has the same.
MARK = "dnsb.files"
_TOP = "/files"
# Prints the index unless it is the expected one. What an interrupted transfer left goes.
_LOOK = f"""cd {_TOP}; rm -rf _incoming; touch _index _stamp
if [ "$(cat _stamp)" = "$0" ]; then echo same; else cat _index; fi"""
# The first index calls each touched file unknown, so a crash halfway is mended. A mounted file is written in
# place, or its container would not see it. Servers reload by a file's time, so that is the machine's own.
_APPLY = f"""set -e; umask 0; cd {_TOP}; in=_incoming; : >_stamp; mv $in/pending _index
xargs -0r rm -rf -- <$in/gone; find $in -type f -exec touch {{}} +
cp -rlP --remove-destination $in/replaced/. .; cp -r --preserve=mode $in/mounted/. .
mv $in/index _index; mv $in/stamp _stamp; rm -rf $in"""


class Store:
    def __init__(self, engine: Engine, lab: str) -> None:
        self._engine = engine
        self._lab = lab
        # No service's name starts with an underscore.
        self._name = f"{lab}-_files"

    def find(self) -> Mapping[str, Any] | None:
        """The volume, if there is one."""
        try:
            volume: Mapping[str, Any] = self._engine.api.inspect_volume(self._name)
        except NotFound:
            return None
        if MARK not in (volume["Labels"] or {}):
            message = f"the Docker volume '{self._name}' exists, and is not this lab's"
            raise error(message, hint="remove that volume, or give this lab another 'name'")
        return volume

    def is_open(self) -> bool:
        with suppress(NotFound):
            return bool(self._engine.api.inspect_container(self._name)["State"]["Running"])
        return False

    def open(self, image: str) -> None:
        """`image` is any that has Debian's basic programs."""
        api = self._engine.api
        if not self.find():
            api.create_volume(self._name, labels={MARK: token_hex(8)})
        self._remove_helper()
        # It stays when it stops, as at the engine's restart, or nothing would hold the volume.
        host = {"mounts": [Mount(_TOP, self._name, no_copy=True)], "auto_remove": False}
        helper = Helper("files", image, ["sleep", "infinity"])
        start_helper(api, self._lab, helper, host=host, name=self._name, user="0")

    def remove(self) -> None:
        if self.find():
            self._remove_helper()
            self._engine.api.remove_volume(self._name)

    def _remove_helper(self) -> None:
        for helper in self._engine.api.containers(
            all=True, filters={"volume": self._name, "name": self._name}
        ):
            remove_container(self._engine.api, helper["Id"])

    def holds(self, place: str) -> bool:
        return execute(self._engine, self._name, ["test", "-e", f"{_TOP}/{place}"], None, None).code == 0

    def sync(self, files: Tree, mounted: Collection[str]) -> list[File]:
        """Makes the store hold just `files`, and returns those that it sent. `mounted` are mounts' paths."""
        wanted = {path: fingerprint(file.data, file.mode) for path, file in files.items()}
        index = json.dumps(wanted, sort_keys=True).encode()
        if (said := self._run(_LOOK, digest(index))) == "same\n":
            return []
        held: dict[str, str] = json.loads(said or "{}")
        changed = [path for path in wanted if held.get(path) != wanted[path]]
        gone = [path for path in held if path not in wanted]
        # A file that is no mount of its own may lie in a folder that is.
        sent = {f"{'mounted' if path in mounted else 'replaced'}/{path}": files[path] for path in changed}
        notes = {
            "pending": json.dumps(held | dict.fromkeys([*changed, *gone], "")).encode(),
            "gone": b"".join(f"./{path}\0".encode(errors="surrogateescape") for path in _tops(gone, wanted)),
            "index": index,
            "stamp": digest(index).encode(),
        }
        folders = dict.fromkeys(("replaced/", "mounted/"), File(b"", 0o755))
        parcel = {**folders, **sent, **{name: File(data) for name, data in notes.items()}}
        archive = archive_of({f"_incoming/{path}": file for path, file in parcel.items()})
        self._engine.api.put_archive(self._name, _TOP, gzip.compress(archive, 1))
        self._run(_APPLY)
        return [files[path] for path in changed if not path.endswith("/")]

    def _run(self, script: str, *arguments: str) -> str:
        result = execute(self._engine, self._name, ["sh", "-c", script, *arguments], None, None)
        if result.code:
            raise error(f"cannot store the lab's files:{quoted(result.output.splitlines()[-5:])}")
        return result.stdout


def has_path(engine: Engine, lab: str, image: str, path: str) -> bool:
    """Whether the engine's machine has this path. Docker refuses such a mount if it has not."""
    api = engine.api
    host = {"mounts": [Mount("/probe", path, "bind", True)]}
    try:
        key = create_helper(api, lab, Helper("files", image, ["true"]), host=host)
    except APIError as failure:
        if path not in str(failure.explanation):
            raise
        return False
    remove_container(api, key)
    return True


def sees_folder(engine: Engine, lab: str, project: Path, image: Callable[[], str]) -> bool:
    """Whether the engine has this very folder, and not another at its path. `image` gives any that it has.

    Asking takes a container. So for an engine on a socket, a yes is noted.
    """
    folder, status = scratch_of(project, ""), project.stat()
    note = folder / "seen-by"
    place = ascii([engine.address, owner(), str(project), status.st_dev, status.st_ino]).encode()
    with suppress(OSError):
        if engine.is_local and note.read_bytes() == place:
            return True
    # No other folder has a file of this name.
    with NamedTemporaryFile(dir=folder, prefix="probe-") as probe:
        if sees := has_path(engine, lab, image(), probe.name):
            atomic.replace(str(note), place)
    return sees


def _tops(gone: Collection[str], wanted: Collection[str]) -> list[str]:
    """What to remove: for each path, the highest folder above it that holds nothing wanted, or itself."""
    kept = {step for path in wanted for step in _steps(path)} if gone else set()
    return sorted({next((step for step in _steps(path) if step not in kept), "") for path in gone} - {""})


def _steps(path: str) -> list[str]:
    return [*(path[: at + 1] for at, letter in enumerate(path) if letter == "/"), path]
