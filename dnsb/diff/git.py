"""Reads a git repository. Its index, its work tree and its refs are left alone."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dnsb.core.git import SUBMODULE, git
from dnsb.core.inputs import display
from dnsb.core.problems import LabError, error, suggest
from dnsb.core.scratch import temporary_folder


class Repository(NamedTuple):
    root: Path

    @classmethod
    def around(cls, folder: Path) -> Repository:
        toplevel = git(folder, "rev-parse", "--show-toplevel")
        if "not a git repository" in toplevel.stderr:
            hint = "keep the lab file in the repository of the code, which --against names a commit of"
            raise error(f"'{folder}' is not in a git repository", hint=hint)
        if toplevel.returncode:
            raise error(f"git cannot read '{folder}': {toplevel.stderr.strip()}")
        return cls(Path(toplevel.stdout.removesuffix("\n")))

    def commit(self, ref: str) -> str:
        resolved = git(self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        if resolved.returncode == 0 and not ref.startswith("^"):
            return resolved.stdout.strip()
        names = self._ask("for-each-ref", "--format=%(refname:short)").split()
        hint = suggest(ref, names, listing=False) or "name a branch, a tag or a commit"
        if f"origin/{ref}" in names:
            hint = f"did you mean 'origin/{ref}'?"
        elif self._ask("rev-parse", "--is-shallow-repository").strip() == "true":
            hint = "this clone is shallow: fetch that commit first"
        raise error(f"git knows no commit '{ref}' in '{self.root}'", hint=hint)

    def merge_base(self, commit: str, ref: str) -> str:
        """Where the working tree's branch left the commit's. A merge that is under way counts."""
        is_merging = not git(self.root, "rev-parse", "--verify", "--quiet", "MERGE_HEAD").returncode
        base = git(self.root, "merge-base", commit, "HEAD", *["MERGE_HEAD"] * is_merging)
        if base.returncode:
            hint = "in a shallow clone, fetch more history; --no-merge-base compares with the commit itself"
            raise error(f"'{ref}' and HEAD have no commit in common", hint=hint)
        return base.stdout.strip()

    def export(self, commit: str, target: Path, clone: Path | None = None) -> None:
        """Writes the commit's files, with those of its submodules. `git archive` would leave some out."""
        target.mkdir(parents=True, exist_ok=True)
        clone = clone or Path(self._ask("rev-parse", "--absolute-git-dir").removesuffix("\n"))
        copy = Repository(target)
        with temporary_folder("git") as folder:
            variables = {
                "GIT_DIR": str(clone),
                "GIT_INDEX_FILE": f"{folder}/index",
                "GIT_WORK_TREE": str(target),
            }
            copy._ask("read-tree", commit, **variables)
            copy._ask("checkout-index", "--all", **variables)
            entries = copy._ask("ls-files", "-z", "--stage", **variables).split("\0")
        for entry in entries:
            fields, _, name = entry.partition("\t")
            if fields.startswith(SUBMODULE):
                self._export_submodule(name, fields.split()[1], target / name, clone / "modules" / name)

    def ignored(self) -> Iterator[Path]:
        """What git does not follow: ignored files and folders, and clones that are no submodules."""
        others = ("ls-files", "--others", "--exclude-standard")
        yield from (self.root / name for name in self._list(*others, "--ignored", "--directory"))
        yield from (self.root / name for name in self._list(*others) if name.endswith("/"))
        for entry in self._list("ls-files", "--stage"):
            inner = self.root / entry.partition("\t")[2]
            if entry.startswith(SUBMODULE) and (inner / ".git").exists():
                yield from Repository(inner).ignored()

    def tracks(self, path: Path) -> bool:
        return bool(self._list("ls-files", "--", f":(literal){path}"))

    def _export_submodule(self, name: str, commit: str, target: Path, kept: Path) -> None:
        """`kept` is where git keeps the clone of a submodule that was removed."""
        here = self.root / name
        checked_out = (here / ".git").exists()
        if not checked_out and here.is_dir() and commit in self._ask("ls-files", "--stage"):
            # It is the same commit, and empty on both sides.
            return
        try:
            Repository(here).export(commit, target, None if checked_out else kept)
        except LabError:
            hint = "run 'git submodule update --init', and 'git fetch' in the submodule"
            message = f"the submodule '{display(here)}' lacks its earlier commit {commit[:12]}"
            raise error(message, hint=hint) from None

    def _list(self, command: str, *arguments: str) -> list[str]:
        return self._ask(command, "-z", *arguments).split("\0")[:-1]

    def _ask(self, *arguments: str, **variables: str) -> str:
        done = git(self.root, *arguments, **variables)
        if done.returncode:
            raise error(f"'git {arguments[0]}' failed in '{self.root}': {done.stderr.strip()}")
        return done.stdout
