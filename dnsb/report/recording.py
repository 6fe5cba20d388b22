"""Reads the events of one test, and keeps what its reports need, however far the lab gets."""

from __future__ import annotations

from dnsb.core.events import (
    AgentRun,
    Built,
    CheckResult,
    CheckStarted,
    CodeWarning,
    Error,
    Event,
    Finished,
    NodeResult,
    Summary,
    Topology,
    as_data,
)
from dnsb.report import remarks

_JSON_KEYS = ("name", "ok", "detail", "tries", "nodes", "used", "applied", "skipped", "warnings")


class Recording:
    def __init__(self, name: str) -> None:
        """`name` stands for the lab's if that does not build."""
        self.name = name
        self.topology: Topology | None = None
        self.results: list[CheckResult] = []
        # By the check's number: what its last try did and found on each node.
        self.on_nodes: dict[int, list[AgentRun | NodeResult]] = {}
        self.seconds = 0.0
        self.stand_ins: list[str] = []
        # Those of the build and of the start. Each check has its own.
        self.warnings: list[str] = []
        self.summary = Summary(name, 0, 0, 0)
        self._attempt: list[AgentRun | NodeResult] = []
        self._has_begun = False

    def __call__(self, event: Event) -> None:
        match event:
            case Built():
                self.name, self.stand_ins = event.lab, list(event.stand_ins)
                self.warnings += (warning.as_problem().render() for warning in event.warnings)
            case CodeWarning() if not self._has_begun:
                self.warnings.append(str(event))
            case Summary():
                self.summary = event
            case Topology():
                self.topology = event
            case CheckStarted():
                self._attempt, self._has_begun = [], True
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

    def remarks(self) -> list[str]:
        """About the test as a whole."""
        covered = [remarks.coverage(self.summary)] if self.summary.total else []
        return [*covered, *map(remarks.stand_in, self.stand_ins), *self.warnings]

    def as_json(self) -> dict[str, object]:
        checks = [{key: as_data(getattr(result, key)) for key in _JSON_KEYS} for result in self.results]
        return {
            "ok": all(result.ok for result in self.results),
            "checks": checks,
            **{key: getattr(self.summary, key) for key in ("nodes", "used", "applied")},
            "stand_ins": self.stand_ins,
            "warnings": self.warnings,
        }
