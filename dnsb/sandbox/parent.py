"""Runs a lab's scripts, in one child process that has limits and no access of its own.

The two sides exchange lines of JSON. This side sends a job, then answers the child's requests (a file, a
variable, a printed line) until it says how the job ended.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

from dnsb.core.inputs import Inputs
from dnsb.core.problems import LabError, error, position
from dnsb.core.values import Text
from dnsb.sandbox.access import Access
from dnsb.sandbox.disk import Disk, Writable
from dnsb.sandbox.memory import TEMP, MemoryFiles
from dnsb.sandbox.process import Child

# The child stops itself on time, and can then name the line. It is killed only if it fails to.
_GRACE_SECONDS = 1.0


class Sandbox:
    def __init__(
        self, inputs: Inputs, *, seconds: float, mib: int, trusted: bool, say: Callable[[str], None]
    ) -> None:
        self.written: set[Path] = set()
        self.temp = MemoryFiles(TEMP)
        self._inputs = inputs
        self._seconds = seconds
        self._mib = mib
        self._trusted = trusted
        self._say = say
        self._child: Child | None = None
        # A script that many services inherit must not use up its time once for each of them.
        self._stopped: dict[str, LabError] = {}

    def close(self) -> None:
        """Ends the process. Another script starts a new one, and still finds `temp`."""
        if self._child:
            self._child.end()
            self._child = None

    def run(
        self,
        script: Text,
        variables: dict[str, Any],
        *,
        want: Sequence[str] = (),
        label: str = "script",
        output_dir: Path | None = None,
        below: str = "",
        keys: MemoryFiles | None = None,
    ) -> dict[str, Any]:
        """Runs `script`, and returns its `want`ed variables as plain data. One that is not set is None.

        It may write in `output_dir`, of which it is told the folder `below`. `keys` is its `key:/`.
        """
        if script in self._stopped:
            raise self._stopped[script].with_traceback(None)
        variables = {**variables, "workdir": str(self._inputs.root)}
        output = Writable(output_dir, output_dir / below) if output_dir else None
        if output:
            variables["output_dir"] = str(output.start)
        access = Access(self._inputs, Disk(self._inputs, script, output, self.written), self.temp, keys)
        job = {"source": script, "variables": variables, "want": list(want), "seconds": self._seconds}
        try:
            kind, *details = self._converse(job, access)
        except BaseException:
            self.close()
            raise
        if kind == "done":
            values: dict[str, Any] = details[0]
            return values
        line, message, hint = details
        at = script.line_pos(line) if line and position(script) else position(script)
        if line and at == position(script) and "\n" in script.strip():
            label = f"{label}, in its line {line},"
        if kind == "failed":
            raise error(f"{label} failed: {message}", at, hint)
        self.close()
        message, hint = self._limit(kind, message)
        self._stopped[script] = error(f"{label} {message}", at, hint)
        raise self._stopped[script]

    def _converse(self, job: dict[str, Any], access: Access) -> list[Any]:
        """The job's last message: ["done", values], or [kind, line, message, hint]."""
        child = self._child = self._child or Child(self._inputs.root, self._mib, self._trusted)
        try:
            child.send(job)
            # Starting Python and reading the job are not the script's time.
            message = child.receive(None)
            deadline = monotonic() + self._seconds + _GRACE_SECONDS
            while message[0] in ("started", "print", "ask"):
                if message[0] == "print":
                    self._say(message[1])
                elif message[0] == "ask":
                    child.send(access.answer(message[1], message[2]))
                message = child.receive(deadline)
            return message
        except TimeoutError:
            return ["time", 0, "", None]
        except EOFError:
            return ["died", 0, child.end(), None]

    def _limit(self, kind: str, detail: str) -> tuple[str, str]:
        if kind == "time":
            hint = "look for an endless loop, or raise the limit with --script-seconds"
            return f"ran longer than the limit of {self._seconds:g} s", hint
        if kind == "memory":
            return f"needed more memory than the limit of {self._mib} MiB", "--script-memory raises the limit"
        return f"ended its process ({detail})", "if it ran out of memory, --script-memory raises the limit"
