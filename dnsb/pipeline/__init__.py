"""From a lab file to its output, in twelve stages."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from dnsb.core import plugins
from dnsb.core.model import Lab
from dnsb.core.options import Options
from dnsb.core.problems import LabError
from dnsb.core.secrets import LabSecrets
from dnsb.core.values import Map
from dnsb.images import SOFTWARE
from dnsb.output.plan import Plan
from dnsb.pipeline import (
    addresses,
    cache,
    generate,
    images,
    include,
    load,
    matrix,
    modify,
    refs,
    scripts,
    secrets,
    topology,
    variables,
    variant_network,
)
from dnsb.pipeline.job import Job, StageReached
from dnsb.pipeline.load.typos import with_lookalike
from dnsb.pipeline.remote import Remote
from dnsb.pipeline.results import Compiled, Resolved

__all__ = ["STAGES", "build", "compile_lab", "lab_after", "resolve_lab", "variants", "warm_up"]

# Those after which the lab can be shown: all but the last.
STAGES = (
    *("load", "include", "setup", "images", "refs", "addresses", "variables"),
    *("topology", "modify", "generate", "restrict"),
)


def _resolve(job: Job) -> Resolved:
    doc = load.load(job)
    job.passed("load", doc)
    # First, so that a variant can choose what to include. But the matrix may be in an included file too.
    doc, files = include.include(job, matrix.with_step_vars(job, matrix.choose(job, doc)))
    doc = matrix.with_structures(job, matrix.with_step_vars(job, matrix.choose(job, doc)))
    job.passed("include", doc)
    doc = matrix.with_own_checks(job, scripts.setup(job, doc))
    job.passed("setup", doc)
    unresolved = images.define(job, doc)
    job.passed("images", unresolved.doc)
    unresolved = refs.resolve(job, unresolved)
    job.passed("refs", unresolved.doc)
    unresolved, output_dir = addresses.plan(job, unresolved)
    job.passed("addresses", unresolved.doc)
    unresolved = variables.fill(job, unresolved)
    job.passed("variables", unresolved.doc)
    # A modify script may still add what is missing, so then the lab is judged after it.
    connected = None if modify.is_due(job, unresolved) else topology.connect(job, unresolved, output_dir)
    job.passed("topology", connected.lab.doc if connected else unresolved.doc)
    if connected is None:
        unresolved = modify.modify(job, unresolved, output_dir)
        connected = topology.connect(job, unresolved, output_dir)
    job.passed("modify", connected.lab.doc)
    return Resolved(job, files, unresolved, output_dir, *connected)


def _compile(job: Job) -> Compiled:
    resolved = _resolve(job)
    output = generate.generate(job, resolved)
    job.passed("generate", resolved.lab.doc)
    scripts.restrict(job, resolved.lab.doc)
    job.passed("restrict", resolved.lab.doc)
    return Compiled(resolved, output, _learn(resolved))


def _learn(resolved: Resolved) -> LabSecrets:
    job = resolved.job
    return secrets.learn(job.path, job.history, job.inputs, resolved.context, resolved.files)


def build(path: Path, options: Options) -> tuple[Compiled, Plan]:
    """Runs every stage, and so writes the output."""
    return cache.store(lambda: compile_lab(path, options, makes_keys=True))


def resolve_lab(path: Path, options: Options | None = None) -> Resolved:
    """Runs the stages up to `modify`. Writes nothing."""
    with _collecting_problems(Job(path, options or Options())) as job:
        resolved = _resolve(job)
        _learn(resolved)
    # Only the output tells whether a variant may leave the lab's network.
    return compile_lab(path, options).resolved if job.moved_from else resolved


def compile_lab(path: Path, options: Options | None = None, *, makes_keys: bool = False) -> Compiled:
    """Runs all stages but the last. Only output that is to be written needs `makes_keys`."""
    options = options or Options()
    with _collecting_problems(Job(path, options, makes_keys=makes_keys)) as job:
        compiled = _compile(job)
    if job.moved_from and variant_network.is_named_in(compiled.output.files, job.moved_from):
        with _collecting_problems(Job(path, options, makes_keys=makes_keys, keeps_inet=True)) as job:
            return _compile(job)
    return compiled


def variants(path: Path, options: Options) -> list[str]:
    """The names of those that the options choose; of all, if they choose none."""
    return matrix.chosen(lab_after("include", path, options)[1].variant.names, options.variant)


def lab_after(stage: str, path: Path, options: Options | None = None) -> tuple[Map, Job]:
    """The lab as it stands after one of `STAGES`."""
    with _collecting_problems(Job(path, options or Options(), until=stage)) as job, suppress(StageReached):
        _compile(job)
    secrets.learn(job.path, job.history, job.inputs)
    return job.history[stage], job


def warm_up(lab: Lab) -> None:
    """Loads the stages, and the lab's software with its templates. It runs no stage."""
    for name in {service.software for service in lab.services.values() if service.software}:
        with SOFTWARE.naming_package(name):
            SOFTWARE.get(name).load_templates()


def _learn_before_saying(job: Job) -> None:
    """A script may print what the lab holds, before the stages have ended."""
    say = job.options.say
    learn = lru_cache(lambda stages: secrets.learn(job.path, job.history, job.inputs))

    def say_hidden(text: str) -> None:
        learn(len(job.history))
        say(text)

    job.options = job.options._replace(say=say_hidden)


@contextmanager
def _collecting_problems(job: Job) -> Iterator[Job]:
    """Ends with one error that holds all that the stages found, if they found any."""
    plugins.look_again()
    failed = True
    _learn_before_saying(job)
    remote = Remote(job)
    job.inputs.remote = remote.path
    # Past a hundred errors, collecting one more raises.
    with closing(job), suppress(LabError), job.problems.collect():
        yield job
        failed = False
    said = {problem.message for problem in job.problems}
    problems = [load_warning for load_warning in plugins.load_warnings() if load_warning.message not in said]
    if failed or job.problems.errors:
        secrets.learn(job.path, job.history, job.inputs)
        raise LabError([*problems, *map(with_lookalike, job.problems)])
    job.problems.extend(problems)
    if job.makes_keys:
        remote.pin()
