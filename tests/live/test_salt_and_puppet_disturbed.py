"""The full example with IPv6, links and shifted clocks on its Salt and Puppet nodes, one under systemd."""

import shutil
import time

import pytest

from tests.live.helpers import edit
from tests.live.images import ROOT

pytestmark = pytest.mark.full
NODES = ("salt", "puppet", "web-salt", "db-salt", "web-puppet", "db-puppet")


@pytest.fixture(scope="module")
def lab(tmp_path_factory, dnsb_lab):
    folder = tmp_path_factory.mktemp("disturbed") / "full"
    shutil.copytree(ROOT / "examples/full", folder, ignore=shutil.ignore_patterns("output"))
    path = folder / "lab.yml"
    edit(path, "name: full\ninet: 10.84.1.0/24", "name: disturbed\ninet: 10.91.3.0/24\ninet6: fd00:91:3::/64")
    for role in ("master", "server"):
        edit(
            path,
            f"    ref: std:{role}\n",
            f"    ref: std:{role}\n    clock: +40d\n    link: {{delay: 5ms}}\n",
        )
    edit(path, "resolver: resolver}", "resolver: resolver, clock: +40d}")
    edit(path, "{ref: web-salt}", "{ref: web-salt, link: {delay: 50ms}}")
    booted = "systemd: true, clock: !reset , link: {delay: 50ms, rate: 8mbit}"
    edit(path, "{ref: web-puppet}", f"{{ref: web-puppet, {booted}}}")
    return dnsb_lab(path)


def test_the_examples_checks_pass(lab):
    assert len(lab.check()) == 8


@pytest.mark.parametrize("node", NODES)
def test_a_node_has_its_name_its_clock_and_its_ipv6_address(lab, node):
    name, seconds = lab.run(node, "hostname -f; date +%s").stdout.split()
    assert name == f"{node}.lab.test"
    assert int(seconds) == pytest.approx(time.time() + (0 if node == "db-puppet" else 40 * 86400), abs=30)
    assert lab.run("root", ["ping", "-c1", "-W5", lab.address(node, ipv6=True)]).code == 0


def test_reset_gives_a_held_node_its_own_hosts_file_again(lab):
    lab.run("db-puppet", "echo 192.0.2.1 stray >> /etc/hosts")
    lab.reset("db-puppet")
    assert "stray" not in lab.run("db-puppet", "cat /etc/hosts").stdout
    assert lab.links()["db-puppet"] == {"delay": "50ms", "rate": "8mbit"}
