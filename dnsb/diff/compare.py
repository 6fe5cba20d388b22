"""From a lab file and a ref to what differs on each node. It prints nothing."""

from __future__ import annotations

import fnmatch
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from dnsb.core.options import Options
from dnsb.core.paths import absolute
from dnsb.core.problems import LabError, Problem, error, suggest
from dnsb.core.scratch import temporary_folder
from dnsb.core.words import some
from dnsb.diff.catalogs import Selection, agent_compiler, compile_again, compile_sides
from dnsb.diff.changes import LabDiff, NodeChanges
from dnsb.diff.checkout import Checkout
from dnsb.diff.git import Repository
from dnsb.diff.untold import of_agents, of_servers
from dnsb.images import agent_of, compiler_of, software
from dnsb.images.agents.listed import listed_nodes, matching
from dnsb.interfaces.differ import Differ
from dnsb.pipeline import compile_lab
from dnsb.pipeline.results import Compiled
from dnsb.revisions import revision_of
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.progress import Reporter
from dnsb.runtime.replica import Replica
from dnsb.runtime.revision import Revision
from dnsb.targets import engines
from dnsb.workflow import Workflow


class DiffOptions(NamedTuple):
    ref: str
    globs: Sequence[str] = ()
    ignored: Sequence[str] = ()
    merge_base: bool = True


def compare(lab: Path, options: Options, asked: DiffOptions, reporter: Reporter) -> LabDiff:
    lab, ref = absolute(lab), asked.ref
    # Both sides are signed at one moment.
    timed = options._replace(now=options.now or int(time.time()))
    new = compile_lab(lab, timed)
    repository = Repository.around(lab.parent)
    tip = repository.commit(ref)
    commit = repository.merge_base(tip, ref) if asked.merge_base else tip
    with ExitStack() as stack:
        folder = stack.enter_context(temporary_folder("diff"))
        earlier = Checkout(repository, ref, folder, options.root(lab))
        old_lab = earlier.fill(commit, lab, new.resolved.job.inputs.paths())
        # With the same kept state, which is only read, both sides have the same addresses and keys.
        old_options = timed._replace(output=new.project, workdir=earlier.root, inputs=earlier, stands_for=lab)

        def compile_old() -> Compiled:
            try:
                return compile_lab(old_lab, old_options)
            except LabError as failure:
                summary = Problem("error", f"the lab builds in the working tree, but not at {ref}")
                errors = [
                    problem for problem in earlier.named(failure).problems if problem.severity == "error"
                ]
                raise LabError([*errors, summary]) from None

        old = compile_old()
        chosen, asked_of = _select(old, new, asked.globs)
        name = new.output.wanted.name
        place = Deployment(name, new.project, engines.connect(name, new.project, reporter, new.lab), reporter)
        stack.enter_context(place.in_use())
        if chosen.services and not place.is_up():
            place = stack.enter_context(Workflow(lab, options, reporter=reporter).borrowed(spare=True))
            # That build may have made the first keys.
            old, new = compile_old(), compile_lab(lab, timed)
        notes: list[str] = []
        before, after = stack.enter_context(_revisions(old, new, place, notes))
        changes = NodeChanges(asked.ref, asked.ignored)
        try:
            reporter.status(f"compiling {some([*chosen.services, *chosen.listed])}")
            _add_catalogs(changes, before, after, chosen, asked, earlier)
            for target, servers in asked_of.items():
                reporter.status(f"asking {some(servers)}")
                differ: Differ = resolve_name(target)
                with (
                    closing(revision_of(old, new, place, {}, notes.append, Replica)) as first,
                    closing(revision_of(new, old, place, {}, notes.append, Replica)) as second,
                ):
                    differ(first, second, servers, changes)
        finally:
            reporter.status("")
        limits = _limits(before, after, chosen, ref)
        return changes.result(commit, commit != tip, [*earlier.notes(old.lab), *limits, *notes])


