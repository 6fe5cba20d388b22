"""Gives what a new `puppet agent --test` or `puppet apply` would, without loading Puppet anew.

The programs are warm.rb, which forks for each run, and observer.rb, which tells what happened in one.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from dnsb.core.files import File, Tree
from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import error
from dnsb.images.agents import classifier
from dnsb.images.puppet import secrets
from dnsb.images.puppet.nodes import HOME, is_masterless, puppet_options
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
mkdir -p {_WORK}; rm -f {_ANSWER}; (umask 077; cat > {_ANSWER}.question)
export DNSB_ANSWER={_ANSWER} RUBYOPT="-r{HOME}/observer.rb $RUBYOPT"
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


def files(context: Context, *names: str) -> Tree:
    """Ruby programs of dnsb's, by their paths in a container."""
    return {
        f"{HOME}/{name}": File(context.inputs.file(TEMPLATES / "puppet" / name).data, effect="live")
        for name in names
    }


def classifier_options(service: Service) -> list[str]:
    """For a masterless node. In puppet.conf, they would add its classes to every `puppet apply`."""
    if puppet_options(service).classifier is None:
        return []
    return ["--node_terminus=exec", f"--external_nodes={classifier.command(HOME)}"]


def run_puppet(
    running: RunningLab,
    agent: Service,
    purpose: Purpose,
    *options: str,
    question: Mapping[str, Any] = {},
) -> Report:
    """What the observer saw, with the agent's `exit_status`, its `output`, and the last that it `said`.

    `question` is for apply.rb. Its `manifest` is a path.
    """
    if is_masterless(agent):
        # With empty code, Puppet takes the environment's main manifest.
        code = [question["manifest"]] if question.get("manifest") else ["--execute", ""]
        words = ["apply", *classifier_options(agent), *code]
    else:
        # A cached catalog would be that of earlier code. --test already rules it out after a failure.
        words = ["agent", "--no-use_cached_catalog"]
    words += ["--test", "--color=false", *options, *(() if purpose == "apply" else _LOOKING)]
    result = _run(running, agent, words, {**question, "purpose": purpose})
    said = "\n".join(result.stderr.strip().splitlines()[-10:])
    try:
        report = {**json.loads(result.stdout), "exit_status": result.code, "said": said}
        report["output"] = result.stderr
    except ValueError:
        hint = "this node's 'puppet' command must pass RUBYOPT on" if result.code in (0, 2) else None
        message = f"the agent exited with status {result.code} and no report\n{said}"
        raise error(message.strip(), hint=hint) from None
    secrets.learn(report["declared"].values(), report["compile_log"])
    return report


def _run(running: RunningLab, agent: Service, words: list[str], question: Mapping[str, Any]) -> Result:
    if agent.image.generated:
        paths = {"work": _WORK, "lock": _LOCK, "answer": _ANSWER, "pid": _PID}
        worker = ["ruby", f"{HOME}/warm.rb", words[0]]
        answer = running.ask(agent.name, worker, {"words": words, "question": question, **paths})
        if not answer.get("cold") and not answer.get("stale"):
            return Result(answer["code"], answer["answer"], answer["said"])
    command = ["flock", "--close", _LOCK, "sh", "-c", _COLD, "sh", *words]
    return running.exec(agent.name, command, stdin=json.dumps(question).encode())


def interrupt(running: RunningLab, agent: Service) -> None:
    running.exec(agent.name, ["sh", "-c", _KILL])
