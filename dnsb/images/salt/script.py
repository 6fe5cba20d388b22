"""Runs templates/salt/compile.py, which compiles each node in a fork."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.files import File, Tree
from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.secrets import SECRETS
from dnsb.images.salt.settings import HOME
from dnsb.images.salt.warm import python_of

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision

# What one fork says. dnsb_compile/report.py describes it.
Answer = dict[str, Any]
# For one node.
SECONDS = 120
# No node is begun after this, so that the script ends before `Revision` gives up on it.
_ALL_SECONDS = 750
_FOLDER = TEMPLATES / "salt"


class Answers(NamedTuple):
    nodes: list[Answer]
    # The paths in the container that the code has changed.
    changed: list[str]


def run_script(
    revision: Revision,
    service: Service,
    request: Mapping[str, Any],
    files: Tree | None = None,
    *,
    on_node: bool = False,
) -> Answers:
    request = {"seconds": SECONDS, "all_seconds": _ALL_SECONDS, "cold": False, "in_full": True, **request}
    # With one seed, what comes out of a set has the same order in each compile.
    program, script = ["env", "PYTHONHASHSEED=0", python_of(revision, service)], [_FOLDER / "compile.py"]
    said = revision.script(
        service.name, program, script, request, _packages() | (files or {}), on_node=on_node
    )
    answers = [said["answers"][number] for number in sorted(said["answers"], key=int)]
    for answer in answers:
        SECRETS.add(answer.get("secrets", ()))
        SECRETS.add_named(answer.get("pillar"))
    return Answers(answers, said["changed"])


def role_of(server: Service) -> str:
    """Which of Salt's files of settings it has."""
    return "master" if "master" in server.roles else "minion"


def open_keys(revision: Revision, server: Service) -> None:
    if any(path.startswith(f"{HOME}/keys/gpg") for path in revision.container_files(server.name).files):
        revision.set_up(server.name)


@cache
def _packages() -> Tree:
    folders = (_FOLDER / "dnsb_compile", _FOLDER / "warm" / "dnsb_call")
    paths = (path for folder in folders for path in sorted(folder.glob("*.py")))
    return {f"{path.parent.name}/{path.name}": File(path.read_bytes()) for path in paths}
