"""What a `git://` path leads to, and the lock file that keeps it at one commit."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path
from urllib.parse import unquote

from dnsb.core.inputs import Inputs, display
from dnsb.core.problems import LabError, Pos, error, position
from dnsb.output import atomic
from dnsb.pipeline.job import Job
from dnsb.pipeline.remote.clone import Clone

_SOURCE = re.compile(
    r"git://(?P<host>(?:\w[\w.-]*|\[[0-9a-fA-F:]+\])(?::\d{1,5})?)(?P<repository>/[\w.~%+@/-]+)"
    r"(?:\?ref=(?P<early>[^#&]*))?(?:#(?P<path>[^?\0]*)(?:\?ref=(?P<late>[^#&]*))?)?",
    re.ASCII,
)
# git's own protocol has no encryption, so it is spoken only where nothing else can be meant.
_DAEMON = re.compile(r".*:9418|(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")
_REF = re.compile(r"\w(?!.*\.\.)[\w.+/-]*")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_HEADER = (
    "# The commit that dnsb takes for each git source. Keep this file with the lab.\n"
    "# Delete a line, and the next build takes the newest commit.\n"
)


class GitSources:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._lock = job.path.with_name(f"{job.path.name}.lock")
        self._pins = self._read_lock()
        self._used: dict[str, str] = {}
        # By repository and ref. A failure is kept too, so that a server is waited for once.
        self._found: dict[str, tuple[Clone, str, Path] | LabError] = {}

    def path(self, name: str, at: object) -> Path:
        """Where the file or folder is in the cache, or would be."""
        try:
            return self._path(name)
        except LabError as failure:
            place = position(name) or position(at)
            raise LabError(
                problem._replace(pos=problem.pos or place) for problem in failure.problems
            ) from None

    def _path(self, name: str) -> Path:
        parts = _SOURCE.fullmatch(name)
        if parts is None or None not in (parts["early"], parts["late"]):
            raise error(f"'{name}' is not a git source", hint="write git://HOST/ORG/REPO.git#PATH?ref=REF")
        written = parts["early"] if parts["late"] is None else parts["late"]
        ref = "HEAD" if written is None else unquote(written)
        if not _REF.fullmatch(ref):
            raise error(f"'{ref}' is not the name of a branch, a tag or a commit")
        inner = posixpath.normpath((parts["path"] or "").lstrip("/"))
        if inner.partition("/")[0] == "..":
            raise error(f"'{parts['path']}' leads out of the repository")
        repository = parts["host"] + parts["repository"].rstrip("/")
        key = f"git://{repository}?ref={ref}"
        if key not in self._found:
            url = f"{'git' if _DAEMON.fullmatch(parts['host']) else 'https'}://{repository}"
            try:
                self._found[key] = self._fetched(key, url, ref)
            except LabError as failure:
                self._found[key] = failure
            except OSError as failure:
                hint = "set XDG_CACHE_HOME to a folder that you can write to"
                self._found[key] = error(f"cannot use the cache of git sources: {failure}", hint=hint)
        source_path = self._found[key]
        if isinstance(source_path, LabError):
            raise source_path
        clone, commit, folder = source_path
        for lacking, what in clone.left_out(commit):
            if Path(lacking).is_relative_to(inner) or Path(inner).is_relative_to(lacking):
                hint = "name a path without it; a submodule can be a git source of its own"
                raise error(f"'{lacking}' is {what}, which dnsb does not copy", hint=hint)
        return folder / inner

    def _fetched(self, key: str, url: str, ref: str) -> tuple[Clone, str, Path]:
        cache = Path(self._job.inputs.env("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
        clone = Clone(url, cache / "dnsb" / "git", self._job.options.say)
        if _COMMIT.fullmatch(ref):
            commit, pinned = ref, None
        else:
            commit, pinned = self._pins.get(key) or (clone.newest(ref), None)
            self._used[key] = commit
        if (folder := clone.files(commit)) is None:
            hint = "delete this line, and the next build takes the newest commit" if pinned else None
            raise error(f"{url} has no commit {commit}", pinned, hint)
        return clone, commit, folder

    def _read_lock(self) -> dict[str, tuple[str, Pos | None]]:
        inputs = self._job.inputs
        if inputs.kind(self._lock) == "missing":
            return {}
        source = inputs.source(self._lock)
        pins: dict[str, tuple[str, Pos | None]] = {}
        for number, line in enumerate(source.lines, 1):
            words = line.split()
            if len(words) == 2 and _COMMIT.fullmatch(words[1]) and words[0] not in pins:
                pins[words[0]] = words[1], Pos(source, number)
            elif words and not words[0].startswith("#"):
                hint = "delete this line, and the next build pins the newest commit"
                raise error("each line here is one git source, then its commit", Pos(source, number), hint)
        return pins

    def pin(self) -> None:
        """Adds the new sources to the lock file. No pin is dropped: a variable may choose among sources."""
        if self._used.keys() <= self._pins.keys():
            return
        pins = {key: commit for key, (commit, _) in self._pins.items()} | self._used
        text = _HEADER + "".join(f"{key} {commit}\n" for key, commit in sorted(pins.items()))
        try:
            atomic.replace(os.path.realpath(self._lock), text.encode(), 0o644)
        except OSError as failure:
            message = f"git sources are not pinned: cannot write '{display(self._lock)}': {failure.strerror}"
            self._job.problems.warn(message, hint="give each source a whole commit as its ref")
            return
        # So that the lock file, which this build wrote, does not keep the next one from being skipped.
        fresh = Inputs(self._job.inputs.root)
        fresh.kind(self._lock)
        fresh.file(self._lock)
        self._job.inputs.seen.update(fresh.seen)
