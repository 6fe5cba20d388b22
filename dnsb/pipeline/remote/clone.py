"""One remote repository in the user's cache: a bare clone, and a folder of files for each commit in use."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dnsb.core.git import SUBMODULE, git
from dnsb.core.inputs import digest
from dnsb.core.problems import error, suggest
from dnsb.core.scratch import temporary_folder
from dnsb.output.atomic import locked

_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_LINK = "120000"
# Nobody is there to type a password, and a server that stalls must not hang the build.
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}


class Clone:
    """Its errors have no place: the caller knows which line named the repository."""

    def __init__(self, url: str, cache: Path, say: Callable[[str], None]) -> None:
        self._url = url
        self._say = say
        name = re.sub(r"[^\w.-]", "_", url.rpartition("/")[2].removesuffix(".git"))[:40]
        self._folder = cache / f"{name}-{digest(url.encode())[:16]}"
        self._bare = self._folder / "clone"

    def newest(self, ref: str) -> str:
        """The commit that a branch, a tag or the start of a commit's id stands for now."""
        other = ref == "HEAD" or ref.startswith("refs/")
        with self._held():
            self._fetch(*([f"+{ref}:refs/asked"] if other else _BRANCHES_AND_TAGS))
            if commit := self._commit("refs/asked" if other else ref):
                self._ask("update-ref", f"refs/pinned/{commit}", commit)
                return commit
            names = self._ask("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads", "refs/tags")
        raise error(f"{self._url} has no branch, tag or commit '{ref}'", hint=suggest(ref, names.split()))

    def files(self, commit: str) -> Path | None:
        """The folder with the commit's files, or None if the repository lacks that commit."""
        folder = self._folder / commit
        if not folder.is_dir():
            with self._held():
                if not self._commit(commit):
                    self._fetch(*_BRANCHES_AND_TAGS)
                if not self._commit(commit):
                    # No branch leads to it any more, but the server may still have it.
                    self._try_fetch(commit)
                if not self._commit(commit):
                    return None
                if not folder.is_dir():
                    self._check_out(commit, folder)
        return folder

    def left_out(self, commit: str) -> Iterator[tuple[str, str]]:
        """What the commit has and its folder lacks: each path, and what it is."""
        listing = (self._folder / f"{commit}.left-out").read_bytes()
        for entry in os.fsdecode(listing).split("\0")[:-1]:
            mode, _, name = entry.partition(" ")
            yield name, "a submodule" if mode == SUBMODULE else "a link that leads out of the repository"

    def _check_out(self, commit: str, folder: Path) -> None:
        with temporary_folder("checkout", self._folder) as scratch:
            tree = Path(scratch, commit).resolve()
            tree.mkdir()
            variables = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(tree)}
            self._ask("read-tree", commit, **variables)
            self._ask("-c", "core.autocrlf=false", "checkout-index", "--all", **variables)
            entries = self._ask("ls-files", "-z", "--stage", **variables).split("\0")[:-1]
            modes = {entry.partition("\t")[2]: entry[:6] for entry in entries}
            # A copy follows links, so such a link would put this machine's files into a container.
            outward = [
                name
                for name, mode in modes.items()
                if mode == _LINK and not Path(os.path.realpath(tree / name)).is_relative_to(tree)
            ]
            for name in outward:
                (tree / name).unlink()
            for name, mode in modes.items():
                # git applies the umask, and a server's own user must be able to read the copy.
                if mode.startswith("100"):
                    (tree / name).chmod(int(mode[3:], 8))
            lacking = [*outward, *(name for name, mode in modes.items() if mode == SUBMODULE)]
            listing = "".join(f"{modes[name]} {name}\0" for name in lacking)
            (self._folder / f"{commit}.left-out").write_bytes(os.fsencode(listing))
            tree.rename(folder)

    @contextmanager
    def _held(self) -> Iterator[None]:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self._folder, lambda: self._say(f"waiting for another fetch of {self._url}")):
            self._ask("init", "--quiet", "--bare")
            yield

    def _commit(self, ref: str) -> str:
        resolved = git(self._bare, "--git-dir=.", "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
        return resolved.stdout.strip()

    def _try_fetch(self, *refs: str) -> str:
        """What git complains of, if it fails."""
        options = ("--quiet", "--prune", "--no-tags", "--no-auto-gc")
        done = git(self._bare, "--git-dir=.", "fetch", *options, self._url, *refs, **_UNATTENDED)
        return (
            (" ".join(done.stderr.replace("fatal: ", "").split()) or "git failed") if done.returncode else ""
        )

    def _fetch(self, *refs: str) -> None:
        self._say(f"fetching {self._url}")
        if complaint := self._try_fetch(*refs):
            hint = f"see whether 'git ls-remote {self._url}' works; or clone it, and name the local path"
            raise error(f"cannot fetch {self._url}: {complaint}", hint=hint)

    def _ask(self, *arguments: str, **variables: str) -> str:
        done = git(self._folder, *arguments, GIT_DIR=str(self._bare), **variables)
        if done.returncode:
            hint = "delete that folder, and it is fetched again"
            raise error(f"git failed in the cache '{self._folder}': {done.stderr.strip()}", hint=hint)
        return done.stdout
