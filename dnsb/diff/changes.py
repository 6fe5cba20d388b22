"""From both sides' catalogs to what has changed on each node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from dnsb.core.difference import Contents, same
from dnsb.core.problems import LabError
from dnsb.core.redacted_resources import hide
from dnsb.core.secrets import SECRETS
from dnsb.core.words import is_named, some
from dnsb.diff.catalogs import Sides
from dnsb.diff.noise import Twice, without_noise
from dnsb.interfaces.compiler import Catalog

T = TypeVar("T")
# Resources at the commit, and in the working tree.
Pair = tuple[Contents, Contents]


class LabDiff(NamedTuple):
    """Nothing in it prints a sensitive value."""

    ref: str
    commit: str
    # By node, only the resources that differ.
    nodes: Mapping[str, Pair]
    # Each failure, with the nodes that have it.
    failures: Sequence[tuple[str, Sequence[str]]]
    # What limits the answer.
    notes: Sequence[str]
    # Whether `commit` is where the branch left `ref`, which has moved on since.
    is_merge_base: bool = False
    # By node, the new mistakes in its zones. They are among the failures too.
    faults: Mapping[str, Sequence[str]] = {}


def differing(old: Contents, new: Contents) -> Pair:
    kept = {name for name in old if name in new and same(old[name], new[name])}
    before, after = ({name: side[name] for name in side if name not in kept} for side in (old, new))
    return before, after


def for_each_node(work: Callable[[Contents, Contents], T], nodes: Mapping[str, Pair]) -> dict[str, T]:
    """Nodes that share their resources, as a zone's servers do, share the work and its result."""
    distinct = {(id(old), id(new)): (old, new) for old, new in nodes.values()}
    done = {key: work(*pair) for key, pair in distinct.items()}
    return {name: done[id(old), id(new)] for name, (old, new) in nodes.items()}


class NodeChanges:
    """Gathers them, with what limits the answer. It is a `ChangeLog`."""

    def __init__(self, ref: str, ignored: Sequence[str]) -> None:
        self.ref = ref
        self._ignored = ignored
        self._nodes: dict[str, Pair] = {}
        self._failures: dict[str, tuple[str, list[str]]] = {}
        self._notes: list[str] = []
        # Names of resources, for the notes.
        self._untold: dict[str, None] = {}
        self._noisy: dict[str, None] = {}
        self._left_out: dict[str, None] = {}
        self._plugins: dict[tuple[int, int], Pair] = {}
        self._faults: dict[str, list[str]] = {}
        self._old_faults: dict[str, None] = {}

    def add(self, name: str, old: Contents, new: Contents) -> None:
        self._nodes[name] = self._heeded(old, new)

    def note(self, text: str) -> None:
        self._notes.append(text)

    def add_failure(self, name: str, failure: str) -> None:
        # Messages that differ only in the node's name are one.
        alike = failure.replace(f"'{name.rpartition('@')[0] or name}'", "")
        self._failures.setdefault(alike, (SECRETS.hide(failure), []))[1].append(name)

    def add_fault(self, name: str, resource: str, message: str, is_new: bool) -> None:
        if not is_new:
            self._old_faults[message] = None
        elif is_named(_names(resource), self._ignored):
            self._left_out[resource] = None
        elif message not in self._faults.setdefault(name, []):
            self._faults[name].append(message)
            self.add_failure(name, message)

    def add_catalogs(
        self, catalogs: Mapping[str, Sides], again: Callable[[list[str]], Mapping[str, Sides]]
    ) -> None:
        """`again` compiles nodes anew. It leaves out those whose earlier side comes out as before."""
        compiled = {}
        for name, (old, new) in catalogs.items():
            for failure in self._failures_of(old, new):
                self.add_failure(name, failure)
            if isinstance(old, Catalog) and isinstance(new, Catalog):
                compiled[name] = old, new
                self._nodes[name] = self._heeded(*differing(old.resources, new.resources))
        for name, (old, new) in again([name for name, pair in self._nodes.items() if all(pair)]).items():
            if isinstance(old, Catalog) and isinstance(new, Catalog):
                self._drop_noise(name, compiled[name], (old, new))
        for name, (old, new) in compiled.items():
            # A node that is on one side only has all of its resources to show.
            if old.resources and new.resources:
                key = id(old.plugins), id(new.plugins)
                self._plugins[key] = self._plugins.get(key) or differing(old.plugins, new.plugins)
                self.add_untold(name, *self._plugins[key])

    def add_untold(self, name: str, old: Contents, new: Contents) -> None:
        """What has changed, to an effect that no compile shows."""
        before, after = self._heeded(*differing(old, new))
        if before or after:
            self._untold |= dict.fromkeys([*before, *after])
            had = self._nodes.get(name, ({}, {}))
            self._nodes[name] = had[0] | before, had[1] | after

    def result(self, commit: str, is_merge_base: bool, notes: Sequence[str]) -> LabDiff:
        kinds = {
            "no compile or answer shows the effect, so each counts as a difference": self._untold,
            "what differs between two compiles of the same code is left out": self._noisy,
            "on both sides": self._old_faults,
            "changed, but left out by --ignore": self._left_out,
        }
        own = (f"{why}: {some(list(names))}" for why, names in kinds.items() if names)
        said = list(dict.fromkeys(map(SECRETS.hide, [*notes, *self._notes, *own])))
        nodes = for_each_node(hide, self._nodes)
        return LabDiff(
            self.ref, commit, nodes, list(self._failures.values()), said, is_merge_base, self._faults
        )

    def _heeded(self, old: Contents, new: Contents) -> Pair:
        if not self._ignored:
            return old, new
        ignored = [name for name in (*old, *new) if is_named(_names(name), self._ignored)]
        self._left_out |= dict.fromkeys(ignored)
        before, after = (
            {name: side[name] for name in side if name not in self._left_out} for side in (old, new)
        )
        return before, after

    def _drop_noise(self, name: str, first: Sequence[Catalog], second: Sequence[Catalog]) -> None:
        old, new = (Twice(one.resources, other.resources) for one, other in zip(first, second, strict=True))
        quiet = without_noise(old, new)
        self._noisy |= dict.fromkeys(differing(quiet, new.first)[1])
        self._nodes[name] = self._heeded(*differing(old.first, quiet))

    def _failures_of(self, old: Catalog | LabError, new: Catalog | LabError) -> Iterator[str]:
        ref = self.ref
        if isinstance(old, Catalog) and isinstance(new, Catalog):
            before, after = ({fault.message for fault in side.faults} for side in (old, new))
            for fault in new.faults:
                if fault.message in before:
                    self._notes.append(f"on both sides: {fault}")
                else:
                    yield f"the working tree compiles, but a run would fail:\n{fault}"
            self._notes += (f"only at {ref}: {x.message}" for x in old.faults if x.message not in after)
        elif isinstance(old, Catalog):
            yield f"the code compiles at {ref}, but not in the working tree:\n{new}"
        elif isinstance(new, Catalog):
            yield f"the code compiles in the working tree, but not at {ref}:\n{old}"
        else:
            yield f"the code compiles neither at {ref} nor in the working tree, where:\n{new}"


def _names(resource: str) -> list[str]:
    """As it is shown, without the mark of an export, and its bare title, state id or DNS name."""
    if "[" not in resource:
        owner = resource.rpartition(" ")[0]
        return [resource, owner, owner.removesuffix(".")]
    return [resource, resource.removeprefix("@@"), resource.partition("[")[2].removesuffix("]")]
