"""The results of a test as HTML: the page of `--html`, and the same body for `dnsb ui`."""

from __future__ import annotations

import time
from typing import NamedTuple

from dnsb.core import compile_table
from dnsb.core.events import AgentRun, CheckResult, NodeResult
from dnsb.core.words import plural
from dnsb.report import remarks
from dnsb.report.drawing import draw
from dnsb.report.page import render
from dnsb.report.recording import Recording
from dnsb.version import __version__

# With more failed nodes than this, each shows one line until it is opened.
_MOST_OPEN = 3


class _NodeCheck(NamedTuple):
    """One check on one node."""

    number: int
    check: CheckResult
    result: NodeResult
    runs: list[AgentRun]


class _NodeRow(NamedTuple):
    name: str
    visits: list[_NodeCheck]

    @property
    def failures(self) -> list[_NodeCheck]:
        return [visit for visit in self.visits if visit.result.detail]

    @property
    def runs(self) -> list[AgentRun]:
        """Of its first `converge` that failed, or else of the first."""
        return next((visit.runs for visit in (*self.failures, *self.visits) if visit.runs), [])

    @property
    def unsettled(self) -> bool:
        """Whether the second of `runs` is at fault."""
        return len(self.runs) > 1 and any(visit.runs for visit in self.failures)

    @property
    def seconds(self) -> float:
        return sum(visit.result.seconds for visit in self.visits)

    @property
    def summary(self) -> str:
        """One line on its first failure."""
        if not self.failures:
            return ""
        first = self.failures[0]
        if not first.runs:
            return first.check.name
        # The first line of a `converge` says only what the columns do.
        return first.result.detail.split("\n")[:2][-1]


def _nodes(test: Recording) -> list[_NodeRow]:
    """Those that failed come first; otherwise they are in the lab's order."""
    visits: dict[str, list[_NodeCheck]] = (
        {card.name: [] for card in test.topology.cards} if test.topology else {}
    )
    for check in test.results:
        runs: dict[str, list[AgentRun]] = {}
        for event in test.on_nodes.get(check.number, ()):
            node_runs = runs.setdefault(event.node, [])
            if isinstance(event, AgentRun):
                node_runs.append(event)
            else:
                visits.setdefault(event.node, []).append(_NodeCheck(check.number, check, event, node_runs))
    nodes = [_NodeRow(name, node_visits) for name, node_visits in visits.items() if node_visits]
    return sorted(nodes, key=lambda node: not node.failures)


def _lines(run: AgentRun) -> str:
    """What failed and what changed. Some agents' account of a failure has the changes in it already."""
    if run.ok:
        return "\n".join(run.changes) or run.detail
    said = set(run.detail.split("\n"))
    return "\n".join([run.detail, *(change for change in run.changes if change.split("\n")[0] not in said)])


def _as_one(test: Recording) -> Recording:
    """The variants' results in one list, each check and node with its variant's name."""
    if not test.variants:
        return test
    whole = Recording(test.parts[0].name)
    for part in test.parts:
        for result in part.results:
            number, mark = len(whole.results) + 1, f"{part.variant}: " if part.variant else ""
            whole.results.append(result._replace(number=number, name=mark + result.name))
            events = part.on_nodes.get(result.number, ())
            whole.on_nodes[number] = [event._replace(node=mark + event.node) for event in events]
        whole.warnings += (f"{part.variant}: {line}" for line in part.remarks())
    if coverage := test.coverage():
        whole.warnings += remarks.unreached(coverage)
    return whole


def node_verdicts(test: Recording) -> dict[str, str]:
    """Each node that was judged, as "passed" or "failed". A `dns` check judges the servers that it asks."""
    verdicts: dict[str, str] = {}
    for check in test.results:
        own = {e.node: e.ok for e in test.on_nodes.get(check.number, ()) if isinstance(e, NodeResult)}
        # A check can also fail as a whole, as under --strict.
        if not own or (all(own.values()) and not check.ok):
            own = dict.fromkeys(check.nodes, check.ok)
        for node, ok in own.items():
            verdicts[node] = verdicts.get(node, "passed") if ok else "failed"
    return verdicts


def outcome(test: Recording) -> tuple[bool, str]:
    results = [result for part in test.parts for result in part.results]
    failed, checks = sum(not result.ok for result in results), plural(len(results), "check")
    return (
        not failed,
        f"{failed} of {checks} failed" if failed else f"{checks} passed" if results else "no checks",
    )


def _body(test: Recording) -> dict[str, object]:
    """The values for `results/body.html.j2`."""
    variants = remarks.variant_rows(test.verdicts) or [["VARIANT", "RESULT"]]
    pending = ["pending", *[""] * (len(variants[0]) - 2)]
    variants += ([name, *pending] for name, part in test.variants.items() if not part.verdict)
    whole = _as_one(test)
    nodes = _nodes(whole)
    return {
        "variants": variants if test.variants else [],
        "results": whole.results,
        "cases": remarks.folded_cases,
        "case_counts": remarks.cases,
        "compiles": compile_table.rows,
        "remarks": whole.remarks(),
        "qualifier": remarks.marks,
        "notes": lambda result: [*remarks.skipped(result), *remarks.warnings(result)],
        "nodes": nodes,
        "unfolded": sum(bool(node.failures) for node in nodes) <= _MOST_OPEN,
        "lines": _lines,
        "duration": remarks.duration,
    }


def results_body(test: Recording) -> str:
    return render("results/body.html.j2", **_body(test))


def results_page(test: Recording) -> str:
    lab, (ok, summary) = test.topology, outcome(test)
    return render(
        "results/page.html.j2",
        **_body(test),
        name=test.parts[0].name,
        lab=lab,
        drawing=draw(lab) if lab else None,
        marks=node_verdicts(test),
        ok=ok,
        summary=summary,
        seconds=test.seconds,
        written=time.strftime("%Y-%m-%d %H:%M %Z"),
        version=__version__,
    )
