"""Carries out a plan. A failure leaves the last output whole; a kill leaves one that can be mended."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from dnsb.core.files import Tree
from dnsb.core.inputs import display
from dnsb.core.problems import Problems
from dnsb.output import atomic
from dnsb.output.places import places_of
from dnsb.output.plan import Plan
from dnsb.output.project import KEPT, Manifest, behind_no_link
from dnsb.output.state import State

_FOREIGN = "was not written by dnsb, and is in its way"
_BY_BOTH = "by its service, and its source has changed"


def apply(
    plan: Plan, files: Tree, state: State, project: Path, before: Manifest, problems: Problems
) -> dict[str, str]:
    """Returns the fingerprints of the state's files. The caller then saves the final manifest."""
    root = f"{project}/"
    # Before the manifest, which may be all that tells where the folder was, is replaced.
    places_of(project, runs=False)
    staging = f"{root}{KEPT}/staging"
    shutil.rmtree(staging, ignore_errors=True)
    # With no earlier output to protect, files go straight to their place, which is quicker.
    direct = not before.files
    if direct:
        # What an unfinished first build left may be just what fills the disk.
        left = (path for path in plan.write if path in before.pending and path not in plan.rescue)
        _delete(root, [*plan.delete, *(path for path in left if behind_no_link(project, path))])
    try:
        # All that takes room comes first, so a full disk stops the build before the output is touched.
        if plan.write and not direct:
            os.mkdir(staging)
            for number, path in enumerate(plan.write):
                _create(f"{staging}/{number}", path, files)
        # Keys are stored before any file that holds one.
        stored = state.save(project)
        if plan.write or plan.delete or plan.rescue:
            _journal(plan, before).save(project)
        _rescue(plan, project, before, problems)
        _delete(root, plan.delete)
        for number, path in enumerate(plan.write):
            try:
                _put(root, path, files, None if direct else f"{staging}/{number}")
            except (FileExistsError, IsADirectoryError, NotADirectoryError):
                _back_up(project, path, _FOREIGN, problems)
                _put(root, path, files, None if direct else f"{staging}/{number}")
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return stored


def _rescue(plan: Plan, project: Path, before: Manifest, problems: Problems) -> None:
    if plan.unknown and plan.rescue:
        for path in plan.rescue:
            _back_up(project, path, "", Problems())
        problems.warn(
            f"the record of the last build is lost; what no longer belongs in '{display(project)}' "
            f"is now in '{display(project / KEPT / 'backup')}'"
        )
        return
    for path in plan.rescue:
        what = "was edited by hand" if path in before.files else _FOREIGN
        _back_up(project, path, f"was written {_BY_BOTH}" if path in plan.overridden else what, problems)
    for path in plan.overridden:
        if path not in plan.rescue and path[-1] != "/":
            problems.warn(f"'{display(project / path)}' was deleted {_BY_BOTH}; it is there again")


def _delete(root: str, paths: list[str]) -> None:
    for path in sorted(paths, reverse=True):
        if path[-1] != "/":
            with suppress(IsADirectoryError):
                atomic.discard(root + path)
        else:
            # It stays if it holds a file that is not dnsb's.
            with suppress(OSError):
                os.rmdir(root + path)


def _journal(plan: Plan, before: Manifest) -> Manifest:
    """The manifest to find after a kill: it knows each file both as it was and as it may be by then."""
    files = {**before.files, **before.pending} if before.files else {}
    earlier = {path: print_ for path, print_ in before.files.items() if files[path] != print_}
    pending = {**({} if before.files else before.pending), **{path: plan.prints[path] for path in plan.write}}
    return before._replace(files=files, post={**earlier, **before.post}, pending=pending, stamp={})


def _put(root: str, path: str, files: Tree, staged: str | None) -> None:
    if staged:
        os.replace(staged, root + path.rstrip("/"))
    else:
        _create(root + path, path, files)


def _create(place: str, path: str, files: Tree) -> None:
    if path[-1] == "/":
        atomic.make_folder(place)
    else:
        atomic.write_new(place, files[path].data, files[path].mode)


def _back_up(project: Path, path: str, what: str, problems: Problems) -> None:
    source = project / path
    if source.is_dir() and not source.is_symlink() and not any(source.iterdir()):
        # Docker makes an empty folder where a mounted file is missing.
        source.rmdir()
        return
    places = (f"{KEPT}/backup/{number}/{path}" for number in count(1))
    backup = next(
        place
        for place in (project / name for name in places if behind_no_link(project, name))
        if not os.path.lexists(place) and not any(map(Path.is_file, place.parents))
    )
    backup.parent.mkdir(parents=True, exist_ok=True)
    os.rename(source, backup)
    problems.warn(f"'{display(source)}' {what}; that version is now '{display(backup)}'")
