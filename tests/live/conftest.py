"""Tests that start containers. Each lab must be isolated, so that none can reach a real server."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import pytest

from dnsb.core.options import Options
from dnsb.pipeline import compile_lab
from dnsb.pytest_plugin import require_docker
from tests.live.helpers import deployment
from tests.live.images import SharedImages

HERE = Path(__file__).parent
# These need the Salt or Puppet images, which take minutes to build.
WITH_AGENTS = (
    "test_agent_images",
    "test_examples",
    "test_plain_compose",
    "test_puppet",
    "test_salt",
    "test_starts",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(HERE):
            item.add_marker(pytest.mark.live)
    items.sort(key=_turn)


def _turn(item):
    """One worker builds the slow images while the other runs the tests that need none of them."""
    if not item.path.is_relative_to(HERE):
        return 1
    if item.path.name == "test_agent_images.py":
        return 0
    return 3 if item.path.name.startswith(WITH_AGENTS) else 2


@pytest.fixture(scope="session")
def workers_folder(request, tmp_path_factory):
    """A folder that all of pytest's workers share."""
    folder = tmp_path_factory.getbasetemp()
    return folder.parent if hasattr(request.config, "workerinput") else folder


@pytest.fixture(scope="module", autouse=True)
def _docker(request, workers_folder):
    require_docker()
    full = any(item.get_closest_marker("full") for item in request.session.items)
    images = SharedImages(workers_folder, ["12", "13"] if full else ["12"])
    images.build_agents() if request.path.name.startswith(WITH_AGENTS) else images.build_base()


def _claim(subnet, file: str, folder: Path) -> None:
    """A subnet that two files share fails only by chance: if they meet, or if Docker keeps a network."""
    claim = folder / f"subnet-{subnet.network_address}"
    with suppress(FileExistsError):
        claim.symlink_to(file)
    assert claim.readlink().name == file, f"{subnet} is the subnet of {claim.readlink()}: choose another"


@pytest.fixture(scope="module")
def place_lab(request, tmp_path_factory, workers_folder):
    """`place_lab(text, files, name)` writes a lab without starting it, and takes it down afterwards."""
    placed = []

    def place(text: str, files: dict[str, str | bytes] | None = None, name: str | None = None) -> Path:
        folder = tmp_path_factory.mktemp(name or "lab")
        text = dedent(text)
        if name and not re.search(r"^name:", text, re.M):
            text = f"name: {name}\n{text}"
        for relative, content in {"lab.yml": text, **(files or {})}.items():
            path = folder / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            data = dedent(content).encode() if isinstance(content, str) else content
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith(b"#!") else 0o644)
        compiled = compile_lab(folder / "lab.yml", Options())
        assert compiled.lab.isolated, "a lab that a test starts needs 'isolated: true'"
        _claim(compiled.lab.inet, request.path.name, workers_folder)
        placed.append(deployment(compiled.output.wanted.name, compiled.project))
        return folder / "lab.yml"

    yield place
    for lab in placed:
        found = lab.runtime.survey()
        if found.instances or found.networks or found.volumes:
            lab.down(volumes=True)


@pytest.fixture(scope="module")
def start_lab(place_lab, dnsb_lab):
    """`start_lab(text, files, name)` returns a ready `LiveLab`, which lasts to the module's end."""

    def start(text: str, files: dict[str, str | bytes] | None = None, name: str | None = None):
        return dnsb_lab(place_lab(text, files, name))

    return start
