"""uv and git write down where they got a thing from. The images must hold no secret of those URLs."""

import subprocess

import pytest

from tests.live import office as mock
from tests.live.helpers import open_lab

pytestmark = pytest.mark.full
WHEEL = "-1.0-py3-none-any.whl"
LAB = f"""
name: private-sources
inet: 10.123.4.0/24
isolated: true
images:
  host:
    ref: salt
    pip:
      - "one @ http://{mock.INDEX_LOGIN}@index.mock.test/one{WHEEL}"
      - "two @ http://files.mock.test/{mock.PATH_TOKEN}/two{WHEEL}?key={mock.QUERY_TOKEN}"
builds:
  salt: {{image: host}}
  puppet: {{image: puppet, ref: std:server, puppet: {{code: ./control, puppetfile: {{fetch: true}}}}}}
"""
REPOSITORY = f"http://{mock.MIRROR_LOGIN}@git.mock.test/motd/.git"
FILES = {
    "control/Puppetfile": f"mod 'motd', git: '{REPOSITORY}', ref: 'main'\n",
    "control/manifests/site.pp": "include motd\n",
    "motd/manifests/init.pp": "class motd {}\n",
}


def shell(script, *arguments, **options):
    done = subprocess.run(["sh", "-ec", script, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_requirement_and_a_puppetfile_log_in_and_leave_no_trace(place_lab, monkeypatch):
    path = place_lab(LAB, FILES)
    commit = "git -c user.name=a -c user.email=a@a.test commit -qm a"
    shell(f"git init -qb main; git add .; {commit}; git update-server-info", cwd=path.parent / "motd")
    # On the loopback, as a proxy that logs in for its user often is.
    with mock.Office("127.0.0.1", path.parent) as office:
        monkeypatch.delenv("DNSB_BUILD_NETWORK", raising=False)
        monkeypatch.setenv("http_proxy", office.url)
        monkeypatch.setenv("no_proxy", "debian.org")
        lab = open_lab(path)
        lab.runtime.build(lab.blueprint.wanted)
    salt, puppet = (lab.blueprint.wanted.containers[name].image for name in ("salt", "puppet"))
    try:
        run = "docker run --rm --network none"
        assert shell(f"{run} {salt} /opt/salt/bin/python -c 'import one, two; print(1)'") == ["1"]
        assert shell(f"{run} {puppet} find /usr/share/puppet/r10k -name init.pp")
        patterns = " ".join(f"-e {secret.decode()}" for secret in mock.SECRETS)
        assert shell(f"docker save {salt} {puppet} | grep -aoF {patterns} || true") == []
    finally:
        shell(f"docker rmi {salt} {puppet}")
