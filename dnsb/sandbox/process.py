"""The child process, as its parent sees it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from selectors import EVENT_READ, DefaultSelector
from time import monotonic
from typing import Any

from dnsb.core.paths import PACKAGE

# What an interpreter may need in order to start. A script's `env` is served by the parent.
_KEPT_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")


class Child:
    def __init__(self, folder: Path, mib: int, trusted: bool) -> None:

        environment = {
            name: value for name, value in os.environ.items() if trusted or name in _KEPT_VARIABLES
        }
        path = [*(os.path.abspath(entry) for entry in sys.path), str(PACKAGE.parent)]
        # A fixed hash seed gives sets the same order in every build.
        environment.update(PYTHONPATH=os.pathsep.join(path), PYTHONHASHSEED="0", PYTHONUTF8="1")
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "dnsb.sandbox.child",
                str(mib),
                "trusted" if trusted else "confined",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder if folder.is_dir() else None,
            env=environment,
        )
        assert self._process.stdin and self._process.stdout
        self._to, self._from = self._process.stdin, self._process.stdout
        self._selector = DefaultSelector()
        self._selector.register(self._from, EVENT_READ)
        self._received = bytearray()

    def send(self, message: object) -> None:
        # If the child has gone, its last words, or their lack, tell `receive` why.
        with suppress(BrokenPipeError):
            self._to.write(json.dumps(message).encode() + b"\n")
            self._to.flush()

    def receive(self, deadline: float | None) -> list[Any]:
        """The next message. Raises TimeoutError at the deadline, and EOFError if the child has gone."""
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            if not self._selector.select(deadline and min(deadline - monotonic(), 86_400)):
                raise TimeoutError
            data = os.read(self._from.fileno(), 1 << 16)
            if not data:
                raise EOFError
            self._received += data
        message: list[Any] = json.loads(self._received[:end])
        del self._received[: end + 1]
        return message

    def end(self) -> str:
        """Ends the process, and says how it ended."""
        self._process.kill()
        status = self._process.wait()
        self._selector.close()
        self._from.close()
        with suppress(BrokenPipeError):
            self._to.close()
        return f"signal {-status}" if status < 0 else f"exit status {status}"
