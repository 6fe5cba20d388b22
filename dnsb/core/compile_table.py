"""Compiles as a table of nodes by platforms, with equal errors and warnings folded."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from textwrap import indent

from dnsb.core.events import CompileResult
from dnsb.core.words import plural, some


def rows(results: Sequence[CompileResult]) -> list[Sequence[str]]:
    """With a row of headings."""
    platforms = list(dict.fromkeys(result.platform for result in results))
    cells: dict[str, dict[str, str]] = {}
    for result in results:
        cells.setdefault(result.node, {})[result.platform] = _cell(result)
    body = ([node, *(row.get(platform, "-") for platform in platforms)] for node, row in cells.items())
    return [["NODE", *platforms], *body]


def _cell(result: CompileResult) -> str:
    warnings = f", {plural(len(result.warnings), 'warning')}" if result.warnings else ""
    return f"ok ({result.resources}{warnings})" if result.ok else "FAIL"


def counts(results: Sequence[CompileResult]) -> str:
    return f"{sum(result.ok for result in results)} of {plural(len(results), 'compile')} passed"


def errors(results: Sequence[CompileResult]) -> list[str]:
    return list(_folded(results, "error", lambda result: result.errors))


def warnings(results: Sequence[CompileResult]) -> list[str]:
    return list(_folded(results, "warning", lambda result: result.warnings))


def _folded(
    results: Sequence[CompileResult], word: str, texts: Callable[[CompileResult], Sequence[str]]
) -> Iterator[str]:
    alike: dict[str, tuple[str, list[CompileResult]]] = {}
    for result in results:
        for text in texts(result):
            # Messages that differ only in the node's name are one.
            key = re.sub(rf"(?<=['\s]){re.escape(result.node)}(?=['\s,:]|$)", "", text)
            alike.setdefault(key, (text, []))[1].append(result)
    for text, having in alike.values():
        yield f"{word} on {_who(having, results)}:\n{indent(text, '  ')}"


def _who(having: Sequence[CompileResult], results: Sequence[CompileResult]) -> str:
    """By the nodes or by the platforms, where that says it all."""
    pairs = dict.fromkeys((result.node, result.platform) for result in having)
    if len(pairs) == len(results) > 1:
        return "every node"
    nodes, platforms = (dict.fromkeys(part) for part in zip(*pairs, strict=True))
    if len(pairs) > 1 and len(pairs) == sum(result.node in nodes for result in results):
        return some(list(nodes))
    if len(pairs) > 1 and len(pairs) == sum(result.platform in platforms for result in results):
        return some([f"*@{platform}" for platform in platforms])
    return some([f"{node}@{platform}" for node, platform in pairs])
