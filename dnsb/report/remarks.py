"""What a result says beside its verdict, in the same words in every report."""

from __future__ import annotations

from dnsb.core.events import CheckResult, Summary
from dnsb.core.words import grouped, plural, some


def marks(result: CheckResult) -> str:
    """What qualifies the verdict, such as "3 tries"."""
    tries = [f"{result.tries} tries"] if result.tries > 1 else []
    return ", ".join([*tries, *(["on used nodes"] if result.ok and result.used else [])])


def skipped(result: CheckResult) -> list[str]:
    by_node = {node: "\n".join(lines) for node, lines in result.skipped.items()}
    return [f"skipped on {nodes}: {line}" for nodes, text in grouped(by_node) for line in text.split("\n")]


def warnings(result: CheckResult) -> list[str]:
    nodes: dict[str, list[str]] = {}
    for warning in result.warnings:
        nodes.setdefault(str(warning), []).append(warning.node)
    return [f"{warning} ({some(names)})" for warning, names in nodes.items()]


def stand_in(line: str) -> str:
    return f"stand-in: {line}"


def coverage(summary: Summary) -> str:
    noun = "state or resource" if summary.applied == 1 else "states or resources"
    applied = f", with {summary.applied:,} {noun} applied" if summary.applied else ""
    used = f"; used, not fresh: {some(summary.used)}" if summary.used else ""
    return f"covered {plural(len(summary.nodes), 'node')}{applied}{used}"
