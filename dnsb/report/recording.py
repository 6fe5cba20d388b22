"""Reads the events of one test, and keeps what its reports need, however far the lab gets."""

from __future__ import annotations

from dnsb.core.events import (
    AgentRun,
    Built,
    CheckResult,
    CheckStarted,
    Error,
    Event,
    Finished,
    NodeResult,
    Topology,
)


class Recording:
    def __init__(self, name: str) -> None:
        """`name` stands for the lab's if that does not build."""
        self.name = name
        self.topology: Topology | None = None
        self.results: list[CheckResult] = []
        # By the check's number: what its last try did and found on each node.
        self.on_nodes: dict[int, list[AgentRun | NodeResult]] = {}
        self.seconds = 0.0
        self._attempt: list[AgentRun | NodeResult] = []

    def __call__(self, event: Event) -> None:
        match event:
            case Built():
                self.name = event.lab
            case Topology():
                self.topology = event
            case CheckStarted():
                self._attempt = []
            case AgentRun() | NodeResult():
                self._attempt.append(event)
            case CheckResult():
                self.results.append(event)
                self.on_nodes[event.number] = self._attempt
            case Error():
                # A lab that does not start must not look, to a CI system, like one with no results.
                detail = "\n".join(problem.as_problem().render() for problem in event.problems)
                self.results.append(
                    CheckResult(len(self.results) + 1, "the lab runs", "lab", False, detail, 0)
                )
            case Finished():
                self.seconds = event.seconds

    def as_json(self) -> dict[str, object]:
        checks = [{"name": result.name, "ok": result.ok, "detail": result.detail} for result in self.results]
        return {"ok": all(result.ok for result in self.results), "checks": checks}
