"""Tells when something that a build read has changed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dnsb.core import walk
from dnsb.core.container import ContainerSpec
from dnsb.core.inputs import Inputs
from dnsb.core.paths import RESOURCES, TEMPLATES

# An editor saves in several steps. A save is over when the folder has been quiet for this long.
_QUIET_MS = 30


def followed_mounts(specs: Iterable[ContainerSpec], project: Path) -> list[Path]:
    """The user's uncopied mounts, but for writable folders: a server's log there would look like an edit."""
    paths = []
    for source, read_only in (mount for spec in specs for mount in spec.user_mounts):
        path = Path(os.path.normpath(project / os.path.expanduser(source)))
        system = path == Path(path.anchor) or path.parts[1] in ("dev", "proc", "sys", "run")
        users = not path.is_relative_to(project) and not system
        if users and (path.is_file() or (read_only and path.is_dir())):
            paths.append(path)
    return paths


def stamps(mounts: Iterable[Path]) -> dict[str, tuple[int, int]]:
    found = {}
    for mount in mounts:
        for path in (str(mount), *(f"{folder}/{name}" for folder, names in _walk(mount) for name in names)):
            with suppress(OSError):
                status = os.stat(path)
                found[path] = (0, 0) if os.path.isdir(path) else (status.st_mtime_ns, status.st_size)
    return found


def _walk(top: Path, follows: bool = True) -> Iterator[tuple[str, list[str]]]:
    """Each folder and its files, without editors' files and dnsb's output."""
    seen = set()
    for folder, inner, names in os.walk(top, followlinks=follows):
        real = os.path.realpath(folder)
        if ".dnsb" in inner or real in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = [
            name
            for name in inner
            if not walk.is_editor_file(name) and not _links_to_parent(folder, name, real)
        ]
        yield folder, [name for name in names if not walk.is_editor_file(name)]


def _links_to_parent(folder: str, name: str, real: str) -> bool:
    return os.path.islink(f"{folder}/{name}") and Path(real).is_relative_to(
        os.path.realpath(f"{folder}/{name}")
    )


class Watcher:
    """Compares with what the build really read, so a save made during the build is not missed."""

    def __init__(self, lab: Path, inputs: Inputs, mounts: Iterable[Path] = ()) -> None:
        self._lab = lab
        self._root = inputs.root
        self._seen = {
            (kind, subject): fingerprint
            for (kind, subject), fingerprint in inputs.seen.items()
            if not kind.startswith("env")
            and not any(Path(subject).is_relative_to(shipped) for shipped in (RESOURCES, TEMPLATES))
        }
        self._mounts = list(mounts)
        self._stamps = stamps(self._mounts)

    def changed(self) -> bool:
        now = Inputs(self._root)
        same = all(now.unchanged(*question, fingerprint) for question, fingerprint in self._seen.items())
        return not same or stamps(self._mounts) != self._stamps

    def folders(self) -> set[str]:
        """Folders are watched, not files, since editors save by putting a new file in the old one's place."""
        paths = [self._lab.absolute(), *self._mounts]
        trees = list(self._mounts)
        for kind, subject in self._seen:
            if kind == "glob":
                fixed = Path(subject.partition("*")[0].partition("?")[0].partition("[")[0] + "x").parent
                trees.append(fixed)
                paths.append(fixed)
            else:
                paths.append(Path(subject))
                trees += {"tree": [Path(subject)], "context": [Path(subject).parent]}.get(kind, [])
        folders = {
            folder
            for kind, subject in self._seen
            if kind.startswith("code")
            for folder, _ in _walk(Path(subject), follows=False)
        }
        for tree in trees:
            for folder, names in _walk(tree):
                folders.add(folder)
                paths += [Path(folder, name) for name in names if os.path.islink(f"{folder}/{name}")]
        for path in paths:
            for form in (path, Path(os.path.realpath(path))):
                folders.add(str(next((above for above in form.parents if os.path.isdir(above)), form.anchor)))
        return {folder for folder in folders if os.access(folder, os.R_OK)}

    def wait(self) -> None:
        """Returns once something differs."""
        import watchfiles

        while True:
            folders = self.folders()
            events = watchfiles.watch(
                *folders,
                watch_filter=None,
                step=_QUIET_MS,
                debounce=1000,
                rust_timeout=200,
                yield_on_timeout=True,
                recursive=False,
                ignore_permission_denied=True,
            )
            # A folder may vanish between being listed and being watched.
            with suppress(FileNotFoundError):
                for count, batch in enumerate(events):
                    # The first look covers the time before the watch was in place.
                    if batch or count == 0:
                        if self.changed():
                            return
                        if self.folders() != folders:
                            break
