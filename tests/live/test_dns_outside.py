"""A package that dnsb does not know adds a software through the `dnsb.software` entry point."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live.helpers import run_dnsb

pytestmark = pytest.mark.full

LAB = """\
name: dns-outside
inet: 10.82.11.0/24
isolated: true
builds:
  auth: {image: nsd, behavior: lab.test master www A 192.0.2.1}
  toy: {image: toydns, ref: std:forwarder, behavior: lab.test forward auth}
checks:
  - {dns: www.lab.test A, via: toy, expect: [192.0.2.1]}
  - {dns: greeting.toy TXT, via: toy, expect: ['"hello"']}
"""


def test_an_outside_package_adds_a_software(tmp_path):
    site, lab = tmp_path / "site", tmp_path / "lab.yml"
    lab.write_text(LAB)
    package = Path(__file__).parent / "outside_package"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, package]
    subprocess.run(install, check=True)

    without = run_dnsb("validate", lab)
    report = run_dnsb("test", lab, "--json", env={"PYTHONPATH": str(site)}, check=True)

    assert without.returncode == 1
    assert [check["ok"] for check in json.loads(report.stdout)["checks"]] == [True, True]
