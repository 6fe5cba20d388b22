"""The `run` check."""

from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING

from dnsb.core.events import NodeResult
from dnsb.core.model import Lab
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import error
from dnsb.core.schema import integer, one_or_list, text
from dnsb.core.secrets import SECRETS
from dnsb.core.values import Map, listed
from dnsb.core.words import grouped
from dnsb.images.agents.hints import with_script_hints
from dnsb.interfaces.check import NODE, CheckKind, Outcome
from dnsb.runtime.base import TIMED_OUT, Result

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_SHOWN_LINES = 10
_SHOWN_WIDTH = 300
# Without one of these, a pattern that matches no text at all matches at the start of any.
_LOOKS_AROUND = re.compile(r"\$|\\[bBZz]|\(\?<?[=!]")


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
        for key in ("contains", "matches"):
            if key in check and not (listed(check[key]) and all(listed(check[key]))):
                raise error(f"'{key}' is empty, so any output would pass", check.key(key))
        for rule in listed(check.get("matches")):
            try:
                re.compile(rule)
            except (re.error, OverflowError, RecursionError) as failure:
                hint = "to look for plain text, use 'contains'"
                raise error(f"'matches' is not a regular expression: {failure}", rule, hint) from None
            if re.match(rule, "") and not _LOOKS_AROUND.search(re.sub(r"(^|\.\*)\$$", r"\1", rule)):
                raise error(f"/{rule}/ matches any output, even none", rule, "for some output, write '.+'")

    def run(self, running: RunningLab, check: Map) -> Outcome:
        command = check["run"]
        argv = command if isinstance(command, list) else ["sh", "-c", command]
        seconds = self.timeout(check)

        def attempt(node: str) -> NodeResult:
            began = time.monotonic()
            detail = fault(check, running.exec(node, argv, timeout=seconds))
            detail = detail and with_script_hints(detail, running, node, " ".join(listed(command)))
            return NodeResult(node, not detail, detail, time.monotonic() - began)

        results = in_parallel(attempt, [service.name for service in self.nodes(running.lab, check)])
        for result in results:
            running.reporter.emit(result)
        faults = {result.node: result.detail for result in results}
        if not any(faults.values()):
            return Outcome(True, ", ".join(faults))
        return Outcome(False, "\n".join(f"{nodes}:\n{text}" for nodes, text in grouped(faults)))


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
    lines = [line[:_SHOWN_WIDTH] for line in SECRETS.hide(output).rstrip().splitlines()]
    if len(lines) > _SHOWN_LINES:
        lines = [f"({len(lines) - _SHOWN_LINES} earlier lines)", *lines[-_SHOWN_LINES:]]
    shown = "output:" + "".join(f"\n  | {line}" for line in lines) if lines else "no output"
    wanted = f", output {' and '.join(missing)}" if missing else ""
    hint = "\nhint: 'timeout' gives it more time" if result.code == TIMED_OUT else ""
    return f"expected: exit {code}{wanted}\nactual:   exit {result.code}, {shown}{hint}"


RUN = RunCheck()
