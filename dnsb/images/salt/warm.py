"""Gives what a new salt-call would, without loading Salt anew. The programs are in templates/salt/warm."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from uuid import uuid4

from dnsb.core.files import File, Tree
from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import LabError, error
from dnsb.core.secrets import SECRETS
from dnsb.images.salt import secrets
from dnsb.images.salt.options import lab_masters, minion_id
from dnsb.images.salt.settings import HOME, PYTHON

if TYPE_CHECKING:
    from dnsb.context import Context
    from dnsb.runtime.running import RunningLab

PROGRAMS = f"{HOME}/dnsb"
# For `module_dirs`. Salt would load a program that lay in this folder itself as a module.
EXTENSIONS = f"{PROGRAMS}/extensions"
LOG_HANDLERS = f"{PROGRAMS}/log_handlers"
# After this long with no return, the job's ticket tells whether it has begun.
_RETURN_SECONDS = 5
_TAKE_BACK = '[ -s "$0" ] && cat "$0" || echo taken > "$0"'
# For a minion whose settings are the user's own file, and so do not name the folder.
_WITH_MODULE = ("--module-dirs", EXTENSIONS)
# By container: the `pid_file` of the call under way, and the Python of an image that dnsb did not make.
_under_way: dict[str, str] = {}
_pythons: dict[str, str] = {}


class Call(NamedTuple):
    """Functions named `dnsb.*` are in templates/salt/warm/extensions."""

    function: str
    arguments: Mapping[str, Any] = {}
    # Whether it works on a copy of the minion's cache, and so leaves no module or grain behind.
    look: bool = False
    # Whether the tree's modules are fetched first. "again" does so only on a minion that has done it before.
    sync: Literal["never", "again", "always"] = "never"
    # Whether it waits for a run that is under way.
    wait: bool = True
    # After so many seconds it is killed. With 0, never.
    limit: int = 0
    # Whether Salt's debug output is kept.
    verbose: bool = False


class CallResult(NamedTuple):
    """What the `Observer` in the minion reports. `notes` are those of the master too."""

    code: int
    stdout: str
    stderr: str
    notes: Sequence[Mapping[str, Any]]
    # None if the function did not return.
    value: Any = None
    # Of a run: the SLS of each state by its tag, and whether Salt was in its test mode.
    states: Mapping[str, str | None] = {}
    test: bool = False
    # The same for the states that `state.disable` took out of the run.
    disabled: Mapping[str, str | None] = {}
    mine_fails: bool = False
    log: str = ""


def files(context: Context) -> Tree:
    tree = context.inputs.tree(TEMPLATES / "salt" / "warm")
    return {
        f"{PROGRAMS}/{name}": File(file.data, effect="live")
        for name, file in tree.items()
        if name.endswith(".py")
    }


def salt_call(running: RunningLab, minion: Service, call: Call) -> CallResult:
    """As a job that the master publishes. If the daemon does not take that, or there is none, in a worker."""
    # Salt reads each value as YAML, so JSON keeps an SLS named `no` or `1.10` as text.
    words = [f"{name}={json.dumps(value)}" for name, value in call.arguments.items() if value is not None]
    name, container = uuid4().hex, running.running(minion.name).id
    request: dict[str, Any] = call._asdict() | {
        "arguments": words,
        "ticket": f"/dev/shm/.dnsb-job-{name}",
        "pid_file": f"/dev/shm/.dnsb-pid-{name}",
        "tuned": minion.image.generated,
    }
    _under_way[container] = request["pid_file"]
    master = running.context.shared(lab_masters).master.get(minion.name)
    answer: Any = None
    notes: list[Any] = []
    if master:
        answer, notes = _ask_master(running, master, minion, request if minion.image.generated else {})
    if not answer:
        answer = master and minion.image.generated and _take_back(running, minion, request["ticket"])
        options = ["--log-level=error", *(_WITH_MODULE if call.function.startswith("dnsb.") else ())]
        worker = [python_of(running, minion), f"{PROGRAMS}/local.py"]
        answer = answer or running.ask(
            minion.name, worker, request | {"words": [*options, call.function, *words]}
        )
        # Only a job that was published is sure to have begun with no older notes.
        notes = notes if minion.image.generated else []
        notes += _ask_master(running, master, minion, {})[1] if master else []
    given = CallResult(**{key: value for key, value in answer.items() if key in CallResult._fields})
    SECRETS.add(
        [*answer.get("secrets", ()), *(note["message"] for note in notes if note["level"] == "secret")]
    )
    SECRETS.add_named([call.arguments, answer.get("pillars")])
    for state in answer.get("low", ()):
        secrets.learn(state)
    return given._replace(notes=[*(note for note in notes if note["level"] != "secret"), *given.notes])


def _ask_master(
    running: RunningLab, master: Service, minion: Service, job: Mapping[str, Any]
) -> tuple[Any, list[Any]]:
    """The answer to the job, if there is one in time, and the master's notes on this minion."""
    with suppress(LabError):
        request = {**job, "minion": minion_id(minion), "seconds": _RETURN_SECONDS}
        reply = running.ask(master.name, [python_of(running, master), f"{PROGRAMS}/publisher.py"], request)
        return reply["answer"], reply["notes"]
    return None, []


def _take_back(running: RunningLab, minion: Service, ticket: str) -> Any:
    """Waits for the answer of a job that has begun. None if it has not, and now never will."""
    held = running.exec(minion.name, ["flock", ticket, "sh", "-c", _TAKE_BACK, ticket])
    if held.code == 0 and not held.stdout:
        return None
    if written := held.stdout.partition("\n")[2]:
        return json.loads(written)
    hint = "a state may have ended it, or memory ran out; 'dnsb logs' shows what the minion said"
    raise error(f"the job on '{minion.name}' ended with no result. {held.stderr}".strip(), hint=hint)


def interrupt(running: RunningLab, minion: Service) -> None:
    if pid_file := _under_way.get(running.running(minion.name).id):
        running.exec(minion.name, [python_of(running, minion), f"{PROGRAMS}/interrupt.py", pid_file])


def python_of(running: RunningLab, service: Service) -> str:
    """The one that has Salt."""
    if service.image.generated:
        return PYTHON
    container = running.running(service.name).id
    if container not in _pythons:
        ask = ["salt-call", "--local", "--out=json", "grains.get", "pythonexecutable"]
        result = running.exec(service.name, ask)
        try:
            _pythons[container] = json.loads(result.stdout)["local"]
        except (ValueError, KeyError):
            message = f"salt-call failed on '{service.name}' with status {result.code}:\n{result.output}"
            raise error(message) from None
    return _pythons[container]