def _add_catalogs(
    changes: NodeChanges,
    old: Revision,
    new: Revision,
    chosen: Selection,
    asked: DiffOptions,
    earlier: Checkout,
) -> None:
    catalogs = {
        name: (earlier.named(before) if isinstance(before, LabError) else before, after)
        for name, (before, after) in compile_sides(old, new, chosen).items()
    }
    untold = [*of_agents(old, new, chosen.services), *of_servers(old, new, catalogs, asked.globs)]
    changes.add_catalogs(catalogs, lambda names: compile_again(old, new, chosen.only(names), catalogs))
    for name, before, after in untold:
        changes.add_untold(name, before, after)


def _select(old: Compiled, new: Compiled, globs: Sequence[str]) -> tuple[Selection, dict[str, list[str]]]:
    """The nodes to compile, and by `Differ` the servers to ask."""
    services = (*new.lab.services.values(), *old.lab.services.values())
    names = list(dict.fromkeys(service.name for service in services if agent_compiler(service)))
    listed = [*listed_nodes(new.lab), *listed_nodes(old.lab)]
    running = (service for service in services if service.starts and service.software)
    differs = {
        service.name: target for service in running if (target := software(str(service.software)).differ)
    }
    if not (names or listed or differs):
        raise error("this lab has no Salt minion, Puppet agent or DNS server")
    servers = [name for name, service in new.lab.services.items() if compiler_of(service)]
    for glob in globs:
        if not fnmatch.filter([*names, *servers, *differs], glob) and not matching(listed, [glob]):
            hint = suggest(glob, dict.fromkeys([*names, *differs, *(node.name for node in listed)]))
            raise error(f"no Salt minion, Puppet agent or DNS server matches '{glob}'", hint=hint)

    def named(candidates: Sequence[str]) -> list[str]:
        return [name for name in candidates if any(fnmatch.fnmatchcase(name, glob) for glob in globs or "*")]

    labels = list(dict.fromkeys(node.label for node in matching(listed, globs or ["*"])))
    asked_of: dict[str, list[str]] = {}
    for name in named(list(differs)):
        asked_of.setdefault(differs[name], []).append(name)
    return Selection(named(names), labels), asked_of


@contextmanager
def _revisions(
    old: Compiled, new: Compiled, place: Deployment, notes: list[str]
) -> Iterator[tuple[Revision, Revision]]:
    live = {name: container for name, container in place.instances().items() if container.running}
    # A container of another software is of no use to the earlier side.
    swapped = {
        name
        for name, service in new.lab.services.items()
        if name in old.lab.services and old.lab.services[name].software != service.software
    }
    earlier = {name: container for name, container in live.items() if name not in swapped}
    with (
        closing(revision_of(old, new, place, earlier, notes.append, Revision)) as before,
        closing(revision_of(new, old, place, live, notes.append, Revision)) as after,
    ):
        yield before, after


def _limits(old: Revision, new: Revision, chosen: Selection, ref: str) -> Iterator[str]:
    def nodes_of(revision: Revision) -> list[str]:
        labels = {node.label for node in listed_nodes(revision.lab)}
        services = (name for name in chosen.services if agent_compiler(revision.lab.services.get(name)))
        return [*services, *(label for label in chosen.listed if label in labels)]

    before, after = dict.fromkeys(nodes_of(old)), dict.fromkeys(nodes_of(new))
    both = [name for name in chosen.services if name in before and name in after]
    absent = [name for name in chosen.services if name not in (old if name in before else new).live]
    limits = {
        f"not a node at {ref}, so all is added": [name for name in after if name not in before],
        f"a node only at {ref}, so all is removed": [name for name in before if name not in after],
        "not running, so a fresh container with another node's address stood in": absent,
        f"has another image at {ref}, but both sides saw the packages of the one that runs": [
            name for name in both if name in old.live and old.specs[name].image != new.specs[name].image
        ],
        "not compared, as only Salt and Puppet can be": [
            name
            for name, service in new.lab.services.items()
            if agent_of(service) and not agent_compiler(service)
        ],
    }
    return (f"{some(nodes)}: {limit}" for limit, nodes in limits.items() if nodes)
