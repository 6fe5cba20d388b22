"""A kind of check: an entry of `checks:` is of the kind whose name is one of its keys."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core.container import Recipe
from dnsb.core.model import Lab, Service
from dnsb.core.problems import error
from dnsb.core.schema import Schema, one_or_list, text
from dnsb.core.values import Map, listed

if TYPE_CHECKING:
    from dnsb.context import Context
    from dnsb.interfaces.compiler import ListedNode
    from dnsb.runtime.running import RunningLab

NODE = one_or_list(text(), "The services to check: names or globs.")


class Outcome(NamedTuple):
    """`detail` gives expected beside actual. A `final` failure is not tried again, even with `wait`."""

    ok: bool
    detail: str = ""
    final: bool = False


class Needs(NamedTuple):
    """A digest of the user's files that a check runs, and the images to build for it."""

    files: str = ""
    tools: Sequence[Recipe] = ()


class CheckKind:
    name: str
    # Its keys, its name among them, and those that a check must have. dnsb adds `name`, `timeout`, `wait`.
    keys: Mapping[str, Schema]
    required: Sequence[str] = ()
    # The key that names the services to check.
    nodes_key = "node"
    # How long one try may take, unless the check has a `timeout`.
    seconds: float = 30
    # Whether the detail of a check that passes is worth printing.
    shows_result = False
    # Whether it leaves every node as it is, so that the checks around it can share a compile.
    read_only = False
    # False for a step that only acts. A test needs one that judges.
    judges = True

    def verify(self, lab: Lab, check: Map) -> None:
        """Raises `LabError` for a mistake that shows at build time. The keys have passed their schemas."""
        if check.get(self.nodes_key) is None:
            return
        if not (nodes := self.nodes(lab, check)) and not self.listed(lab, check):
            message = f"'{self.nodes_key}' is empty, so this check would check nothing"
            raise error(message, check.key(self.nodes_key))
        for service in nodes:
            require_container(service, check[self.nodes_key])

    def needs(self, context: Context, check: Map) -> Needs:
        """At build time, after `verify`. What it reads through `context.inputs` is followed by `watch`."""
        return Needs()

    def run(self, running: RunningLab, check: Map) -> Outcome:
        """One try. A `LabError` counts as a failure."""
        raise NotImplementedError

    def nodes(self, lab: Lab, check: Map) -> list[Service]:
        return lab.select(listed(check.get(self.nodes_key)))

    def listed(self, lab: Lab, check: Map) -> Sequence[ListedNode]:
        """Its nodes that have no container. If it has only those, it needs nothing to be up."""
        return ()

    def timeout(self, check: Map) -> float:
        return float(check.get("timeout") or 0) or self.seconds

    def wait(self, check: Map) -> float:
        """For how long a failure is tried again. A try may change the node, so that is only on request."""
        return float(check.get("wait") or 0)


def require_container(service: Service, at: object) -> None:
    if not service.starts:
        raise error(f"'{service.name}' is scaled to 0, so it cannot be checked", at)
