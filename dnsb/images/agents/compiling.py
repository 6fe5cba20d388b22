"""Compiles listed nodes, whatever their software."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dnsb.core.events import CompileResult
from dnsb.core.values import listed
from dnsb.core.words import plural
from dnsb.images import compiler_of
from dnsb.images.agents.listed import listed_nodes, matching
from dnsb.interfaces.compiler import Catalog, ListedNode

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision
    from dnsb.runtime.running import RunningLab


def compile_listed(revision: Revision, nodes: Sequence[ListedNode], *, in_full: bool) -> dict[str, Catalog]:
    """By label. One server at a time, since each uses all cores."""
    catalogs: dict[str, Catalog] = {}
    for name in dict.fromkeys(node.server for node in nodes):
        server, own = revision.lab.services[name], [node for node in nodes if node.server == name]
        compiler = compiler_of(server)
        assert compiler
        answers = compiler.compile_listed(revision, server, own, in_full)
        catalogs.update(zip((node.label for node in own), answers, strict=True))
    return {node.label: catalogs[node.label] for node in nodes}


def catalogs_of(running: RunningLab, nodes: Sequence[ListedNode], *, in_full: bool) -> dict[str, Catalog]:
    """The checks of a round share their compiles."""
    known: dict[str, Catalog] = running.remembered(("listed", in_full), dict)
    if missing := [node for node in nodes if node.label not in known]:
        if in_full:
            # A start takes longer than many compiles, so the other checks' nodes come along.
            globs = [glob for check in running.lab.checks for glob in listed(check.get("node"))]
            named = matching(listed_nodes(running.lab), globs)
            missing = list({node.label: node for node in (*missing, *named)}.values())
        running.reporter.status(f"compiling {plural(len(missing), 'node')}")
        with running.copies() as revision:
            known.update(compile_listed(revision, missing, in_full=in_full))
        running.reached.update(key for node in missing for key in known[node.label].reached)
    return {node.label: known[node.label] for node in nodes}


def result_of(node: ListedNode, catalog: Catalog) -> CompileResult:
    errors = [*catalog.errors, *catalog.faults]
    return CompileResult(
        str(node.name),
        node.platform,
        not errors,
        catalog.size,
        list(dict.fromkeys(map(str, catalog.warnings))),
        list(dict.fromkeys(map(str, errors))),
        next((remark.place for remark in errors if remark.place), ""),
    )
