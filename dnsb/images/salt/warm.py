"""Gives what a new salt-call would, without loading Salt anew. The programs are in templates/salt/warm."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from dnsb.core.files import File, Tree
from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import LabError, error
from dnsb.images.salt.options import lab_masters, minion_id
from dnsb.images.salt.settings import HOME, PYTHON
from dnsb.runtime.base import Result

if TYPE_CHECKING:
    from dnsb.context import Context
    from dnsb.runtime.running import RunningLab

PROGRAMS = f"{HOME}/dnsb"
# For `module_dirs`. Salt would load a program that lay in this folder itself as a module.
EXTENSIONS = f"{PROGRAMS}/extensions"
_OPTIONS = ("--out=json", "--out-indent=-1", "--log-level=error")
# After this long with no return, the job's ticket tells whether it has begun.
_RETURN_SECONDS = 5
_TAKE_BACK = '[ -s "$0" ] && cat "$0" || echo taken > "$0"'
# For a minion whose settings are the user's own file, and so do not name the folder.
_WITH_MODULE = ("--module-dirs", EXTENSIONS)


def files(context: Context) -> Tree:
    tree = context.inputs.tree(TEMPLATES / "salt" / "warm")
    return {
        f"{PROGRAMS}/{name}": File(file.data, effect="live")
        for name, file in tree.items()
        if name.endswith(".py")
    }


def salt_call(running: RunningLab, minion: Service, function: str, arguments: Sequence[str]) -> Result:
    """As a job that the master publishes. If the daemon does not take that, or there is none, in a worker."""
    words = [*_OPTIONS, *(_WITH_MODULE if function.startswith("dnsb.") else ()), function, *arguments]
    if not minion.image.generated:
        return running.exec(minion.name, ["salt-call", *words])
    master = running.context.shared(lab_masters).master.get(minion.name)
    answer = (
        _publish(running, master, minion, function, arguments) if master and master.image.generated else None
    )
    answer = answer or running.ask(minion.name, [PYTHON, f"{PROGRAMS}/local.py"], {"words": words})
    return Result(answer["code"], answer["stdout"], answer["stderr"])


def _publish(
    running: RunningLab, master: Service, minion: Service, function: str, arguments: Sequence[str]
) -> Mapping[str, Any] | None:
    """None if the job has not run, and now never will."""
    ticket = f"/dev/shm/.dnsb-job-{uuid4().hex}"
    job = {"minion": minion_id(minion), "function": function, "arguments": arguments, "ticket": ticket}
    running.running(minion.name)
    with suppress(LabError):
        reply = running.ask(
            master.name, [PYTHON, f"{PROGRAMS}/publisher.py"], job | {"seconds": _RETURN_SECONDS}
        )
        if answer := reply["answer"]:
            return dict(answer)
    held = running.exec(minion.name, ["flock", ticket, "sh", "-c", _TAKE_BACK, ticket])
    if held.code == 0 and not held.stdout:
        return None
    if written := held.stdout.partition("\n")[2]:
        return dict(json.loads(written))
    hint = "a state may have ended it, or memory ran out; 'dnsb logs' shows what the minion said"
    raise error(f"the job on '{minion.name}' ended with no result. {held.stderr}".strip(), hint=hint)
