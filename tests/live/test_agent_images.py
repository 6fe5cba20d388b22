"""The images of Salt and Puppet build. This file runs first, so that other workers find them ready."""

from tests.live.engines import run


def test_they_build():
    tags = run("docker", "images", "--format={{.Repository}}").split()
    assert {"dnsb/salt", "dnsb/puppet"} <= set(tags)
