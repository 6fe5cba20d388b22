"""Runs testinfra's tests with the real pytest, on the node that this runs on."""

import json
import os
import sys
from pathlib import Path

HOME = Path(__file__).parent.parent
PROJECT = f"{HOME}/project"
JOB = json.loads((HOME / "job.json").read_text())

# Nothing comes from a Python that the node may have.
sys.path[:] = [folder for folder in sys.path if folder.startswith(str(HOME))]
if "DNSB_PRELOAD" in os.environ:
    os.environ["LD_PRELOAD"] = os.environ.pop("DNSB_PRELOAD")
os.environ.update(JOB["environment"])

import pytest  # noqa: E402
import testinfra.host  # noqa: E402


def write(**record):
    with open(HOME / "results", "a") as results:
        results.write(f"{json.dumps(record)}\n")


named = set()
real_host = testinfra.host.Host.get_host


def this_node(spec, **options):
    """Tests name their host as seen from outside. That can be this node only if they name no other."""
    named.update({spec} - {"local://", "local"})
    if len(named) > 1:
        write(name="several hosts", status="not run", detail=f"the tests name {', '.join(sorted(named))}")
        pytest.exit("dnsb runs the tests on one node at a time")
    return real_host("local://")


testinfra.get_host = this_node
testinfra.get_hosts = lambda specs, **options: [this_node(spec) for spec in specs][:1]


class Results:
    def __init__(self):
        self.reports = []
        self.left = {}

    def pytest_collectreport(self, report):
        if not report.passed:
            self.write(report, report.nodeid, file=str(Path.cwd() / report.fspath), line=1)

    def pytest_collection_finish(self, session):
        self.left = dict.fromkeys(session.items)

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item):
        self.reports = []
        yield
        called = [report for report in self.reports if report.when == "call"]
        # Its set-up or its tear-down may be what failed.
        for report in sorted(self.reports, key=lambda r: (not r.failed, not r.skipped, r not in called))[:1]:
            if called or not report.passed:
                del self.left[item]
                self.write(report, name_of(item), **place_of(item), seconds=report.duration)

    def pytest_sessionfinish(self):
        for item in self.left:
            write(name=name_of(item), status="not run", detail="pytest did not run it", **place_of(item))

    def write(self, report, name, **more):
        status, detail = report.outcome, report.longreprtext
        if report.skipped:
            detail = report.longrepr[2] if isinstance(report.longrepr, tuple) else "it is expected to fail"
        elif report.failed:
            said = [line[1:] for line in detail.splitlines() if line.startswith("E ")]
            detail = "\n".join(line.removeprefix("   ") for line in said) or detail
            status = "not run" if detail.startswith("ModuleNotFoundError") else status
        write(name=name, status=status, detail=detail, **more)


def name_of(item):
    return item.nodeid.partition("::")[2].replace("[local]", "").replace("[local-", "[")


def place_of(item):
    return {"file": str(item.path), "line": (item.location[1] or 0) + 1}


options = ["-q", "-p", "no:cacheprovider", f"--rootdir={Path.cwd()}", f"--basetemp={HOME}/tmp"]
code = pytest.main([*options, *(PROJECT + path for path in JOB["paths"])], [Results()])
# Any other status means that pytest itself was stopped.
if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
    sys.exit(code)
write(done=[])
