"""A running lab, as the `dnsb_lab` pytest fixture hands it to a test."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dnsb.checks.runner import Verdict
from dnsb.images.dns.dig import Reply, query
from dnsb.runtime.base import Result
from dnsb.runtime.running import RunningLab
from dnsb.runtime.update import Changes
from dnsb.workflow import Workflow


@contextmanager
def started(path: Path, *, keep: bool = False) -> Iterator[LiveLab]:
    workflow = Workflow(path)
    with workflow.borrowed(keep=keep) as running:
        yield LiveLab(path, workflow, running)


class LiveLab:
    def __init__(self, path: Path, workflow: Workflow, running: RunningLab) -> None:
        self.path = path
        self._workflow = workflow
        self.running = running

    def update(self) -> Changes:
        """Builds the lab file again, and returns when the containers have caught up."""
        self.running = self._workflow.open()
        return self._workflow.up(self.running).changes

    def reset(self, *nodes: str) -> None:
        """Gives these services, or all, a fresh disk, and returns when they are ready."""
        self.running.reset(nodes)

    def run(
        self,
        node: str,
        command: str | Sequence[str],
        *,
        stdin: bytes | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Runs a shell command, or a list of arguments, in a service."""
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        return self.running.exec(node, argv, stdin=stdin, timeout=timeout)

    def dig(self, name: str, rdtype: str = "A", *, via: str, **switches: Any) -> Reply:
        """Asks the service `via`. The switches are `recurse`, `dnssec`, `validate`, `tcp` and `timeout`."""
        return query(self.running, via, name, rdtype, **switches)

    def address(self, node: str) -> str | None:
        return self.running.running(node).address

    def logs(self, node: str, tail: int | None = None) -> str:
        return self.running.logs(node, tail)

    def check(self) -> list[Verdict]:
        """Runs the lab's own `checks:`, and fails the test if one of them fails."""
        __tracebackhide__ = True
        verdicts = self._workflow.check(self.running)
        if failed := [f"{verdict.name}\n{verdict.detail}" for verdict in verdicts if not verdict.ok]:
            raise AssertionError("\n\n".join(failed))
        return verdicts
