"""A current Docker Engine with BuildKit, used through a context by someone who is not root."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.live import engines
from tests.live.helpers import edit
from tests.live.images import ROOT
from tests.live.way_out import assert_no_way_out

# Its images are built on the engine itself.
LAB = """
name: current
inet: 100.64.28.0/24
inet6: fd00:28::/64
isolated: true
mirror: {{apt: "{mirror}", network: host}}
builds:
  ns:
    image: bind
    behavior: test master www A 192.0.2.1
    volumes: ["./more.conf:/etc/more.conf"]
    ports: [5300:53/udp]
  pc: {{image: client, resolver: ns}}
  slow: {{image: client, link: {{delay: 100ms}}}}
checks:
  - {{dns: more.test A, via: ns, rcode: NXDOMAIN}}
  - {{run: getent hosts www.test ns, node: pc, matches: [192.0.2.1, 100.64.28.3]}}
  - {{run: "dig @fd00:28::100:64:28:3 www.test", node: slow, matches: "Query time: (9[0-9]|[0-9]{{3,}}) "}}
"""


class User:
    """Has no account, and a strict umask. Python and dnsb are mounted where it can read them."""

    def __init__(self, engine):
        self.engine, self.home = engine, engine.folder / "home"
        shown = {"python": sys.base_prefix, "site": sysconfig.get_path("purelib"), "source": ROOT}
        for name in (*shown, ".docker"):
            (self.home / name).mkdir(parents=True)
        (self.home / ".docker/cli-plugins").symlink_to(engine.folder / "config/cli-plugins")
        for path in (self.home, self.home / ".docker"):
            os.chown(path, engines.GROUP, engines.GROUP)
        mounts = "; ".join(f"mount --bind {shlex.quote(str(path))} {name}" for name, path in shown.items())
        ids = f"--reuid {engines.GROUP} --regid {engines.GROUP} --clear-groups"
        self._enter = [
            "unshare",
            "--mount",
            "sh",
            "-ec",
            f'{mounts}; umask 077; exec setpriv {ids} "$@"',
            "sh",
        ]
        self.env = {
            "HOME": str(self.home),
            "GIT_ALLOW_PROTOCOL": os.environ["GIT_ALLOW_PROTOCOL"],
            "PATH": f"{engine.env['PATH'].partition(':')[0]}:/usr/sbin:/usr/bin:/bin",
            "LD_LIBRARY_PATH": f"{self.home}/python/lib",
            "PYTHONPATH": f"{self.home}/source:{self.home}/site",
        }
        self.run("docker", "context", "create", "own", "--docker", f"host={engine.env['DOCKER_HOST']}")
        self.run("docker", "context", "use", "own")

    def run(self, *argv, env=None, stdin="", status=0):
        argv, env = [*self._enter, *map(str, argv)], self.env | (env or {})
        done = subprocess.run(argv, cwd=self.home, env=env, input=stdin, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def dnsb(self, *args, **options):
        python = f"python/bin/python{sysconfig.get_python_version()}"
        return self.run(python, "-m", "dnsb", *args, **options)

    def write(self, name, text):
        self.run("sh", "-c", 'mkdir -p "$(dirname "$0")"; cat >"$0.new"; mv "$0.new" "$0"', name, stdin=text)

    def edit(self, name, old, new):
        edit(self.home / name, old, new)
        self.write(name, (self.home / name).read_text())


@pytest.fixture(scope="module")
def user():
    with engines.docker_engine() as engine, engines.mirror(engine) as mirror:
        assert int(engine.docker("version", "--format={{.Server.Version}}").partition(".")[0]) >= 28
        engine.load("debian:12")
        user = User(engine)
        user.write("lab/lab.yml", LAB.format(mirror=mirror))
        user.write("lab/more.conf", "// named reads this as its own user\n")
        yield user


def reasons(user, **options):
    return json.loads(user.dnsb("up", "lab/lab.yml", "--json", **options).stdout)["reasons"]


def test_buildkit_builds_a_lab_that_passes_its_checks(user):
    assert user.dnsb("test", "lab/lab.yml", "--keep").stdout.endswith("3 checks passed\n")
    assert "buildkit" in user.engine.docker(
        "history", user.engine.docker("images", "-q", "dnsb/bind").strip()
    )
    assert "warning" not in user.dnsb("doctor", "lab/lab.yml").stdout
    assert reasons(user) == {}


def test_a_test_gives_back_the_containers_that_it_set_aside(user):
    assert user.dnsb("test", "lab/lab.yml").stdout.endswith("3 checks passed\n")
    assert reasons(user) == {}
    assert user.dnsb("test", "lab/lab.yml", "--reuse").stdout.endswith("3 checks passed\n")


def test_a_port_is_published_and_is_no_way_out(user):
    image = user.engine.docker("inspect", "--format={{.Image}}", "current-pc").strip()
    dig = ("+short", "-p5300", "@127.0.0.1", "www.test")
    assert (
        user.engine.docker("run", "--rm", "--network=host", "--entrypoint=dig", image, *dig) == "192.0.2.1\n"
    )
    assert_no_way_out(user.engine.docker, "current", "ns", "pc")


def test_the_first_probe_comes_after_a_second_and_not_five(user):
    assert user.engine.docker("inspect", "-f", "{{.Config.Healthcheck.StartPeriod}}", "current-ns") == "0s\n"


def test_a_removed_network_and_closed_folders_are_mended(user):
    user.engine.docker(
        "stop", "current-ns", "current-pc", "current-slow", "current-_net-slow", "current-_ports-ns"
    )
    user.engine.docker("network", "rm", "current_app_net")
    user.run("chmod", "0", "lab/output/current/ns/contents", "lab/output/current/.dnsb/state.json")
    found = reasons(user)
    assert found.pop("slow").startswith("it shares a namespace")
    assert set(found.values()) == {"its network was removed"}
    user.dnsb("test", "lab/lab.yml")


def test_a_failed_build_shows_its_cause(user):
    user.write(
        "bad/lab.yml", "name: bad\ninet: 100.64.29.0/24\nisolated: true\nbuilds: {a: {image: ./img}}\n"
    )
    padding = " \\\n && true" * 25
    user.write(
        "bad/img/Dockerfile", f"FROM debian:12\nRUN true{padding} && echo Could not res$()olve it && false\n"
    )
    said = user.dnsb("up", "bad/lab.yml", status=1).stderr
    assert "      | Could not resolve it\n" in said and "hint: the image build cannot reach" in said


def test_compose_1_recreates_a_service(user):
    old = shutil.which("docker-compose", path="/usr/bin")
    if not old or not engines.run(old, "version", "--short").startswith("1."):
        pytest.skip("Debian 12's docker-compose is not installed")
    user.write("old/docker-compose", f'#!/bin/sh\nexec env -u PYTHONPATH -u LD_LIBRARY_PATH {old} "$@"\n')
    user.write("old/docker", '#!/bin/sh\n[ "$1" != compose ] && PATH=${PATH#*:} exec docker "$@"\n')
    user.run("chmod", "+x", "old/docker", "old/docker-compose")
    env = {"PATH": f"{user.home}/old:{user.env['PATH']}", "DOCKER_HOST": user.engine.env["DOCKER_HOST"]}
    assert "ContainerConfig" in user.dnsb("doctor", env=env).stdout
    user.edit("lab/lab.yml", "resolver: ns", "resolver: ns, environment: {A: b}")
    assert list(reasons(user, env=env)) == ["pc"]
    assert user.dnsb("exec", "lab/lab.yml", "pc", "printenv", "A").stdout == "b\n"


def test_an_engine_over_ssh(user):
    # It stands in for the login, and runs the command here.
    host = user.engine.env["DOCKER_HOST"]
    user.write(
        "ssh/ssh",
        f'#!/bin/sh\nwhile [ "$1" != far ]; do shift; done; shift\nDOCKER_HOST={host} exec sh -c "$*"\n',
    )
    user.run("chmod", "+x", "ssh/ssh")
    env = {"PATH": f"{user.home}/ssh:{user.env['PATH']}", "DOCKER_HOST": "ssh://far"}
    assert user.dnsb("test", "lab/lab.yml", env=env).stdout.endswith("3 checks passed\n")
    assert "it is sent the files that it cannot see" in user.dnsb("doctor", env=env).stdout


def test_down_leaves_nothing_and_the_user_can_delete_the_output(user):
    assert user.dnsb("down", "lab/lab.yml", "-v", "-c").stdout.count("removed dnsb/") == 3
    assert user.engine.docker("ps", "-aq") == ""
    user.run("rm", "-r", "lab/output")
    assert not Path(user.home, "lab/output").exists()
