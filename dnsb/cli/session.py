"""The `Session` that each command is handed."""

from __future__ import annotations

from argparse import Namespace
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dnsb.runtime.deployment import Deployment
    from dnsb.runtime.running import RunningLab
    from dnsb.workflow import Workflow


class LabSession:
    def __init__(self, args: Namespace) -> None:
        self._args = args
        self._running: RunningLab | None = None

    def open(self) -> RunningLab:
        self._running = self._running or self._workflow.open()
        return self._running

    def start(self) -> RunningLab:
        return self._workflow.up(self.open())

    def find(self) -> Deployment:
        return self._workflow.find()

    @cached_property
    def _workflow(self) -> Workflow:
        from dnsb.cli.stream import workflow_for

        return workflow_for(self._args)
