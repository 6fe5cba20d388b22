"""Which services need help to reach their resolver, on an engine that passes no query on."""

import pytest
import yaml

from dnsb.targets.compose.engine.versions import EngineVersion, direct_dns

LAB = """
builds:
  ns: {image: unbound, ref: std:recursor, ports: [5300:53/udp]}
  pc: {image: client, resolver: ns}
  slow: {image: client, resolver: ns, link: {delay: 1ms}}
  locked: {image: client, resolver: ns, read_only: true}
  other: {image: "alpine:3", resolver: ns, link: {delay: 1ms}}
  open: {image: "alpine:3", resolver: ns, isolated: false}
"""
ALL = ["locked", "other", "pc", "slow"]


@pytest.mark.parametrize(
    ("podman", "version", "expected"),
    [(False, (20, 10, 24), ALL[:2]), (False, (25, 0, 5), ALL), (True, (5, 4), ALL), (False, (28, 2, 2), [])],
)
def test_only_these_get_a_resolv_conf_from_the_runtime(compile_text, tmp_path, podman, version, expected):
    files = direct_dns(EngineVersion(podman, version), compile_text(LAB).output.wanted, tmp_path)
    services = {
        name: keys for file in files for name, keys in yaml.safe_load(file.read_text())["services"].items()
    }
    assert sorted(name for name, keys in services.items() if "volumes" in keys) == expected
