"""Subnets on other engines, with images from the machine's own."""

import shutil

import pytest

from tests.live import engines
from tests.live.helpers import eventually, run_dnsb
from tests.live.images import ROOT

pytestmark = pytest.mark.full


@pytest.mark.parametrize("start", [engines.docker_engine, engines.podman])
def test_the_anycast_example_passes_beside_a_running_lab(start):
    with start() as engine:
        folder = engine.folder / "shared/lab"
        lab = shutil.copytree(ROOT / "examples/anycast", folder, ignore=lambda *_: ["output"]) / "lab.yml"
        engine.load_for(lab)

        def dnsb(command, *words):
            return run_dnsb(command, lab, *words, env=engine.env, check=True).stdout

        try:
            dnsb("up")
            dnsb("test")
            assert dnsb("exec", "desk", "getent", "hosts", "ns-w").startswith("203.0.113.3 ")
            eventually(lambda: dnsb("exec", "desk", "dig", "+short", "site.cdn.test", "TXT"), '"east"\n', 10)
        finally:
            dnsb("down")
