"""The check's keys, and its verdict."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dnsb.checks.verify import tools
from dnsb.checks.verify.own_inspec import run_own_inspec
from dnsb.checks.verify.runs import Settings, SuiteResult, run_suite
from dnsb.checks.verify.suites import VerifySuite, find_suites
from dnsb.core.inputs import digest
from dnsb.core.model import Lab
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import error
from dnsb.core.schema import anything, choice, map_of, one_or_list, text
from dnsb.core.values import Map, listed, to_data
from dnsb.core.words import grouped
from dnsb.interfaces.check import NODE, CheckKind, Needs, Outcome

if TYPE_CHECKING:
    from dnsb.context import Context
    from dnsb.runtime.running import RunningLab

# The frameworks that heed each key.
_HEEDED = {
    "with": ("inspec",),
    "controls": ("inspec",),
    "inputs": ("inspec", "goss"),
    "input_files": ("inspec", "goss"),
}


class VerifyCheck(CheckKind):
    name = "verify"
    keys = {
        "verify": one_or_list(
            text(), "Tests to run: InSpec, serverspec, Puppet acceptance, testinfra or goss."
        ),
        "node": NODE,
        "controls": one_or_list(text(), "Only these InSpec controls: names, or patterns between slashes."),
        "inputs": map_of(anything(), "InSpec's inputs, or goss's variables."),
        "input_files": one_or_list(text(), "YAML files with more of them."),
        "with": choice(("inspec",), "Runs your own inspec or cinc-auditor, in place of dnsb's adapter."),
    }
    required = ("node",)
    # Acceptance specs apply many manifests.
    seconds = 3600

    def verify(self, lab: Lab, check: Map) -> None:
        super().verify(lab, check)
        if not listed(check["verify"]):
            raise error("'verify' needs a path", check.key("verify"))

    def needs(self, context: Context, check: Map) -> Needs:
        if context.inputs.of_a_commit:
            return Needs()
        suites = _suites(context, check)
        frameworks = {suite.framework for suite in suites}
        for key, heeding in _HEEDED.items():
            if check.get(key) and frameworks.isdisjoint(heeding):
                whom = "InSpec and goss" if "goss" in heeding else "InSpec"
                raise error(f"'{key}' is for {whom}, and these tests are of another kind", check.key(key))
        if "goss" in frameworks and len(listed(check.get("input_files"))) > 1:
            raise error("goss takes one file of variables", check.key("input_files"))
        embedded = frameworks - {"bats", check.get("with")}
        mirror = self.nodes(context.lab, check)[0].image.mirror
        names = sorted({tools.TOOL_OF[framework] for framework in embedded})
        files = [(name, digest(file.data)) for suite in suites for name, file in suite.files.items()]
        return Needs(digest(ascii(files).encode()), [tools.recipe(name, mirror, context) for name in names])

    def run(self, running: RunningLab, check: Map) -> Outcome:
        suites, inputs = _suites(running.context, check), running.context.inputs
        settings = Settings(
            to_data(check.get("inputs") or {}, _scalar),
            [inputs.locate(name) for name in listed(check.get("input_files"))],
            [str(name) for name in listed(check.get("controls"))],
            self.timeout(check),
        )
        deadline = time.monotonic() + settings.seconds

        def on(node: str) -> Iterator[SuiteResult]:
            for suite in suites:
                run = run_own_inspec if suite.framework == check.get("with") else run_suite
                left = max(1, round(deadline - time.monotonic()))
                yield run(running, node, suite, settings._replace(seconds=left))

        nodes = [service.name for service in self.nodes(running.lab, check)]
        results = dict(zip(nodes, in_parallel(lambda node: list(on(node)), nodes), strict=True))
        for case in (case for of_node in results.values() for result in of_node for case in result.cases):
            running.reporter.emit(case)
        said = {node: "\n".join(faults(suites, results[node], settings.controls)) for node in nodes}
        detail = "\n".join(f"{names}: {text}" for names, text in grouped(said))
        return Outcome(not detail, detail)


def faults(
    suites: Sequence[VerifySuite], results: Sequence[SuiteResult], controls: Sequence[str]
) -> Iterator[str]:
    """Why a node does not pass, though no case may have failed."""
    for suite, result in zip(suites, results, strict=True):
        if result.fault:
            yield f"{suite.title}: {result.fault}"
        elif controls and suite.framework == "inspec" and not result.chosen:
            continue
        elif not result.cases:
            yield f"{suite.title} has no tests for this node"
        elif all(case.status == "skipped" for case in result.cases):
            yield f"every test of {suite.title} was skipped, so nothing was checked"
    chosen = {name for result in results for name in result.chosen}
    if not any(result.fault for result in results):
        yield from (f"no control is named '{name}'" for name in controls if name not in chosen)


def _suites(context: Context, check: Map) -> list[VerifySuite]:
    inputs = context.inputs
    paths = ((inputs.locate(name), name) for name in listed(check.get("input_files")))
    files = {str(path): inputs.file(path, name) for path, name in paths}
    suites = find_suites(listed(check["verify"]), inputs)
    return [suite._replace(files=suite.files | files) for suite in suites]


def _scalar(written: str) -> Any:
    """As Kitchen would read it. What JSON cannot carry, such as a date, stays text."""
    import yaml

    with suppress(yaml.YAMLError, ValueError):
        value = yaml.safe_load(written)
        if value is None or isinstance(value, int | float):
            return value
    return str(written)


VERIFY = VerifyCheck()
