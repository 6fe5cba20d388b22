"""The quick start on Podman, with images from the machine's engine."""

import json
import re
import shutil
import sys

import pytest

from tests.live import engines
from tests.live.browser import Ui
from tests.live.helpers import edit, eventually, run_dnsb
from tests.live.images import ROOT

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def engine():
    with engines.podman() as engine:
        shutil.copytree(
            ROOT / "examples/quickstart", engine.folder / "shared/lab", ignore=lambda *_: ["output"]
        )
        engine.lab = engine.folder / "shared/lab/lab.yml"
        engine.load_for(engine.lab)
        yield engine


def up(engine):
    return json.loads(run_dnsb("up", engine.lab, "--json", env=engine.env, check=True).stdout)["reasons"]


def test_the_quick_start_passes_and_a_second_up_changes_nothing(engine):
    run_dnsb("test", engine.lab, "--keep", env=engine.env, check=True)
    assert up(engine) == {}
    assert "Podman" in run_dnsb("doctor", engine.lab, env=engine.env, check=True).stdout


def test_a_node_knows_the_labs_names_and_asks_its_resolver(engine):
    edit(engine.lab, "builds:\n", "builds:\n  free: {image: unbound, address: ''}\n  new: {image: bind}\n")
    up(engine)
    assert up(engine) == {}
    names = ["new", "salt", "www.example.com"]
    said = run_dnsb("exec", engine.lab, "web-1", "getent", "hosts", *names, env=engine.env, check=True).stdout
    assert said.split()[1::2] == names


def test_a_link_holds_from_the_start_and_can_be_changed(engine):
    def round_trip(node):
        said = run_dnsb("exec", engine.lab, "web-1", "dig", f"@{node}", "test", env=engine.env, check=True)
        return int(re.search(r"Query time: (\d+)", said.stdout)[1])

    edit(engine.lab, "builds:\n", "builds:\n  far: {image: bind, link: {delay: 300ms}}\n")
    engine.load_for(engine.lab)
    up(engine)
    assert up(engine) == {}
    assert round_trip("far") >= 290
    run_dnsb("link", engine.lab, "new", "--delay", "300ms", env=engine.env, check=True)
    assert round_trip("new") >= 290
    run_dnsb("link", engine.lab, "--clear", env=engine.env, check=True)
    assert max(round_trip("far"), round_trip("new")) < 290


def test_a_sealed_service_publishes_its_port(engine):
    edit(engine.lab, "builds:\n", "builds:\n  shown: {image: bind, ports: [5300:53/udp]}\n")
    up(engine)
    ask = "import dns.message as m, dns.query as q; q.udp(m.make_query('test', 'A'), '127.0.0.1', 5, 5300)"
    engines.run(*engine.inside, sys.executable, "-c", ask)


def test_the_ui_hears_queries_from_helpers_and_follows_a_recreation(engine):
    """Podman's containers lack the right to read packets."""
    with Ui(engine.lab, env=engine.env) as ui:
        assert ui.settled()["checks"]["ok"], ui.said()
        edit(engine.lab, "far: {image: bind,", "far: {image: bind, environment: {A: b},")
        ui.until(lambda: [event for event in ui.having("ready") if "far" in event["recreated"]])
        ui.await_taps()
        ui.run("dig", "podman.test", "--via", "far")
        eventually(lambda: [hop[:2] for hop in ui.exchanges("podman.test")], [("far", "far")])
        assert ui.get("services/new/usage")["memory_bytes"] > 1 << 20


def test_a_failing_service_is_never_ready(engine):
    edit(
        engine.lab, "new: {image: bind}", "new: {image: bind, healthcheck: {test: 'false', start_period: 1s}}"
    )
    done = run_dnsb("up", engine.lab, env=engine.env)
    assert done.returncode == 1 and "'new' fails its healthcheck" in done.stderr


def test_down_removes_the_lab_and_its_images(engine):
    assert "removed dnsb/salt:" in run_dnsb("down", engine.lab, "-vc", env=engine.env, check=True).stdout
    assert engine.docker("ps", "-aq") == ""
