"""From a lab file and a ref to what differs on each node. It prints nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from dnsb.core.difference import Contents
from dnsb.core.options import Options
from dnsb.core.paths import absolute
from dnsb.core.problems import LabError, Problem, error, suggest
from dnsb.core.redacted_resources import hide
from dnsb.core.scratch import temporary_folder
from dnsb.core.secrets import SECRETS
from dnsb.core.words import some
from dnsb.diff.catalogs import compile_both, compiler_of
from dnsb.diff.checkout import Checkout
from dnsb.diff.git import Repository
from dnsb.images import agent_of
from dnsb.interfaces.compiler import Catalog
from dnsb.pipeline import compile_lab
from dnsb.pipeline.results import Compiled
from dnsb.revisions import revision_of
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.progress import Reporter
from dnsb.runtime.revision import Revision
from dnsb.targets import engines
from dnsb.workflow import Workflow


class LabDiff(NamedTuple):
    """Nothing in it prints a sensitive value."""

    ref: str
    commit: str
    # By node: its resources at the commit, and in the working tree.
    nodes: Mapping[str, tuple[Contents, Contents]]
    # Each failure, with the nodes that have it.
    failures: Sequence[tuple[str, Sequence[str]]]
    # What limits the answer.
    notes: Sequence[str]


def compare(lab: Path, options: Options, ref: str, globs: Sequence[str], reporter: Reporter) -> LabDiff:
    lab = absolute(lab)
    new = compile_lab(lab, options)
    repository = Repository.around(lab.parent)
    commit = repository.commit(ref)
    with ExitStack() as stack:
        folder = stack.enter_context(temporary_folder("diff"))
        earlier = Checkout(repository, ref, folder, options.root(lab))
        old_lab = earlier.fill(commit, lab, new.resolved.job.inputs.paths())
        # With the same kept state, which is only read, both sides have the same addresses and keys.
        old_options = options._replace(
            output=new.project, workdir=earlier.root, inputs=earlier, stands_for=lab
        )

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
        names = _select(old, new, globs)
        name = new.output.wanted.name
        place = Deployment(name, new.project, engines.connect(name, new.project, reporter, new.lab), reporter)
        stack.enter_context(place.in_use())
        if not place.is_up():
            place = stack.enter_context(Workflow(lab, options, reporter=reporter).borrowed(spare=True))
            # That build may have made the first keys.
            old, new = compile_old(), compile_lab(lab, options)
        notes: list[str] = []
        revisions = stack.enter_context(_revisions(old, new, place, notes))
        reporter.status(f"compiling {some(names)}")
        try:
            catalogs = compile_both(*revisions, names, max(2, place.runtime.capacity().cores))
        finally:
            reporter.status("")
        catalogs = {
            name: (earlier.named(before) if isinstance(before, LabError) else before, after)
            for name, (before, after) in catalogs.items()
        }
        return _judge(
            ref,
            commit,
            catalogs,
            [*earlier.notes(old.lab), *_limits(*revisions, names, ref), *notes],
        )


def _select(old: Compiled, new: Compiled, globs: Sequence[str]) -> list[str]:
    services = (*new.lab.services.values(), *old.lab.services.values())
    names = list(dict.fromkeys(service.name for service in services if compiler_of(service)))
    if not names:
        raise error("this lab has no Salt minion or Puppet agent")
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in names):
            raise error(f"no Salt minion or Puppet agent matches '{glob}'", hint=suggest(glob, names))
    return [name for name in names if any(fnmatchcase(name, glob) for glob in globs or "*")]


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
        closing(revision_of(old, new, place, earlier, notes.append)) as before,
        closing(revision_of(new, old, place, live, notes.append)) as after,
    ):
        yield before, after


def _limits(old: Revision, new: Revision, names: Sequence[str], ref: str) -> Iterator[str]:
    before, after = (
        [n for n in names if compiler_of(revision.lab.services.get(n))] for revision in (old, new)
    )
    both = [name for name in after if name in before]
    absent = [name for name in names if name not in (old if name in before else new).live]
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
            if agent_of(service) and not compiler_of(service)
        ],
    }
    return (f"{some(nodes)}: {limit}" for limit, nodes in limits.items() if nodes)


def _judge(
    ref: str,
    commit: str,
    catalogs: Mapping[str, Sequence[Catalog | LabError]],
    notes: list[str],
) -> LabDiff:
    nodes = {}
    failures: dict[str, tuple[str, list[str]]] = {}
    for name, (old, new) in catalogs.items():
        failed = []
        if isinstance(old, Catalog) and isinstance(new, Catalog):
            nodes[name] = hide(old.resources, new.resources)
            failed += [
                f"a file is broken in the working tree:\n{x}" for x in new.faults if x not in old.faults
            ]
            for fault in old.faults:
                notes.append(f"{'on both sides' if fault in new.faults else f'only at {ref}'}: {fault}")
        elif isinstance(old, Catalog):
            failed.append(f"the code compiles at {ref}, but not in the working tree:\n{new}")
        elif isinstance(new, Catalog):
            failed.append(f"the code compiles in the working tree, but not at {ref}:\n{old}")
        else:
            failed.append(f"the code compiles neither at {ref} nor in the working tree, where:\n{new}")
        for failure in failed:
            # Messages that differ only in the node's name are one.
            alike = failure.replace(f"'{name}'", "")
            failures.setdefault(alike, (SECRETS.hide(failure), []))[1].append(name)
    return LabDiff(ref, commit, nodes, list(failures.values()), list(dict.fromkeys(map(SECRETS.hide, notes))))
