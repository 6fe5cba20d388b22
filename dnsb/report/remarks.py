"""What a result says beside its verdict, in the same words in every report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from dnsb.core import compile_table
from dnsb.core.events import Case, CheckResult, CompileResult, Coverage, Summary, VariantResult
from dnsb.core.words import grouped, plural, some


def marks(result: CheckResult) -> str:
    """What qualifies the verdict, such as "3 tries"."""
    tries = [f"{result.tries} tries"] if result.tries > 1 else []
    rebooted = [f"the code rebooted {some(result.rebooted)}"] if result.rebooted else []
    return ", ".join([*tries, *rebooted, *(["on used nodes"] if result.ok and result.used else [])])


def skipped(result: CheckResult) -> list[str]:
    by_node = {node: "\n".join(lines) for node, lines in result.skipped.items()}
    return [f"skipped on {nodes}: {line}" for nodes, text in grouped(by_node) for line in text.split("\n")]


def warnings(result: CheckResult) -> list[str]:
    nodes: dict[str, list[str]] = {}
    for warning in result.warnings:
        nodes.setdefault(str(warning), []).append(warning.node)
    of_runs = (f"{warning} ({some(names)})" for warning, names in nodes.items())
    return [*of_runs, *compile_table.warnings(result.compiles)]


def stand_in(line: str) -> str:
    return f"stand-in: {line}"


def coverage(summary: Summary) -> str:
    noun = "state or resource" if summary.applied == 1 else "states or resources"
    applied = f", with {summary.applied:,} {noun} applied" if summary.applied else ""
    used = f"; used, not fresh: {some(summary.used)}" if summary.used else ""
    return f"covered {plural(len(summary.nodes), 'node')}{applied}{used}"


def case_counts(counts: Mapping[str, int]) -> str:
    """Such as "55 of 57 passed, 1 failed, 1 skipped"."""
    others = [
        f"{counts[status]} {status}" for status in ("failed", "not run", "skipped") if counts.get(status)
    ]
    return (
        ", ".join([f"{counts.get('passed', 0)} of {sum(counts.values())} passed", *others]) if counts else ""
    )


def cases(result: CheckResult) -> str:
    return case_counts(Counter(case.status for case in all_cases(result)))


def all_cases(result: CheckResult) -> list[Case]:
    """With one for each compile."""
    compiles = (
        Case(each.node, each.label, "passed" if each.ok else "failed", each.detail, each.place)
        for each in result.compiles
    )
    return [*result.cases, *compiles]


def compile_as_json(result: CompileResult) -> dict[str, object]:
    keys = ("node", "platform", "ok", "resources", "warnings", "detail")
    return {key: getattr(result, key) for key in keys}


def unreached(coverage: Coverage) -> list[str]:
    total = plural(len(coverage.reached) + len(coverage.unreached), "piece")
    if not coverage.unreached:
        return [f"nodes have reached all of the code: {total}"]
    lines = (f"  {kind} {name} ({place})" for kind, name, place in coverage.unreached)
    return [f"no node has reached {len(coverage.unreached):,} of the code's {total}:", *lines]


def folded_cases(result: CheckResult) -> list[tuple[Case, str]]:
    """Each case once, with the nodes on which it came out alike. Those are left out if there is only one."""
    nodes: dict[tuple[Case, int], list[str]] = {}
    seen: Counter[Case] = Counter()
    for case in result.cases:
        case = case._replace(seconds=0)
        seen[case] += 1
        nodes.setdefault((case._replace(node=""), seen[case]), []).append(case.node)
    is_plain = {case.node for case in result.cases} == set(result.nodes) and len(result.nodes) == 1
    return [(case, "" if is_plain else some(names)) for (case, _), names in nodes.items()]


def file_and_line(case: Case) -> tuple[str | None, int | None]:
    file, _, line = case.place.rpartition(":")
    return (file, int(line)) if file and line.isdecimal() else (case.place or None, None)


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    return "{} min {} s".format(*divmod(round(seconds), 60))


def variant_rows(results: Sequence[VariantResult]) -> list[Sequence[str]]:
    """With a row of headings, and without the columns that would be empty."""
    columns: dict[str, Sequence[str]] = {
        "VARIANT": [result.variant for result in results],
        "RESULT": [result.status for result in results],
        "CHECKS": [f"{result.passed} of {result.total}" if result.total else "" for result in results],
        "TESTS": [case_counts(result.cases) for result in results],
        "TIME": [duration(result.seconds) for result in results],
        "FIRST FAULT": [result.detail for result in results],
    }
    return list(zip(*([head, *cells] for head, cells in columns.items() if any(cells)), strict=True))


def variants(results: Sequence[VariantResult]) -> str:
    counts, total = Counter(result.status for result in results), plural(len(results), "variant")
    faults = [f"{counts[status]} {status}" for status in ("failed", "not run") if counts[status]]
    return f"of {total}, {' and '.join(faults)}" if faults else f"{total} passed"
