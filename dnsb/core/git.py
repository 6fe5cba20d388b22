"""Runs git, apart from any repository or hook that dnsb was started in."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from dnsb.core.problems import error

SUBMODULE = "160000"
# A hook is run with these, which would lead git to its repository and index wherever it is started.
_OF_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
# With any of these, an index of our own would leave files out, or leave traces in the repository.
_OFF = ("core.sparseCheckout", "core.splitIndex", "core.fsmonitor", "submodule.recurse")


def git(folder: Path, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_HOOKS}
    settings = [word for name in _OFF for word in ("-c", f"{name}=false")]
    try:
        return subprocess.run(
            ["git", "-C", folder, "-c", f"core.hooksPath={os.devnull}", *settings, *arguments],
            env=inherited | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"} | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
        )
    except FileNotFoundError:
        raise error("this needs git, which is not installed") from None
