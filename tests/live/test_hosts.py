"""What the pipeline generates for ordinary hosts, seen from inside containers that plain Compose started."""

import shutil
from ipaddress import ip_address, ip_network

import pytest

from tests.live.helpers import compose, run_dnsb

LAB = """
name: hosts
inet: 10.80.30.0/24
isolated: true
vars: {greeting: "it's $5 & 你好"}
images:
  py: {ref: "python:3.11", util: [hello, pip-dnslib], mirror: {apt: deb.debian.org}}
builds:
  desk:
    image: client
    address: 10.80.30.2
    environment:
      - TEXT=${vars.greeting} ${HOME} $$ $${ip}
    files:
      /usr/local/bin/greet: "#!/bin/sh\\r\\necho ${name} at ${ip}, home ${HOME}\\r\\n"
    volumes: [./site:/srv/site, data:/srv/site/data]
  snake: {image: py, address: ""}
  own: {image: ./own}
"""
FILES = {
    "site/页 1.txt": "${ip} stays",
    "own/Dockerfile": 'FROM debian:12\nCOPY note /note\nSTOPSIGNAL SIGKILL\nCMD ["sleep", "infinity"]\n',
    "own/note": "from my Dockerfile",
}


@pytest.fixture(scope="module")
def inside(place_lab, tmp_path_factory):
    lab = place_lab(LAB, FILES)
    run_dnsb(lab, check=True)
    project = tmp_path_factory.mktemp("moved") / "a folder, 实验"
    shutil.move(lab.parent / "output/hosts", project)
    shutil.rmtree(lab.parent)

    def run(service, command):
        return compose(project, "exec", "-T", service, "sh", "-ec", command).stdout.strip()

    try:
        compose(project, "up", "-d")
        yield run
    finally:
        compose(project, "down", "-v")


def test_text_reaches_the_container_as_typed(inside):
    assert inside("desk", "printenv TEXT") == "it's $5 & 你好 ${HOME} $ ${ip}"
    assert inside("desk", "greet") == "desk at 10.80.30.2, home /root"
    assert inside("desk", "cat /srv/site/*.txt") == "${ip} stays"


def test_a_copy_is_read_only_and_a_volume_inside_it_is_not(inside):
    assert (
        inside("desk", "touch /srv/site/data/x; touch /srv/site/x 2>/dev/null || echo refused") == "refused"
    )


def test_a_client_reaches_its_neighbours(inside):
    assert "1 received" in inside("desk", "command -v dig curl; ping -c 1 own")


def test_python_with_an_extra_package_on_an_address_that_docker_chose(inside):
    assert inside("snake", "python --version").startswith("Python 3.11.")
    assert inside("snake", "hello") == "Hello, world!"
    assert ip_address(inside("snake", "hostname -i")) in ip_network("10.80.30.240/28")


def test_the_users_own_dockerfile(inside):
    assert inside("own", "cat /note") == "from my Dockerfile"
