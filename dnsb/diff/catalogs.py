"""Has both sides compiled, with the same facts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

from dnsb.core.files import Tree
from dnsb.core.model import Service
from dnsb.core.parallel import as_ready, in_parallel
from dnsb.core.problems import LabError, error
from dnsb.images import agent_of, compiler_of
from dnsb.images.agents.compiling import compile_listed
from dnsb.images.agents.listed import listed_nodes
from dnsb.interfaces.compiler import Catalog, Compiler, Facts
from dnsb.runtime.revision import Revision

K = TypeVar("K")
R = TypeVar("R")
# What a node gets at the commit and in the working tree, or why that is not known.
Sides = tuple[Catalog | LabError, Catalog | LabError]


class Selection(NamedTuple):
    """Nodes of either side: by name those that have a container, and by label the listed ones."""

    services: Sequence[str]
    listed: Sequence[str]

    def only(self, names: Collection[str]) -> Selection:
        return Selection(*([name for name in part if name in names] for part in self))


class _Compilation(NamedTuple):
    """One node on one side."""

    revision: Revision
    name: str

    @property
    def node(self) -> Service:
        return self.revision.lab.services[self.name]

    @property
    def compiler(self) -> Compiler:
        compiler = agent_compiler(self.node)
        assert compiler
        return compiler

    @property
    def server(self) -> str:
        return self.compiler.server(self.revision, self.node).name


def agent_compiler(service: Service | None) -> Compiler | None:
    return compiler_of(service) if service and agent_of(service) else None


def compile_sides(old: Revision, new: Revision, chosen: Selection) -> dict[str, Sides]:
    """On a side where it is no node, a node gets nothing."""
    before, after = in_parallel(lambda side: _listed(side, chosen.listed), [old, new])
    listed = {label: (before[label], after[label]) for label in chosen.listed}
    return _with_containers(old, new, chosen.services) | listed


def compile_again(
    old: Revision, new: Revision, chosen: Selection, first: Mapping[str, Sides]
) -> dict[str, Sides]:
    """In new copies, since code may keep what it made up. Nodes that prove steady may be left out."""
    if not any(chosen):
        return {}
    in_parallel(Revision.close, [old, new])
    before = _listed(old, chosen.listed)
    varying = [label for label, catalog in before.items() if not _is_repeated(first[label][0], catalog)]
    listed = {label: (before[label], catalog) for label, catalog in _listed(new, varying).items()}
    return _with_containers(old, new, chosen.services) | listed


def _is_repeated(first: Catalog | LabError, second: Catalog | LabError) -> bool:
    return isinstance(first, Catalog) and isinstance(second, Catalog) and first.resources == second.resources


def _listed(revision: Revision, labels: Sequence[str]) -> dict[str, Catalog | LabError]:
    results: dict[str, Catalog | LabError] = dict.fromkeys(labels, Catalog({}))
    nodes = [node for node in listed_nodes(revision.lab) if node.label in results]
    try:
        for label, catalog in compile_listed(revision, nodes, in_full=True).items():
            results[label] = error("\n".join(map(str, catalog.errors))) if catalog.errors else catalog
    except LabError as failure:
        results.update((node.label, failure) for node in nodes)
    return results


def _with_containers(old: Revision, new: Revision, names: Sequence[str]) -> dict[str, Sides]:
    if not names:
        return {}
    at_once = max(2, new.capacity().cores)
    jobs = [_Compilation(revision, name) for name in names for revision in (old, new)]
    jobs = [job for job in jobs if agent_compiler(job.revision.lab.services.get(job.name))]
    # Compiling the very same files twice could only show what is random in them.
    same = {name for name in names if _same(_Compilation(old, name), _Compilation(new, name), jobs)}
    jobs = [job for job in jobs if job.revision is new or job.name not in same]
    results: dict[_Compilation, Catalog | LabError] = {}

    def step(
        work: Callable[[Sequence[_Compilation]], Mapping[_Compilation, R]], key: Callable[[_Compilation], K]
    ) -> dict[_Compilation, R]:
        """Works on the jobs that have not failed, in batches of one `key`."""
        batches: dict[K, list[_Compilation]] = {}
        for job in jobs:
            if job not in results:
                batches.setdefault(key(job), []).append(job)

        def attempt(batch: Sequence[_Compilation]) -> Mapping[_Compilation, R]:
            try:
                return work(batch)
            except LabError as failure:
                results.update(dict.fromkeys(batch, failure))
                return {}

        parts = as_ready(attempt, list(batches.values()), at_once)
        return {job: answer for part in parts for job, answer in part.items()}

    def probe(batch: Sequence[_Compilation]) -> dict[_Compilation, Tree]:
        asked = batch[0].compiler.probes(batch[0].revision, [job.node for job in batch])
        return {job: asked[job.name] for job in batch}

    def serve(batch: Sequence[_Compilation]) -> dict[_Compilation, Callable[[Service], Catalog]]:
        finish = batch[0].compiler.compile(batch[0].revision, {job.name: facts[job] for job in batch})
        return dict.fromkeys(batch, finish)

    def gather(batch: Sequence[_Compilation]) -> dict[_Compilation, Facts]:
        by_job = _facts(batch, probes)
        results.update({job: answer for job, answer in by_job.items() if isinstance(answer, LabError)})
        return {job: answer for job, answer in by_job.items() if not isinstance(answer, LabError)}

    probes = step(probe, lambda job: (job.revision, job.server))
    facts = step(gather, lambda job: (job.name, job.node.software))
    finishers = step(serve, lambda job: (job.revision, job.server))
    results |= step(lambda batch: {job: finishers[job](job.node) for job in batch}, lambda job: job)

    def result(revision: Revision, name: str) -> Catalog | LabError:
        return results.get(_Compilation(new if name in same else revision, name), Catalog({}))

    return {name: (result(old, name), result(new, name)) for name in names}


def _same(old: _Compilation, new: _Compilation, jobs: Sequence[_Compilation]) -> bool:
    def inputs(job: _Compilation) -> object:
        return [
            (job.revision.specs[name].image, job.revision.container_files(name))
            for name in (job.name, job.server)
        ]

    return old in jobs and new in jobs and inputs(old) == inputs(new)


def _facts(
    jobs: Sequence[_Compilation], probes: Mapping[_Compilation, Tree]
) -> dict[_Compilation, Facts | LabError]:
    """One node's facts for each side. They differ only where the code or the lab file makes them."""

    def gather(job: _Compilation) -> Facts | LabError:
        try:
            return job.compiler.facts(job.revision, job.node, probes[job])
        except LabError as failure:
            return failure

    first, last = jobs[0], jobs[-1]
    if probes[first] == probes[last]:
        return dict.fromkeys(jobs, gather(first))
    old, new = in_parallel(gather, jobs)
    if isinstance(old, dict) and isinstance(new, dict):
        moving = first.compiler.moving(first.node) & last.compiler.moving(last.node)
        new |= {name: old[name] for name in moving if name in old}
        # A custom fact may move too, which a second look at one side shows.
        if new != old and isinstance(again := gather(first), dict):
            new |= {name: value for name, value in old.items() if name in new and again.get(name) != value}
    return {first: old, last: new}
