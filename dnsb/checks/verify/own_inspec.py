"""`with: inspec`: the user's own program tests a container from outside."""

from __future__ import annotations

import json
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dnsb.checks.verify.runs import Settings, SuiteResult, early_end, one_line, place_of, shortened
from dnsb.checks.verify.suites import VerifySuite
from dnsb.core.events import Case
from dnsb.core.problems import error
from dnsb.core.scratch import temporary_folder
from dnsb.runtime.base import TIMED_OUT, Result

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_PROGRAMS = ("inspec", "cinc-auditor")
# All passed, some failed, and some were skipped.
_PASSED, _FAILED, _SKIPPED = 0, 100, 101


def run_own_inspec(running: RunningLab, node: str, suite: VerifySuite, settings: Settings) -> SuiteResult:
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        raise error("neither 'inspec' nor 'cinc-auditor' is on the PATH; without 'with', dnsb needs neither")
    instance = running.running(node)
    with temporary_folder("inspec") as folder:
        report, inputs = folder / "report.json", folder / "inputs.yml"
        inputs.write_text(json.dumps(settings.inputs))
        files = [*settings.input_files, *([inputs] if settings.inputs else [])]
        # Given as a URL, a profile has its dependencies looked for in the working folder, as under Kitchen.
        targets = (f"file://{path}" if suite.depends_from_root else str(path) for path in suite.paths)
        argv = [*running.runtime.route(instance), program, "exec", *targets]
        argv += [f"--target=docker://{instance.id}", "--no-create-lockfile", "--reporter", f"json:{report}"]
        argv += ["--input-file", *map(str, files)] if files else []
        argv += ["--controls", *settings.controls] if settings.controls else []
        done = _run(argv, suite.root, settings.seconds)
        try:
            profiles = json.loads(report.read_bytes())["profiles"]
            cases = [case for profile in profiles for case in _cases(node, profile, suite)]
        except (OSError, ValueError, KeyError, TypeError):
            return SuiteResult([], early_end(done))
    has_failed = any(case.status == "failed" for case in cases)
    ended = done.code in (_PASSED, _SKIPPED) or (done.code == _FAILED and has_failed)
    names = [control["id"] for profile in profiles for control in profile["controls"]]
    chosen = [name for name in settings.controls if name in names or (names and name.startswith("/"))]
    return SuiteResult(cases, "" if ended else early_end(done), chosen)


def _run(argv: list[str], folder: Path, seconds: float) -> Result:
    try:
        done = subprocess.run(
            argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return Result(TIMED_OUT, "", f"stopped after {seconds:g} s")
    except OSError as failure:
        return Result(126, "", str(failure))
    return Result(done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))


def _cases(node: str, profile: Mapping[str, Any], suite: VerifySuite) -> Iterator[Case]:
    if profile.get("status", "loaded") != "loaded":
        said = profile.get("status_message") or profile.get("skip_message") or ""
        status: Any = "skipped" if profile["status"] == "skipped" else "failed"
        yield Case(node, f"the profile '{profile.get('name')}'", status, shortened(said))
    for control in profile["controls"]:
        source = control.get("source_location") or {}
        files = (folder / (source.get("ref") or "") for folder in (suite.root, *suite.paths))
        place = place_of(next((str(file) for file in files if file.is_file()), None), source.get("line"))
        for result in control.get("results") or ():
            status = result["status"] if result["status"] in ("passed", "skipped") else "failed"
            detail = shortened(result.get("message") or result.get("skip_message") or "")
            name = one_line(f"{control['id']} > {result.get('code_desc') or ''}")
            yield Case(node, name, status, detail, place, result.get("run_time") or 0)
