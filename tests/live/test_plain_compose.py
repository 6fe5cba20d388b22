"""The output runs with Compose alone. Here dnsb only builds."""

import json
import shutil
import subprocess

import pytest

from tests.live.helpers import compose, edit, eventually, run_dnsb

LAB = """
    name: plain
    inet: 10.81.1.0/24
    isolated: true
    builds:
      root: {image: bind, ref: std:auth, behavior: . master com NS tld}
      tld: {image: bind, ref: std:auth, behavior: com master example NS sld}
      sld: {image: bind, ref: std:auth, behavior: example.com master www A 192.0.2.80}
      named: {image: bind, ref: std:recursor, behavior: . hint root}
      unbound: {image: unbound, ref: std:recursor, behavior: . hint root}
      forwarder: {image: unbound, ref: std:forwarder, behavior: . forward named}
      salt: {image: salt, ref: std:master, salt: {states: ./states}}
      web: {image: salt, ref: std:minion, count: 2, resolver: forwarder}
      pc: {image: client, resolver: named, healthcheck: {test: "true", interval: 1s}}
"""
STATES = {
    "states/top.sls": "base: {'*': [motd]}\n",
    "states/motd.sls": "/etc/motd: {file.managed: [contents: 'this is {{ grains.id }}']}\n",
}
RESOLVERS = ("named", "unbound", "forwarder")
MINIONS = ("web-1", "web-2")


class Plain:
    def __init__(self, path, name, program=None):
        self.path, self.program = path, program
        self.project = path.parent / "output" / name
        run_dnsb(path, check=True)

    def compose(self, *args, check=True):
        return compose(self.project, *args, check=check, program=self.program).stdout

    def address_of_www(self, server):
        return self.compose("exec", "-T", server, "dig", "+short", "@127.0.0.1", "www.example.com").strip()

    def salt(self, *args):
        said = self.compose("exec", "-T", "salt", "salt", "--out=json", "--static", "*", *args, check=False)
        return json.loads(said) if said.startswith("{") else said

    def inspect(self, field):
        ids = self.compose("ps", "-q").split()
        form = '{{index .Config.Labels "dnsb.service"}} ' + field
        said = subprocess.run(
            ["docker", "inspect", "-f", form, *ids], capture_output=True, text=True, check=True
        )
        return dict(line.split() for line in said.stdout.splitlines())

    def up(self, *args):
        self.compose("up", "-d", *args)
        eventually(lambda: set(self.inspect("{{.State.Health.Status}}").values()), {"healthy"}, 180)

    def assert_works(self):
        assert {name: self.address_of_www(name) for name in RESOLVERS} == dict.fromkeys(
            RESOLVERS, "192.0.2.80"
        )
        assert self.compose("exec", "-T", "pc", "dig", "+short", "www.example.com") == "192.0.2.80\n"
        names = ["salt", "www.example.com"]
        assert self.compose("exec", "-T", "web-1", "getent", "hosts", *names).split()[1::2] == names
        eventually(lambda: self.salt("test.ping"), dict.fromkeys(MINIONS, True))
        applied = self.salt("state.apply")
        for minion in MINIONS:
            (state,) = applied[minion].values()
            assert state["result"] is True and state["changes"]
            assert self.compose("exec", "-T", minion, "cat", "/etc/motd") == f"this is {minion}\n"

    def assert_edit_recreates_one_service(self):
        before = self.inspect("{{.Id}}")
        edit(self.path, "192.0.2.80", "192.0.2.81")
        run_dnsb(self.path, check=True)
        self.up()
        assert self.address_of_www("sld") == "192.0.2.81"
        after = self.inspect("{{.Id}}")
        assert {name for name in before if before[name] != after[name]} == {"sld"}


def test_dns_and_salt_work_survive_recreation_and_follow_an_edit(place_lab):
    lab = Plain(place_lab(LAB, STATES), "plain")
    lab.up()
    lab.assert_works()

    before = lab.inspect("{{.Id}}")
    lab.up("--force-recreate")
    assert not set(before.values()) & set(lab.inspect("{{.Id}}").values())
    lab.assert_works()

    lab.assert_edit_recreates_one_service()
    lab.compose("down", "--volumes")


@pytest.mark.full
def test_compose_1_29_runs_the_output(place_lab):
    program = shutil.which("docker-compose")
    version = (
        program and subprocess.run([program, "version", "--short"], capture_output=True, text=True).stdout
    )
    if not version or not version.startswith("1.29"):
        pytest.skip("docker-compose 1.29 is not installed")
    text = LAB.replace("name: plain", "name: plain-old").replace("10.81.1.", "10.81.2.")
    lab = Plain(place_lab(text, STATES), "plain-old", [program])
    lab.up()
    lab.assert_works()
    lab.assert_edit_recreates_one_service()
    lab.compose("down", "--volumes")
