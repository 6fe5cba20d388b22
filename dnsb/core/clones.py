"""Whether a folder is a clone of the repository that some code names, at the ref that it names."""

from __future__ import annotations

import re
from pathlib import Path

from dnsb.core.inputs import Inputs


def repository_of(url: str) -> str:
    """HOST/PATH, whichever protocol leads there."""
    bare = re.sub(r"^[\w+]+://|[^/@]*@", "", url.strip())
    return re.sub(r":(\d+/|/)?", "/", bare, count=1).rstrip("/").removesuffix(".git")


def is_clone(folder: Path, inputs: Inputs) -> bool:
    return inputs.kind(folder / ".git") != "missing"


def is_clone_of(folder: Path, source: str, ref: str, inputs: Inputs) -> bool:
    """`source` is a URL or an absolute path. Any commit is at an empty `ref`."""
    if not is_clone(folder, inputs):
        return False
    remotes = inputs.git(folder, "config", "--get-regexp", r"^remote\..*\.url$").splitlines()
    urls = [str(folder.resolve()), *(line.partition(" ")[2] for line in remotes)]
    if repository_of(source).lower() not in (repository_of(url).lower() for url in urls):
        return False

    def commit(name: str) -> str:
        return inputs.git(
            folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
        )

    return not ref or (commit("HEAD") or None) in (commit(ref), commit(f"origin/{ref}"))
