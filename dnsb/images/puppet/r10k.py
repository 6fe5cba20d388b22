"""Has r10k install what an environment's Puppetfile names and the lab lacks, while the image is built."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core import schema
from dnsb.core.files import FOLDER, File, Tree
from dnsb.core.inputs import Inputs, digest
from dnsb.core.problems import error
from dnsb.core.values import Map, flag
from dnsb.images.puppet import puppetfile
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
    "Server or masterless: where r10k gets the modules of a Puppetfile. Local sources need no setting.",
)
FETCH = "set 'puppet: {puppetfile: {fetch: true}}' on the server"
_REMOTE = re.compile(r"(?!file://)[^/]*:")
# All that a clone needs. The rest changes without a commit, and would have the image rebuilt.
_OF_GIT = ("HEAD", "packed-refs", "shallow", "objects", "refs")


class Install(NamedTuple):
    """One run of r10k or of `puppet module install`, on `files`. It fills `folder` with `modules`."""

    files: Tree
    modules: Collection[str]

    @property
    def name(self) -> str:
        return digest(repr(sorted((path, digest(file.data)) for path, file in self.files.items())).encode())[
            :12
        ]

    @property
    def folder(self) -> str:
        return f"{INSTALLED}/{self.name}"


def read(folder: Path, inputs: Inputs, environment: str = "production") -> Puppetfile | None:
    if inputs.kind(folder / PUPPETFILE) != "file":
        return None
    source, branch = inputs.source(folder / PUPPETFILE), ""
    if puppetfile.CONTROL_BRANCH in source.text:
        # r10k names an environment for its branch, so that name serves where no branch is checked out.
        branch = inputs.git(folder, "symbolic-ref", "--quiet", "--short", "HEAD") or environment
    return puppetfile.parse(source, branch)


def revision(ref: str, default_branch: str, repository: Path, inputs: Inputs) -> str:
    """The one of the two that r10k takes."""
    if not default_branch or any(
        inputs.git(repository, "rev-parse", "--verify", "--quiet", "--end-of-options", name)
        for name in (ref, f"origin/{ref}")
    ):
        return ref
    return default_branch


def local_path(source: str | None, folder: Path) -> Path | None:
    if source is None or _REMOTE.match(source):
        return None
    return (folder / Path(source.removeprefix("file://")).expanduser()).resolve()


def plan(
    declared: Puppetfile,
    folder: Path,
    wanted: Iterable[Entry],
    held: Collection[str],
    options: Map,
    context: Context,
) -> Install | None:
    """Installs those of `wanted` that it may: no host is asked unless `options` allow it.

    What Ruby declares is installed too, but for the modules of `held`.
    """
    inputs, fetch = context.inputs, flag(options.get("fetch"))
    files: Tree = {}
    # By module: the source to use, or None for the Forge.
    sources: dict[str, str | None] = {}
    for entry in wanted:
        name = entry.wanted.name
        source = _mirrored(entry.source, options, inputs)
        if path := local_path(source, folder):
            if copied := _copy(path, f"sources/{name}", inputs):
                files |= copied
                sources[name] = f"sources/{name}"
        elif fetch or source != entry.source or (source is None and options.get("forge")):
            sources[name] = source
    runs_ruby = fetch and declared.unread
    if declared.unread and not fetch:
        message = "dnsb cannot tell what this Ruby declares, so does not install it"
        context.problems.warn(message, declared.unread[0], f"to have r10k run all of it, {FETCH}")
    if not (sources or runs_ruby):
        return None
    others = {*held, *(entry.wanted.name for entry in declared.entries)} - set(sources)
    choice: dict[str, object] = {"sources": sources, "skip": sorted(others) if runs_ruby else None}
    choice |= {"control_branch": declared.control_branch} if declared.control_branch else {}
    settings: dict[str, object] = {"cachedir": "/tmp/r10k/cache"}
    # As for r10k itself, a Puppetfile's `forge` line does not count.
    if forge := options.get("forge"):
        settings["forge"] = {"baseurl": forge}
    files[PUPPETFILE] = File(declared.source.text.encode())
    files["choice.json"] = File(json.dumps(choice).encode())
    files["r10k.yaml"] = File(json.dumps(settings).encode())
    files["install"] = File(
        b"r10k puppetfile install --verbose info --config r10k.yaml --puppetfile ../chosen.rb\n"
    )
    computed = (entry.wanted.name for entry in declared.computed if runs_ruby)
    return Install(files, {*sources, *computed} - others)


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
