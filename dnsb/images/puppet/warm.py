"""Gives what a new `puppet agent --test` would, without loading Puppet anew.

The programs are warm.rb, which forks for each run, and observer.rb, which tells what happened in one.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Literal

from dnsb.core.files import File, Tree
from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import error
from dnsb.images.puppet import secrets
from dnsb.images.puppet.nodes import HOME
from dnsb.images.puppet.report import Report
from dnsb.runtime.base import Result

if TYPE_CHECKING:
    from dnsb.context import Context
    from dnsb.runtime.running import RunningLab

# observer.rb says what each does.
Purpose = Literal["apply", "facts", "publish", "order"]

_WORK = "/run/dnsb-puppet"
# Puppet refuses a second run at the same time, so each of dnsb's waits its turn.
_LOCK = f"{_WORK}.lock"
_ANSWER = f"{_WORK}.json"
_PID = f"{_WORK}.pid"
# All that a run writes by itself. A run that only looks has its own, so that it prepares no later run.
_OWN_PATHS = {
    "libdir": "lib",
    "plugindest": "lib",
    "pluginfactdest": "facts.d",
    "localedest": "locales",
    "client_datadir": "client_data",
    "statefile": "state.yaml",
    "transactionstorefile": "transactionstore.yaml",
    "lastrunfile": "last_run_summary.yaml",
    "agent_catalog_run_lockfile": "run.lock",
    "agent_disabled_lockfile": "disabled.lock",
}
_LOOKING = (
    *(f"--{setting}={_WORK}/{name}" for setting, name in _OWN_PATHS.items()),
    *("--no-write_catalog_summary", "--no-graph", "--no-resubmit_facts"),
)
_COLD = f"""
mkdir -p {_WORK}; rm -f {_ANSWER}
export DNSB_PURPOSE=$0 DNSB_ANSWER={_ANSWER} RUBYOPT="-r{HOME}/observer.rb $RUBYOPT"
sh -c 'echo $$ > {_PID}; exec puppet "$@"' sh "$@" >&2; status=$?
rm -f {_PID}; cat {_ANSWER} 2>/dev/null; exit $status
"""
# Puppet gives each command a session of its own, which also holds what that has put into the background.
_KILL = f"""
end() {{
    kill -STOP $1
    for child in $(pgrep -P $1); do end $child; done
    kill -KILL $1 $(pgrep -s $1)
}}
[ ! -s {_PID} ] || end $(cat {_PID})
"""


def files(context: Context) -> Tree:
    return {
        f"{HOME}/{name}": File(context.inputs.file(TEMPLATES / "puppet" / name).data, effect="live")
        for name in ("warm.rb", "observer.rb")
    }


def puppet_agent(running: RunningLab, agent: Service, purpose: Purpose, *options: str) -> Report:
    """What the observer saw, with the agent's `exit_status` and the last that it `said`."""
    # A cached catalog would be that of earlier code. --test already rules it out after a failure.
    words = ["agent", "--test", "--color=false", "--no-use_cached_catalog", *options]
    result = _run(running, agent, purpose, [*words, *(() if purpose == "apply" else _LOOKING)])
    said = "\n".join(result.stderr.strip().splitlines()[-10:])
    try:
        report = {**json.loads(result.stdout), "exit_status": result.code, "said": said}
    except ValueError:
        hint = "this node's 'puppet' command must pass RUBYOPT on" if result.code in (0, 2) else None
        message = f"the agent exited with status {result.code} and no report\n{said}"
        raise error(message.strip(), hint=hint) from None
    secrets.learn(report["declared"].values(), report["compile_log"])
    return report


def _run(running: RunningLab, agent: Service, purpose: Purpose, words: list[str]) -> Result:
    if agent.image.generated:
        paths = {"work": _WORK, "lock": _LOCK, "answer": _ANSWER, "pid": _PID}
        answer = running.ask(
            agent.name, ["ruby", f"{HOME}/warm.rb"], {"words": words, "purpose": purpose, **paths}
        )
        if not answer.get("cold") and not answer.get("stale"):
            return Result(answer["code"], answer["answer"], answer["said"])
    return running.exec(agent.name, ["flock", "--close", _LOCK, "sh", "-c", _COLD, purpose, *words])


def interrupt(running: RunningLab, agent: Service) -> None:
    running.exec(agent.name, ["sh", "-c", _KILL])
