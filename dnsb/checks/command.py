"""The `run` check."""

from __future__ import annotations

import re
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from dnsb.core.events import NodeResult
from dnsb.core.model import Lab
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import error
from dnsb.core.schema import integer, one_or_list, text
from dnsb.core.values import Map, listed
from dnsb.core.words import grouped, some
from dnsb.interfaces.check import NODE, CheckKind, Outcome, has_own_timeout

if TYPE_CHECKING:
    from dnsb.runtime.base import Result
    from dnsb.runtime.running import RunningLab

_SHOWN_LINES = 10
_SHOWN_WIDTH = 300
# A short `timeout` means few retries. It should not cut the one attempt short on a busy machine.
_LEAST_SECONDS = 5
# After an agent's run has failed, the services of the other nodes have this long to come up.
_GRACE_SECONDS = 5


class RunCheck(CheckKind):
    name = "run"
    keys = {
        "run": one_or_list(text(), "A shell command, or a list of arguments."),
        "node": NODE,
        "exit": integer("The exit status; 0 by default.", maximum=255),
        "contains": one_or_list(text(), "Text that the output holds."),
        "matches": one_or_list(text(), "Regular expressions that match in the output."),
    }
    required = ("node",)

    def verify(self, lab: Lab, check: Map) -> None:
        super().verify(lab, check)
        if not "".join(listed(check["run"])).strip():
            raise error("'run' needs a command", check.key("run"))
        for rule in listed(check.get("matches")):
            try:
                re.compile(rule)
            except (re.error, OverflowError, RecursionError) as failure:
                hint = "to look for plain text, use 'contains'"
                raise error(f"'matches' is not a regular expression: {failure}", rule, hint) from None

    def run(self, running: RunningLab, check: Map) -> Outcome:
        command = check["run"]
        argv = command if isinstance(command, list) else ["sh", "-c", command]
        seconds = max(_LEAST_SECONDS, self.timeout(check))

        def attempt(node: str) -> NodeResult:
            began = time.monotonic()
            detail = fault(check, running.exec(node, argv, timeout=seconds))
            return NodeResult(node, not detail, detail, time.monotonic() - began)

        results = in_parallel(attempt, [service.name for service in self.nodes(running.lab, check)])
        for result in results:
            running.reporter.emit(result)
        faults = {result.node: result.detail for result in results}
        if not any(faults.values()):
            return Outcome(True, ", ".join(faults))
        detail = "\n".join(f"{nodes}:\n{text}" for nodes, text in grouped(faults))
        if not has_own_timeout(check) and (
            cause := _unconverged(running, {node for node in faults if faults[node]})
        ):
            return Outcome(False, f"{detail}\nnot tried further, as 'converge' failed on {some(cause)}", True)
        return Outcome(False, detail)


def _unconverged(running: RunningLab, failing: Collection[str]) -> list[str]:
    """The nodes whose failed runs make waiting useless. A command on one node often asks another."""
    failed = running.journal.failed_nodes()
    causes = failed if running.journal.quiet_for() > _GRACE_SECONDS else failed.intersection(failing)
    return [name for name in running.lab.services if name in causes]


def fault(check: Map, result: Result) -> str:
    """Expected beside actual, or nothing if they agree."""
    code = int(check.get("exit") or 0)
    output = result.output
    missing = [f"containing {str(part)!r}" for part in listed(check.get("contains")) if part not in output]
    missing += [
        f"matching /{rule}/" for rule in listed(check.get("matches")) if not re.search(rule, output, re.M)
    ]
    if result.code == code and not missing:
        return ""
    lines = [line[:_SHOWN_WIDTH] for line in output.rstrip().splitlines()]
    if len(lines) > _SHOWN_LINES:
        lines = [f"({len(lines) - _SHOWN_LINES} earlier lines)", *lines[-_SHOWN_LINES:]]
    shown = "output:" + "".join(f"\n  | {line}" for line in lines) if lines else "no output"
    wanted = f", output {' and '.join(missing)}" if missing else ""
    return f"expected: exit {code}{wanted}\nactual:   exit {result.code}, {shown}"


RUN = RunCheck()
