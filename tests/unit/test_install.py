"""An installed copy works away from the checkout: templates, resources and starters ship with it."""

import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd=None):
    result = subprocess.run([str(word) for word in command], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tests", "dist")
    shutil.copytree(ROOT, folder, ignore=ignored)
    shutil.copy(ROOT / ".gitignore", folder)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "All", cwd=folder
    )
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_generates_the_quick_start(source, tmp_path):
    venv, work = tmp_path / "venv", tmp_path / "work"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    python = venv / "bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source(tmp_path / "source"))
    # The dependencies are lent by this environment. Its own link to the checkout is not followed that way.
    next(venv.glob("lib/*/site-packages")).joinpath("lent.pth").write_text("\n".join(site.getsitepackages()))
    shutil.copytree(ROOT / "examples/quickstart", work, ignore=shutil.ignore_patterns("output"))

    assert run(python, "-c", "import dnsb.core.paths as p; print(p.TEMPLATES)", cwd=work).startswith(
        str(venv)
    )
    assert list(venv.glob("lib/*/site-packages/dnsb/py.typed"))
    assert run(venv / "bin/dnsb", "lab.yml", cwd=work).startswith("quickstart: added recursor, root")
    assert "192.0.2.80" in (work / "output/quickstart/sld/contents/zones/db.example.com").read_text()
    run(venv / "bin/dnsb", "init", "dns", "starter", cwd=work)
    (work / "shipped.yml").write_text("name: a\ninet: 10.88.0.0/24\ninclude: resource:/includes/sld.yml\n")
    for lab in ("starter/lab.yml", "shipped.yml"):
        assert "valid" in run(venv / "bin/dnsb", "validate", lab, cwd=work)
