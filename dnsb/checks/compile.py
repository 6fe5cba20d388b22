"""The `compile` check."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dnsb.core import compile_table
from dnsb.core.model import Lab, Service
from dnsb.core.problems import error
from dnsb.core.schema import one_or_list, text
from dnsb.core.values import Map, listed
from dnsb.images.agents.compiling import catalogs_of, result_of
from dnsb.images.agents.listed import select_listed
from dnsb.interfaces.check import CheckKind, Outcome
from dnsb.interfaces.compiler import ListedNode

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


class CompileCheck(CheckKind):
    name = "compile"
    keys = {"compile": one_or_list(text(), "Listed nodes that compile on each of their platforms.")}
    read_only = True

    def nodes(self, lab: Lab, check: Map) -> list[Service]:
        return []

    def listed(self, lab: Lab, check: Map) -> list[ListedNode]:
        return select_listed(lab, listed(check["compile"]))

    def verify(self, lab: Lab, check: Map) -> None:
        if not check["compile"]:
            raise error("'compile' is empty, so this check would check nothing", check.key("compile"))
        if check.get("timeout"):
            raise error("a 'compile' check takes no 'timeout'", check.key("timeout"))
        self.listed(lab, check)

    def run(self, running: RunningLab, check: Map) -> Outcome:
        nodes = self.listed(running.lab, check)
        catalogs = catalogs_of(running, nodes, in_full=False)
        results = [result_of(node, catalogs[node.label]) for node in nodes]
        for result in results:
            running.reporter.emit(result)
        return Outcome(all(result.ok for result in results), "\n".join(compile_table.errors(results)))


COMPILE = CompileCheck()
