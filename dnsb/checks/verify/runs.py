"""Runs one suite in a node, and reads its results."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.checks.verify.documents import goss_line
from dnsb.checks.verify.suites import VerifySuite
from dnsb.checks.verify.tools import Lent, lent
from dnsb.core.events import Case
from dnsb.core.inputs import decode, display
from dnsb.core.problems import LabError
from dnsb.core.secrets import SECRETS
from dnsb.core.words import plural, quoted
from dnsb.runtime.base import TIMED_OUT, Result

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_PROGRESS_SECONDS = 10
_SHOWN_LINES = 40
_SHOWN_WIDTH = 300
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_HOST_VARIABLES = ("TARGET_HOST", "KITCHEN_HOSTNAME", "KITCHEN_INSTANCE", "KITCHEN_CONTAINER_ID")
_NO_FETCH = "dnsb fetches no profiles; put it beside yours, and name it with 'path'"
# The `result` of a goss test that was skipped.
_GOSS_SKIPPED = 2


class Settings(NamedTuple):
    """The check's keys."""

    inputs: Mapping[str, Any]
    input_files: Sequence[Path]
    controls: Sequence[str]
    seconds: float


class SuiteResult(NamedTuple):
    cases: list[Case]
    # Why the run did not come to its end.
    fault: str = ""
    # Those of `Settings.controls` that name a control of this suite.
    chosen: Sequence[str] = ()


def run_suite(running: RunningLab, node: str, suite: VerifySuite, settings: Settings) -> SuiteResult:
    if suite.framework == "bats":
        lack = "dnsb cannot run bats tests"
        return SuiteResult(
            [Case(node, path.name, "not run", lack, f"{display(path)}:1") for path in suite.paths]
        )
    if suite.framework == "goss":
        return _run_goss(running, node, suite, settings)
    # Tests read these to find their host.
    variables = dict.fromkeys(_HOST_VARIABLES, node) | {"KITCHEN_USERNAME": "root", "KITCHEN_PORT": "22"}
    job = {
        "node": node,
        "environment": variables,
        "paths": list(map(str, suite.paths)),
        "profiles": suite.profiles,
        "inputs": settings.inputs,
        "input_files": list(map(str, settings.input_files)),
        "controls": settings.controls,
    }
    with lent(running, node, suite, job) as tool:
        with _progress_shown(running, node, tool):
            done = tool.run([suite.framework], suite.root, settings.seconds)
        done = Result(done.code, tool.on_host(done.stdout), tool.on_host(done.stderr))
        records = list(_records(tool.on_host(tool.results())))
    cases = [
        Case(node, name, "not run", _NO_FETCH, f"{at.source.name}:{at.line}") for name, at in suite.lacks
    ]
    cases += (_case(node, record) for record in records if "status" in record)
    for record in (record for record in records if "warning" in record):
        running.warn(node, record["warning"], place_of(record.get("file"), record.get("line")))
    ended = done.code == 0 and bool(records) and "done" in records[-1]
    return SuiteResult(cases, "" if ended else early_end(done), records[-1]["done"] if ended else ())


@contextmanager
def _progress_shown(running: RunningLab, node: str, tool: Lent) -> Iterator[None]:
    """Acceptance specs can take many minutes."""
    over = threading.Event()

    def report() -> None:
        with suppress(LabError):
            while not over.wait(_PROGRESS_SECONDS):
                statuses = [record["status"] for record in _records(tool.results()) if "status" in record]
                counts = f"{plural(len(statuses), 'test')} so far, {statuses.count('failed')} failed"
                running.reporter.status(f"verifying {node}: {counts}")

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def _records(text: str) -> Iterator[dict[str, Any]]:
    for line in text.split("\n"):
        # A run that is killed may leave half a line.
        with suppress(ValueError):
            yield json.loads(line)


def _case(node: str, record: Mapping[str, Any]) -> Case:
    place = place_of(record.get("file"), record.get("line"))
    detail = shortened(record.get("detail") or "")
    return Case(node, one_line(record["name"]), record["status"], detail, place, record.get("seconds") or 0)


def place_of(file: str | None, line: int | None) -> str:
    return f"{display(Path(file))}:{line or 1}" if file else ""


def one_line(name: str) -> str:
    return _cut(" ".join(SECRETS.hide(name).split()))


def shortened(text: str) -> str:
    lines = [_cut(line) for line in SECRETS.hide(_COLOURS.sub("", text)).strip().splitlines()]
    if len(lines) > _SHOWN_LINES:
        half = _SHOWN_LINES // 2
        lines[half:-half] = [f"({len(lines) - _SHOWN_LINES} more lines)"]
    return "\n".join(lines)


def _cut(line: str) -> str:
    """In the middle, since a matcher's message ends with what was expected."""
    half = _SHOWN_WIDTH // 2
    return line if len(line) <= _SHOWN_WIDTH else f"{line[:half]} ... {line[-half:]}"


def early_end(done: Result) -> str:
    hint = "\nhint: 'timeout' gives them more time" if done.code == TIMED_OUT else ""
    said = quoted(shortened(done.stderr.strip() or done.stdout).splitlines())
    return f"the tests did not come to their end (exit {done.code}){said}{hint}"


def _run_goss(running: RunningLab, node: str, suite: VerifySuite, settings: Settings) -> SuiteResult:
    with lent(running, node, suite, {}) as tool:
        options = [f"--gossfile={tool.path(suite.paths[0])}"]
        options += (f"--vars={tool.path(path)}" for path in settings.input_files)
        options += [f"--vars-inline={json.dumps(settings.inputs)}"] if settings.inputs else []
        done = tool.run(["goss", *options, "validate", "--format=json"], suite.root, settings.seconds)
    try:
        cases = list(goss_cases(node, suite, json.JSONDecoder().raw_decode(done.stdout)[0]["results"] or ()))
    except (ValueError, KeyError, TypeError):
        return SuiteResult([], tool.on_host(early_end(done)))
    is_explained = done.code == 0 or any(case.status == "failed" for case in cases)
    return SuiteResult(cases, "" if is_explained else tool.on_host(early_end(done)))


def goss_cases(node: str, suite: VerifySuite, results: Iterable[Mapping[str, Any]]) -> Iterator[Case]:
    """goss does not tell where a test is written, so that is looked up."""
    names = dict.fromkeys(
        [str(suite.paths[0]), *(name for name in suite.files if name.endswith(("ml", "json")))]
    )
    texts = {name: decode(suite.files[name].data, name, "replace") for name in names}
    for result in results:
        kind, subject, attribute = result["resource-type"], result["resource-id"], result["property"]
        key = "kernel-param" if kind == "KernelParam" else kind.lower()
        lines = ((name, goss_line(text, key, subject, attribute)) for name, text in texts.items())
        place = place_of(*next((found for found in lines if found[1]), (str(suite.paths[0]), 1)))
        case = Case(
            node, one_line(f"{kind} {subject} > {attribute}"), "passed", "", place, result["duration"] / 1e9
        )
        if result["result"] == _GOSS_SKIPPED:
            yield case._replace(status="skipped")
        elif result["successful"] and not result.get("err"):
            yield case
        else:
            said = result["summary-line"].partition(f": {attribute}:")[2] or result["summary-line"]
            yield case._replace(status="failed", detail=shortened(said))
