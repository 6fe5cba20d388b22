"""A compiler: tells what one version of the lab would put on its nodes, and applies nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.difference import Contents
from dnsb.core.files import Tree
from dnsb.core.model import Service

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision

Facts = dict[str, Any]


class Catalog(NamedTuple):
    """What a node gets, with the contents of its files. Its compiler has added its secrets to `SECRETS`."""

    resources: Contents
    # What compiles, but would fail in a run, such as a missing source file.
    faults: Sequence[str] = ()


class Compiler:
    """An agent's `compiler`. Its methods are called in this order, from several threads."""

    def server(self, revision: Revision, node: Service) -> Service:
        """The service that holds the node's code."""
        raise NotImplementedError

    def probes(self, revision: Revision, nodes: Sequence[Service]) -> Mapping[str, Tree]:
        """For each of one server's nodes, all the files that have a say in its facts."""
        raise NotImplementedError

    def facts(self, revision: Revision, node: Service, probe: Tree) -> Facts:
        raise NotImplementedError

    def moving(self, node: Service) -> set[str]:
        """The names of facts that differ from one moment to the next."""
        raise NotImplementedError

    def compile(self, revision: Revision, facts: Mapping[str, Facts]) -> Callable[[Service], Catalog]:
        """Does one server's part for the nodes in `facts`. What it returns finishes one node, or raises."""
        raise NotImplementedError
