import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from dnsb.cli import main
from dnsb.core.options import Options
from dnsb.core.secrets import SECRETS
from dnsb.pipeline import compile_lab

RELEASES = ("457da0d", "a1791aa")
DEFAULTS = {"name": "demo", "inet": "10.88.0.0/24"}


def pytest_configure():
    """Whatever a lab names as a git source, git asks no server, even from a shared fixture or a child."""
    os.environ["GIT_ALLOW_PROTOCOL"] = "file"


def pytest_addoption(parser):
    parser.addoption(
        "--update-golden", action="store_true", help="rewrite golden files with what is produced"
    )


@pytest.fixture(autouse=True)
def _no_build_settings(request, monkeypatch):
    """The machine's image-build settings are for live tests; elsewhere they would change the output."""
    if not request.node.get_closest_marker("live"):
        monkeypatch.delenv("DNSB_CA_BUNDLE", raising=False)
        monkeypatch.delenv("DNSB_BUILD_NETWORK", raising=False)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("DOCKER_CONFIG", os.devnull)


@pytest.fixture(autouse=True)
def _no_secrets_of_other_tests():
    SECRETS.reset()


@pytest.fixture
def write_lab(tmp_path, monkeypatch):
    """Writes lab.yml and other files into the current, temporary folder. Absent defaults go at its end."""
    monkeypatch.chdir(tmp_path)

    def write(text, files=None):
        text = dedent(text).lstrip("\n").rstrip(" ")
        text += "" if text.endswith("\n") else "\n"
        text += "".join(
            f"{key}: {value}\n" for key, value in DEFAULTS.items() if not re.search(rf"(?m)^{key}:", text)
        )
        for name, content in {"lab.yml": text.encode(), **(files or {})}.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
            if path.read_bytes().startswith(b"#!"):
                os.chmod(path, 0o755)
        return Path(tmp_path / "lab.yml")

    return write


@pytest.fixture
def compile_text(write_lab):
    def compile_(text, files=None, **options):
        return compile_lab(write_lab(text, files), Options(**options), makes_keys=True)

    return compile_


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and returns its status, stdout and stderr."""

    def run(*args):
        capsys.readouterr()
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


# Not for the session: pytest would then regroup the tests by release, across their files.
@pytest.fixture(params=RELEASES)
def release(request, tmp_path_factory):
    """Runs the command line of each earlier release, from git's history."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(
        ["git", "archive", request.param], cwd=Path(__file__).parents[1], capture_output=True
    )
    if archive.returncode:
        pytest.skip("this copy has no git history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)

    def run(*args):
        # -P keeps the current folder, which may be the checkout, off the path.
        argv = [sys.executable, "-P", "-m", "dnsb", *map(str, args)]
        done = subprocess.run(
            argv, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
