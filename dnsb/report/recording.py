"""Reads the events of one test, and keeps what its reports need, however far the lab gets."""

from __future__ import annotations

from collections.abc import Iterator

from dnsb.core.event_json import as_data
from dnsb.core.events import (
    AgentRun,
    Built,
    CheckResult,
    CheckStarted,
    CodeWarning,
    Coverage,
    Error,
    Event,
    Finished,
    InVariant,
    NodeResult,
    Summary,
    Topology,
    VariantResult,
    Variants,
)
from dnsb.report import remarks

_JSON_KEYS = ("name", "ok", "detail", "tries", "nodes", "used", "applied", "skipped", "warnings", "rebooted")
_ITEM_KEYS = ("kind", "name", "place")


class Recording:
    def __init__(self, name: str, variant: str | None = None) -> None:
        """`name` stands for the lab's if that does not build."""
        self.name = name
        self.variant = variant
        # With a matrix, each variant has a recording of its own.
        self.variants: dict[str, Recording] = {}
        self.verdict: VariantResult | None = None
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
        self._coverage: Coverage | None = None

    def __call__(self, event: Event) -> None:
        match event:
            case Variants():
                self.variants = {name: Recording(self.name, name) for name in event.names}
            case InVariant():
                self.variants[event.variant](event.event)
            case VariantResult():
                self.variants[event.variant].verdict = event
            case Built():
                self.name, self.stand_ins = event.lab, list(event.stand_ins)
                self.warnings += (warning.as_problem().render() for warning in event.warnings)
            case CodeWarning() if not self._has_begun:
                self.warnings.append(str(event))
            case Summary():
                self.summary = event
            case Coverage():
                self._coverage = event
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
                detail = f"not run: {detail}" if self.variant and not self.results else detail
                self.results.append(
                    CheckResult(len(self.results) + 1, "the lab runs", "lab", False, detail, 0)
                )
            case Finished():
                self.seconds = event.seconds

    @property
    def parts(self) -> list[Recording]:
        """Those that have results: the variants', or else just this one."""
        return [*self.variants.values(), *([self] if self.results or not self.variants else ())]

    @property
    def verdicts(self) -> list[VariantResult]:
        return [part.verdict for part in self.parts if part.verdict]

    def coverage(self) -> Coverage | None:
        """What one variant has reached is reached."""
        events = [part._coverage for part in self.parts if part._coverage]
        reached = {tuple(item) for event in events for item in event.reached}
        unreached = {tuple(item) for event in events for item in event.unreached} - reached
        return Coverage(sorted(reached), sorted(unreached)) if events else None

    def remarks(self) -> list[str]:
        """About the test as a whole."""
        covered = [remarks.coverage(self.summary)] if self.summary.total else []
        if not self.variant and (coverage := self.coverage()):
            covered += remarks.unreached(coverage)
        return [*covered, *map(remarks.stand_in, self.stand_ins), *self.warnings]

    def as_json(self) -> dict[str, object]:
        parts = self.parts

        def joined(lists: Iterator[list[str]]) -> list[str]:
            return list(dict.fromkeys(item for items in lists for item in items))

        coverage = self.coverage()
        unreached = coverage and [dict(zip(_ITEM_KEYS, item, strict=True)) for item in coverage.unreached]
        return {
            "ok": all(result.ok for part in parts for result in part.results),
            "checks": [entry for part in parts for entry in part._json_checks()],
            "variants": as_data(self.verdicts),
            "nodes": joined(list(part.summary.nodes) for part in parts),
            "used": joined(list(part.summary.used) for part in parts),
            "applied": sum(part.summary.applied for part in parts),
            "stand_ins": joined(part.stand_ins for part in parts),
            "warnings": joined(part.warnings for part in parts),
            **({"unreached": unreached} if coverage else {}),
        }

    def _json_checks(self) -> Iterator[dict[str, object]]:
        """A check's cases follow it, with the same keys and some more."""

        def entry(result: CheckResult) -> dict[str, object]:
            return {key: as_data(getattr(result, key)) for key in _JSON_KEYS} | {"variant": self.variant}

        for result in self.results:
            compiles = {"compiles": list(map(remarks.compile_as_json, result.compiles))}
            yield entry(result._replace(detail=result.account)) | (compiles if result.compiles else {})
            for case in result.cases:
                own = CheckResult(0, case.name, result.kind, case.ok, case.detail, 0, nodes=[case.node])
                file, line = remarks.file_and_line(case)
                yield entry(own) | {"check": result.name, "status": case.status, "file": file, "line": line}
