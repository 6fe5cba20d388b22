"""The page's buttons run dnsb itself, so each does exactly what its command does."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from dnsb.core.event_json import event_from_data
from dnsb.core.events import Diagnostic, Error, Finished, Reader
from dnsb.core.problems import error

# The commands that a page may run, with their flags. None of these reads or writes a file of its choosing.
ALLOWED = {
    "test": (),
    "converge": ("--dry-run",),
    "flush": (),
    "restart": (),
    "link": ("--delay", "--jitter", "--loss", "--rate", "--cut", "--clear"),
    "dig": ("--via", "--from", "--upstream", "--trace", "--why", "--tcp", "--json"),
}


class CommandResult(NamedTuple):
    line: str
    code: int
    stdout: str
    stderr: str
    # Of `converge`, which prints only the first line of each change.
    diffs: Sequence[str] = ()


def read_request(body: bytes) -> tuple[str, list[str]]:
    """The command and its arguments, if a page may run that."""
    asked = None
    with suppress(ValueError, TypeError, RecursionError):
        asked = {"arguments": [], **json.loads(body)}
    match asked:
        case {"command": str(command), "arguments": list(arguments), **others} if not others:
            if command not in ALLOWED:
                raise error(f"the page cannot run '{command}'", hint=f"it can run {', '.join(ALLOWED)}")
            for word in arguments:
                is_value = isinstance(word, str) and word.isprintable() and not word.startswith("-")
                if command == "test" or not (is_value or word in ALLOWED[command]):
                    raise error(f"the page cannot give {word!r} to '{command}'")
            return command, arguments
    raise error('send JSON such as {"command": "flush", "arguments": ["recursor"]}')


class CommandRunner:
    """Any thread may run one."""

    def __init__(self, lab: str, flags: Callable[[str, str], list[str]]) -> None:
        """`flags` gives those that `dnsb ui` passes on, for a command and a variant other than its own."""
        self.lab, self.flags = lab, flags
        # Now: later on, it may say that this process holds the lab's locks, which a child would then skip.
        self._environment = dict(os.environ)
        self._changed = threading.Condition()
        self._running: dict[subprocess.Popen[str], Callable[[], bool]] = {}
        self._is_closed = False

    def run(
        self,
        command: str,
        arguments: Sequence[str] = (),
        *,
        variant: str = "",
        reader: Reader | None = None,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> CommandResult:
        """`reader` gets the command's events, and its stdout is then empty."""
        words = [command, self.lab, *arguments, *self.flags(command, variant)]
        with self._changed:
            if self._is_closed or not is_wanted():
                raise error(f"'dnsb {command}' was called off")
            process = subprocess.Popen(
                # -P: a module in the user's folder must not stand in for one of dnsb's.
                [sys.executable, "-P", "-m", "dnsb", *words, *(["--events", "-"] if reader else [])],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                env=self._environment,
                # Ctrl-C comes through `close` alone: one from the terminal too would count as a second.
                start_new_session=True,
            )
            self._running[process] = is_wanted
        try:
            with process:
                out, err = _follow(process, reader) if reader else process.communicate()
        finally:
            with self._changed:
                del self._running[process]
                self._changed.notify_all()
        return CommandResult(shlex.join(["dnsb", *words]), process.returncode, out, err)

    def stop_unwanted(self) -> None:
        with self._changed:
            for process, is_wanted in self._running.items():
                if is_wanted is not _stopped and (self._is_closed or not is_wanted()):
                    self._running[process] = _stopped
                    with suppress(ProcessLookupError):
                        process.terminate()

    def close(self) -> None:
        """Each clears its containers away, as at Ctrl-C."""
        with self._changed:
            self._is_closed = True
            self.stop_unwanted()
            self._changed.wait_for(lambda: not self._running)


def _stopped() -> bool:
    """Marks a command that was told to end. A second signal would cut its clean-up short."""
    return False


def _follow(process: subprocess.Popen[str], reader: Reader) -> tuple[str, str]:
    assert process.stdout and process.stderr
    last = None
    with ThreadPoolExecutor(1) as pool:
        said = pool.submit(process.stderr.read)
        for line in process.stdout:
            # A command that is killed may end within a line.
            if line.endswith("\n"):
                reader(last := event_from_data(json.loads(line)))
    if not isinstance(last, Finished) or last.result == "interrupted":
        # The checks that it did get through must not pass for all.
        message = f"the command ended early, with status {process.wait()}\n{said.result()[-2000:]}"
        reader(Error([Diagnostic("error", message.strip(), None, None)]))
    return "", said.result()
