"""What differs between the output in memory and the folder on disk. Reads only."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from dnsb.output import writable
from dnsb.output.project import FOLDER_PRINT, MARKER, Manifest, Output, behind_no_link, fingerprint, on_disk
from dnsb.output.repair import strays

ENTRY_CHANGES = "its Compose entry changes"


class Plan(NamedTuple):
    # Service names, and why each is listed.
    added: list[str] = []
    changed: list[str] = []
    removed: list[str] = []
    reasons: dict[str, list[str]] = {}
    # Paths in the project. A folder's ends in "/"; `write` has parents before their children.
    write: list[str] = []
    delete: list[str] = []
    # What is in the way or due to go, but is not as dnsb left it: it is backed up first.
    rescue: list[str] = []
    # The fingerprint of all that the project is to hold.
    prints: dict[str, str] = {}
    # Whether there is an earlier output, but no record of it.
    unknown: bool = False
    # What a service may have changed or deleted in a `:rw` volume, and what the source's change overrides.
    overridden: list[str] = []


def make_plan(output: Output, project: Path, before: Manifest) -> Plan:
    prints = prints_of(output)
    root = f"{project}/"
    write: list[str] = []
    delete: list[str] = []
    rescue: list[str] = []
    overridden: list[str] = []
    # Folders that will be made anew, so have nothing in them to compare.
    absent = set() if os.path.isdir(project) else {""}
    tops = writable.roots(output.wanted.containers.values())
    left = _left_to_services(prints, tops, root, before) if tops else set()
    for path, wanted in prints.items():
        if path in left:
            continue
        actual = None if _parent(path) in absent else on_disk(root + path)
        if actual == wanted:
            continue
        if wanted == FOLDER_PRINT:
            absent.add(path)
        if actual is None and path in before.files and any(_is_written(path, top, root) for top in tops):
            overridden.append(path)
        write.append(path)
        # A file that became a folder, or the reverse, is stale under its other name.
        other = path[:-1] if path.endswith("/") else f"{path}/"
        stale = other in before.files or other in before.pending
        if actual is not None and not stale and not _is_ours(path, actual, before):
            rescue.append(path)
    for path in {**before.files, **before.pending}:
        if (
            path not in prints
            and behind_no_link(project, path)
            and (actual := on_disk(root + path)) is not None
        ):
            if path.endswith("/") != (actual == FOLDER_PRINT):
                continue
            (delete if _is_ours(path, actual, before) else rescue).append(path)
    unknown = not before.files and not before.pending and os.path.isfile(root + MARKER)
    if unknown:
        replaced = {path.rstrip("/") for path in rescue}
        rescue += (path for path in strays(project, prints, output) if path.rstrip("/") not in replaced)
    overridden += (path for path in rescue if any(f"{path}/".startswith(f"{top}/") for top in tops))
    plan = Plan(
        write=write, delete=delete, rescue=rescue, prints=prints, unknown=unknown, overridden=overridden
    )
    return _by_service(plan, output, before)


def _is_written(path: str, top: str, root: str) -> bool:
    """Whether a service can have made of `path` what it is. It cannot remove or replace the mount itself."""
    if path == top:
        return on_disk(root + top) not in (None, FOLDER_PRINT) and not os.path.islink(root + top)
    return path != f"{top}/" and path.startswith(f"{top}/") and os.path.isdir(root + top)


def _left_to_services(prints: dict[str, str], tops: list[str], root: str, before: Manifest) -> set[str]:
    """The paths in `:rw` volumes whose source is as it was when they were written."""
    inside = [path for path in prints if any(_is_written(path, top, root) for top in tops)]
    left = {path for path in inside if before.files.get(path) == prints[path] and path not in before.pending}
    # A `post` script expects its file as it was generated.
    left -= {path for path in left & before.post.keys() if on_disk(root + path) == before.post[path]}
    for path in set(inside) - left:
        # What is written needs its folders.
        while path := _parent(path):
            left.discard(path)
    return left


def prints_of(output: Output) -> dict[str, str]:
    prints: dict[str, str] = {}
    for path, file in output.files.items():
        missing = []
        parent = _parent(path)
        while parent and parent not in prints:
            missing.append(parent)
            parent = _parent(parent)
        for folder in reversed(missing):
            prints[folder] = FOLDER_PRINT
        prints[path] = FOLDER_PRINT if path[-1] == "/" else fingerprint(file.data, file.mode)
    return prints


def _parent(path: str) -> str:
    return path[: path.rfind("/", 0, -1) + 1]


def _is_ours(path: str, actual: str, before: Manifest) -> bool:
    # A first build writes in place, so a killed one may have left a part of a file.
    partial = path in before.pending and not before.files
    content = actual.partition(":")[2] or actual
    known = (record.get(path, "") for record in (before.files, before.post, before.pending))
    return partial or any((print_.partition(":")[2] or print_) == content for print_ in known)


def _by_service(plan: Plan, output: Output, before: Manifest) -> Plan:
    added = [name for name in output.marks if name not in before.marks]
    removed = [name for name in before.marks if name not in output.marks]
    reasons = {name: ["new in the lab"] for name in added}
    rescued = set(plan.rescue)
    for path in dict.fromkeys((*plan.write, *plan.delete, *plan.rescue)) if before.marks else ():
        name, _, rest = path.partition("/")
        if name in output.marks and name in before.marks and not path.endswith("/"):
            reasons.setdefault(name, []).append(f"{rest} {_why(path, plan, before, path in rescued)}")
    for name, mark in output.marks.items():
        if before.marks.get(name, mark) != mark:
            reasons.setdefault(name, [ENTRY_CHANGES])
    changed = [name for name in output.marks if name in reasons and name in before.marks]
    reasons.update((name, ["no longer in the lab"]) for name in removed)
    return plan._replace(added=added, changed=changed, removed=removed, reasons=reasons)


def _why(path: str, plan: Plan, before: Manifest, rescued: bool) -> str:
    if path not in plan.prints:
        return "is removed"
    if path not in before.files:
        return "is new"
    if path in plan.overridden:
        return "changes, over what the service made of it"
    if before.files[path] != plan.prints[path]:
        return "changes"
    return "was edited by hand, and is restored" if rescued else "is restored"
