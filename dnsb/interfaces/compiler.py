"""A compiler: tells what one version of the lab would put on its nodes, and applies nothing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.difference import Contents
from dnsb.core.files import Tree
from dnsb.core.model import Service
from dnsb.core.values import Map, Text

if TYPE_CHECKING:
    from dnsb.interfaces.agent import Request
    from dnsb.runtime.revision import Revision

Facts = dict[str, Any]


class ListedNode(NamedTuple):
    """An entry of `nodes:` on one of its platforms. It has no container."""

    name: Text
    platform: str
    # The user's file of facts or grains, unless the platform comes with dnsb.
    file: Text | None
    # The service that lists it.
    server: str
    # The entry itself.
    settings: Map

    @property
    def label(self) -> str:
        return f"{self.name}@{self.platform}"


class Remark(NamedTuple):
    """`place` is the user's `FILE:LINE`. `message` has neither, so it stays the same when lines move."""

    message: str
    place: str = ""

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class CodeItem(NamedTuple):
    """A piece of the user's code that a node can reach. `kind` is such as "class" or "template"."""

    kind: str
    name: str
    place: str


class Catalog(NamedTuple):
    """What a node gets, with the contents of its files. Its compiler has added its secrets to `SECRETS`."""

    resources: Contents
    # What compiles, but would fail in a run, such as a cycle or a missing source file.
    faults: Sequence[Remark] = ()
    # Why a listed node does not compile.
    errors: Sequence[Remark] = ()
    warnings: Sequence[Remark] = ()
    # How many states or resources it has, even where `resources` was not asked for.
    size: int = 0
    # By environment.
    classes: Mapping[str, Sequence[str]] = {}
    # What the compile has read or evaluated, by the keys of `Compiler.code`.
    reached: Collection[str] = ()
    # By name, the code that a run executes, whose effect no compile shows: a provider, or a state module.
    # Nodes that have the same share one mapping.
    plugins: Contents = {}


class Compiler:
    """A software's `compiler`. Its methods are called from several threads."""

    # For nodes that have a container, in this order.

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

    def compile(
        self, revision: Revision, facts: Mapping[str, Facts], request: Request | None = None
    ) -> Callable[[Service], Catalog]:
        """Does one server's part for the nodes in `facts`. What it returns finishes one node, or raises."""
        raise NotImplementedError

    # For the others.

    def compile_listed(
        self, revision: Revision, server: Service, nodes: Sequence[ListedNode], in_full: bool
    ) -> Iterable[Catalog]:
        """One for each node, in order. Only `in_full` gives `resources` and `plugins`."""
        raise NotImplementedError

    # For a service that holds code.

    def holds_code(self, service: Service) -> bool:
        raise NotImplementedError

    def code(self, revision: Revision, server: Service) -> Mapping[str, CodeItem]:
        """The user's own, for `--coverage`. A key is the same in each revision and variant."""
        raise NotImplementedError

    def unreached(self, revision: Revision, server: Service, reached: Collection[str]) -> Contents:
        """By name, the files and settings that may act though no node's compile shows it, as a reactor."""
        raise NotImplementedError
