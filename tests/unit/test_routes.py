"""Subnets that the computer routes elsewhere, and a bridge's limit on ports."""

import subprocess
import sys
from ipaddress import IPv4Network
from types import SimpleNamespace

import pytest
import yaml

from dnsb.core import routes
from dnsb.core.routes import HostRoute
from dnsb.targets.compose.engine import conflicts

VPN = [HostRoute(IPv4Network("10.0.0.0/8"), "vpn0")]


def test_the_routes_of_every_table_are_read_but_not_the_default_ones():
    if subprocess.run("unshare -rn ip link set lo up", shell=True, capture_output=True).returncode:
        pytest.skip("no network namespace can be made")
    script = """
        ip link set lo up; ip route add 10.5.0.0/16 dev lo table 52; ip route add 0.0.0.0/1 dev lo
        ip route add default dev lo; ip route add unreachable 10.6.0.0/16
        "$0" -c 'from dnsb.core.routes import host_routes; print(*(r.network for r in host_routes()))'
    """
    said = subprocess.check_output(["unshare", "-rn", "sh", "-ec", script, sys.executable], text=True)
    assert [network for network in said.split() if not network.startswith("127.")] == ["10.5.0.0/16"]


@pytest.mark.parametrize("arguments", [["dns"], ["--from", "a-formula"]])
def test_init_avoids_a_routed_subnet(cli, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(routes, "host_routes", lambda: VPN)
    (tmp_path / "a-formula").mkdir()
    (tmp_path / "a-formula/init.sls").write_text("a: test.nop")
    assert cli("init", *arguments)[0] == cli("validate", "lab.yml")[0] == 0
    assert yaml.safe_load((tmp_path / "lab.yml").read_text())["inet"] == "172.28.0.0/24"


@pytest.mark.parametrize(
    ("device", "local", "warns"), [("vpn0", True, True), ("br-1", True, False), ("vpn0", False, False)]
)
def test_a_route_is_in_the_way_unless_it_is_the_engines_own(compile_text, monkeypatch, device, local, warns):
    monkeypatch.setattr(conflicts, "host_routes", lambda: [VPN[0]._replace(device=device)])
    engine = SimpleNamespace(
        engine=SimpleNamespace(is_local=local), api=SimpleNamespace(networks=lambda: [{"Id": "1"}])
    )
    problems = conflicts.route_conflicts(engine, compile_text("builds: {pc: {image: client}}").blueprint)
    assert [problem.hint for problem in problems] == ["use another subnet, such as 172.28.0.0/24"] * warns


@pytest.mark.parametrize(("count", "full"), [(1023, False), (1024, True)])
def test_a_bridge_takes_1023_containers(compile_text, count, full):
    compiled = compile_text(f"inet: 10.88.0.0/21\nbuilds: {{pc: {{image: client, count: {count}}}}}")
    assert len(list(conflicts.full_bridges(compiled.blueprint))) == full
