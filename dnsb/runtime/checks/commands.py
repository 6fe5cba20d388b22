"""The `run` check."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from dnsb.doc import Map, listed
from dnsb.runtime.checks import timeout_of
from dnsb.runtime.checks.outcome import Outcome
from dnsb.runtime.deployment import in_parallel
from dnsb.runtime.execute import Result

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_SHOWN_LINES = 10
_SHOWN_WIDTH = 300
# A short `timeout` means few retries. It should not cut the one attempt short on a busy machine.
_LEAST_SECONDS = 5


def check_run(running: RunningLab, check: Map) -> Outcome:
    command = check["run"]
    argv = command if isinstance(command, list) else ["sh", "-c", command]
    seconds = max(_LEAST_SECONDS, timeout_of(check))
    nodes = [service.name for service in running.lab.select(listed(check["node"]))]
    results = in_parallel(lambda node: running.exec(node, argv, timeout=seconds), nodes)
    faults = [
        f"{node}:\n{found}"
        for node, result in zip(nodes, results, strict=True)
        if (found := fault(check, result))
    ]
    return Outcome(not faults, "\n".join(faults) or ", ".join(nodes))


def fault(check: Map, result: Result) -> str:
    """Expected beside actual, or nothing if they agree."""
    code = int(check.get("exit") or 0)
    output = result.output
    missing = [f"containing {str(text)!r}" for text in listed(check.get("contains")) if text not in output]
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
