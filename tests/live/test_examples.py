"""Every example starts, and passes its own checks."""

import json
import shutil
from pathlib import Path

import pytest

from dnsb.core.options import Options
from dnsb.pipeline import compile_lab
from tests.live.helpers import run_dnsb

EXAMPLES = Path(__file__).parents[2] / "examples"


# Each takes a minute. In `make test`, the manual's starts and copies of `full` and `rollout` cover them.
SLOW = ("full", "puppet", "rollout", "salt")
NAMES = sorted(path.parent.name for path in EXAMPLES.glob("*/lab.yml"))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name in SLOW)) for name in NAMES]
)
def test_example_passes_its_checks(name, tmp_path):
    # All of them are copied, since one may use another's files.
    shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("output"))
    path = tmp_path / "examples" / name / "lab.yml"
    lab = compile_lab(path, Options()).lab
    assert lab.isolated, "an example needs 'isolated: true'"
    assert lab.checks, "an example needs checks"

    report = json.loads(run_dnsb("test", path, "--json", "--events", tmp_path / "events", check=True).stdout)

    events = [json.loads(line) for line in (tmp_path / "events").read_text().splitlines()]
    checks = [check for check in report["checks"] if "check" not in check]
    assert [event["name"] for event in events if event["type"] == "check_result"] == [
        check["name"] for check in checks
    ]
    assert (report["ok"], events[-1]["result"]) == (True, "ok")
    assert [check["ok"] for check in checks] == [True] * len(lab.checks)
    assert json.loads(run_dnsb("ps", path, "--json", check=True).stdout) == []
