"""Gives what a new `puppet agent --test` would, without loading Puppet anew. The program is warm.rb."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dnsb.core.files import File, Tree
from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.images.puppet.node import ALONE, LOCK
from dnsb.images.puppet.nodes import HOME
from dnsb.runtime.base import Result

if TYPE_CHECKING:
    from dnsb.context import Context
    from dnsb.runtime.running import RunningLab

_WORKER = f"{HOME}/warm.rb"
_REPORT = "/var/cache/puppet/state/last_run_report.yaml"
_COLD = f'rm -f {_REPORT}; puppet "$@" >&2; cat {_REPORT} 2>/dev/null'


def files(context: Context) -> Tree:
    return {_WORKER: File(context.inputs.file(TEMPLATES / "puppet" / "warm.rb").data, effect="live")}


def puppet_agent(running: RunningLab, agent: Service, options: Sequence[str]) -> Result:
    """Its `stdout` is the run's report, if there is one, and its `stderr` what the agent printed."""
    words = ["agent", "--test", "--color=false", "--lastrunreport", _REPORT, *options]
    if agent.image.generated:
        request = {"words": words, "lock": LOCK, "report": _REPORT}
        answer = running.ask(agent.name, ["ruby", _WORKER], request)
        if not answer.get("cold") and not answer.get("stale"):
            return Result(answer["code"], answer["report"], answer["said"])
    return running.exec(agent.name, [*ALONE, "sh", "-c", _COLD, "sh", *words])
