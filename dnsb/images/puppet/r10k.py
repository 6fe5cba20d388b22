"""Has r10k install what an environment's Puppetfile names and the lab lacks, while the image is built."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core import schema
from dnsb.core.files import FOLDER, File, Tree
from dnsb.core.inputs import Inputs, digest, display
from dnsb.core.problems import error
from dnsb.core.values import Map, flag
from dnsb.core.words import some
from dnsb.images.puppet import environment, puppetfile
from dnsb.images.puppet.puppetfile import Entry, Puppetfile

if TYPE_CHECKING:
    from dnsb.context import Context

PUPPETFILE = "Puppetfile"
INSTALLED = "/usr/share/puppet/r10k"
SCHEMA = schema.record(
    {
        "fetch": schema.boolean("Lets the image's build download from the hosts that the Puppetfile names."),
        "forge": schema.text("A mirror of the Forge.", pattern=r"https?://\S+", means="an HTTP or HTTPS URL"),
        "mirrors": schema.map_of(schema.text(), "For the start of a source's URL: another URL, or a folder."),
    },
    "Server: where r10k gets the modules of a Puppetfile. Local sources need no setting.",
)
FETCH = "set 'puppet: {puppetfile: {fetch: true}}' on the server"
_REMOTE = re.compile(r"(?!file://)[^/]*:")
# All that a clone needs. The rest changes without a commit, and would have the image rebuilt.
_OF_GIT = ("HEAD", "packed-refs", "shallow", "objects", "refs")


class Install(NamedTuple):
    """One run of r10k, on `files`. It fills the folders of `modulepath`."""

    name: str
    files: Tree
    modulepath: list[str]


def read(folder: Path, inputs: Inputs) -> Puppetfile | None:
    path = folder / PUPPETFILE
    return puppetfile.parse(inputs.source(path)) if inputs.kind(path) == "file" else None


def local_path(source: str | None, folder: Path) -> Path | None:
    if source is None or _REMOTE.match(source):
        return None
    return (folder / Path(source.removeprefix("file://")).expanduser()).resolve()


def lacking(declared: Puppetfile, folder: Path, inputs: Inputs) -> Iterator[Entry]:
    """The entries that the environment's own folders do not hold."""
    held = environment.modules(folder, inputs)
    for entry in declared.entries:
        there = inputs.glob(f"{folder / declared.folder_of(entry) / entry.wanted.name}/*")
        if entry.wanted.name not in held and not there and entry.options.get("local") != "true":
            yield entry


def plan(
    declared: Puppetfile, folder: Path, given: Collection[str], options: Map, context: Context
) -> Install | None:
    """`given` are the modules that the lab has from elsewhere. No host is asked unless `options` allow it."""
    inputs, fetch = context.inputs, flag(options.get("fetch"))
    files: Tree = {}
    # By module: the source to use, or None for the Forge.
    sources: dict[str, str | None] = {}
    left, parts = [], []
    for entry in lacking(declared, folder, inputs):
        name = entry.wanted.name
        if name in given:
            continue
        source = _mirrored(entry.source, options, inputs)
        if path := local_path(source, folder):
            copied = _copy(path, f"sources/{name}", inputs)
            if not copied:
                message = f"'{display(path)}' is no git repository or tarball, so '{name}' is not installed"
                context.problems.warn(message, entry.pos, "a plain folder goes under 'puppet.modules'")
                continue
            files |= copied
            sources[name] = f"sources/{name}"
        elif fetch or source != entry.source or (source is None and options.get("forge")):
            sources[name] = source
        else:
            left.append(entry)
            continue
        parts.append(declared.folder_of(entry))
    if left:
        message = f"not installed, as that needs another host: {some([str(entry.wanted) for entry in left])}"
        context.problems.warn(message, left[0].pos, f"{FETCH}, or put them under its 'modules'")
    if declared.unread and not fetch:
        message = "dnsb cannot tell what this Ruby declares, so does not install it"
        context.problems.warn(message, declared.unread[0], f"to have r10k run all of it, {FETCH}")
    elif declared.unread:
        parts.append(declared.settings.get("moduledir", "modules"))
    if not parts:
        return None
    held = {*given, *environment.modules(folder, inputs), *(entry.wanted.name for entry in declared.entries)}
    choice = {"sources": sources, "skip": sorted(held - set(sources)) if fetch and declared.unread else None}
    settings: dict[str, object] = {"cachedir": "/tmp/r10k/cache"}
    if forge := options.get("forge") or declared.settings.get("forge"):
        settings["forge"] = {"baseurl": forge if "://" in forge else f"https://{forge}"}
    files[PUPPETFILE] = File(declared.source.text.encode())
    files["choice.json"] = File(json.dumps(choice).encode())
    files["r10k.yaml"] = File(json.dumps(settings).encode())
    name = digest(repr(sorted((path, digest(file.data)) for path, file in files.items())).encode())[:12]
    folders = [
        part if part.startswith("/") else f"{INSTALLED}/{name}/{part}" for part in dict.fromkeys(parts)
    ]
    return Install(name, files, folders)


def _mirrored(source: str | None, options: Map, inputs: Inputs) -> str | None:
    mirrors = options.get("mirrors") or {}
    start = max((start for start in mirrors if source and source.startswith(start)), key=len, default=None)
    if source is None or start is None:
        return source
    mirror, rest = mirrors[start], source.removeprefix(start)
    if _REMOTE.match(mirror):
        return f"{mirror}{rest}"
    root = inputs.locate(mirror.removeprefix("file://"), mirror)
    stem = rest.strip("/").removesuffix(".git")
    for path in (root / f"{stem}.git", root / stem):
        if inputs.kind(path) != "missing":
            return str(path)
    raise error(f"the mirror '{mirror}' has no '{stem}', for {source}", mirror)


def _copy(path: Path, target: str, inputs: Inputs) -> Tree:
    """A tarball, or a repository as a bare one. Nothing, if `path` is neither."""
    if inputs.kind(path) == "file":
        return {target: File(inputs.file(path).data)}
    git = git_folder(path, inputs)
    tree: Tree = {}
    for part in _OF_GIT if git else ():
        assert git
        if inputs.kind(git / part) == "file":
            tree[f"{target}/{part}"] = File(inputs.file(git / part).data)
        elif inputs.kind(git / part) == "folder":
            tree[f"{target}/{part}/"] = FOLDER
            for name, file in inputs.tree(git / part).items():
                tree[f"{target}/{part}/{name}"] = FOLDER if name.endswith("/") else File(file.data)
    return tree


def git_folder(path: Path, inputs: Inputs) -> Path | None:
    paths = (folder for folder in (path / ".git", path) if inputs.kind(folder / "objects") == "folder")
    return next((folder for folder in paths if inputs.kind(folder / "HEAD") == "file"), None)
