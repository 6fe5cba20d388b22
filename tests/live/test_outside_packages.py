"""Packages that dnsb does not know add software, an agent, a kind of check and a command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live.helpers import edit, run_dnsb
from tests.manual import code_blocks

LAB = """\
name: outside
inet: 10.82.11.0/24
isolated: true
builds:
  auth: {image: nsd, behavior: lab.test master www A 192.0.2.1}
  toy: {image: toydns, ref: std:forwarder, behavior: lab.test forward auth}
  web: {image: nginx, ref: std:web, greeting: good day}
  desk: {image: notes, ref: std:agent, count: 2, notes: {motd: "I am ${name}", todo: nothing}}
checks:
  - {dns: www.lab.test A, via: toy, expect: [192.0.2.1]}
  - {dns: greeting.toy TXT, via: toy, expect: ['"hello"']}
  - {run: curl -s http://web/, node: desk-1, contains: good day}
  - {converge: "*"}
  - {note: motd, says: I am desk-2, node: desk-2}
  - {page: good day, node: web}
"""


def manual_plugin(folder):
    """The package that the manual's page on plugins describes, from the very text of its examples."""
    blocks = code_blocks("plugins.md")
    (folder / "my_package/templates").mkdir(parents=True)
    head = '[project]\nname = "my_package"\nversion = "1"\n[build-system]\nrequires = ["hatchling"]\n'
    (folder / "pyproject.toml").write_text(f'{head}build-backend = "hatchling.build"\n{blocks["toml"][0]}')
    (folder / "my_package/__init__.py").write_text("\n".join(["from dnsb.api import *", *blocks["python"]]))
    (folder / "my_package/templates/Dockerfile.j2").write_text(blocks["jinja"][0])
    (folder / "my_package/templates/roles.yml").write_text("web: {}\n")
    return folder


@pytest.fixture(scope="module")
def dnsb(tmp_path_factory):
    """Runs a command on the lab, with the packages installed."""
    folder = tmp_path_factory.mktemp("outside")
    (folder / "lab.yml").write_text(LAB)
    packages = [*sorted(Path(__file__).parents[1].glob("packages/*/")), manual_plugin(folder / "my_package")]
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "site"]
    subprocess.run([*install, *packages], check=True)

    def run(command, *args):
        return run_dnsb(command, "lab.yml", *args, cwd=folder, env={"PYTHONPATH": str(folder / "site")})

    run.lab = folder / "lab.yml"
    yield run
    assert run("down", "-v").returncode == 0


def changed(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return {name: run["changed"] for name, run in json.loads(done.stdout).items()}


def test_without_the_packages_the_lab_is_refused(dnsb):
    assert run_dnsb("validate", dnsb.lab).returncode == 1


def test_a_toy_agent_converges_and_all_checks_pass(dnsb):
    assert changed(dnsb("converge", "--dry-run", "--json")) == {"desk-1": 2, "desk-2": 2}
    assert dnsb("notes", "desk-1").stdout == ""
    done = dnsb("test")
    assert done.stdout.splitlines()[-5:] == [
        "ok    converge *",
        "ok    note motd on desk-2",
        "ok    page good day on web",
        "covered 4 nodes",
        "6 checks passed",
    ]
    # The test had nodes of its own.
    assert dnsb("notes", "desk-1").stdout == ""
    dnsb("converge")
    assert dnsb("notes", "desk-1").stdout == "motd\ntodo\n"


def test_the_manuals_command_runs(dnsb):
    assert dnsb("visit").stdout == "good day\n"


def test_an_edit_is_live_and_the_outside_check_can_fail(dnsb):
    dnsb("converge")
    edit(dnsb.lab, "I am ${name}", "gone")
    assert changed(dnsb("converge", "desk-2", "--json")) == {"desk-2": 1}
    done = dnsb("test")
    assert done.returncode == 1 and "desk-2: expected 'I am desk-2', got 'gone'" in done.stdout
