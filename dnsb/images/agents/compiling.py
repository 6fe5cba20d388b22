"""Compiles listed nodes, whatever their software."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dnsb.core.events import CompileResult
from dnsb.images import compiler_of
from dnsb.interfaces.compiler import Catalog, ListedNode

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision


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
