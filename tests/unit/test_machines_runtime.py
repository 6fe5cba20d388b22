"""How a lab is carried to its machines and started there, shown with stand-ins for Docker."""

import io
import os
import shutil
import socket
import subprocess
import tarfile
import tempfile
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from dnsb.core.container import ContainerSpec
from dnsb.core.files import FOLDER, File
from dnsb.core.model import Service
from dnsb.core.problems import LabError, error
from dnsb.runtime.base import Instance, Result
from dnsb.targets.compose.engine import connections, relay
from dnsb.targets.compose.machines import store, swarm
from dnsb.targets.compose.machines.start_order import StartScheduler
from tests.unit.projects import snapshot

needs_docker_command = pytest.mark.skipif(not shutil.which("docker"), reason="no docker command")


@pytest.fixture
def far(tmp_path, monkeypatch):
    """A store in a folder, whose scripts run here. `far.broken` has the next one fail halfway."""

    def execute(engine, container, argv, *_):
        script = argv[2].replace("/files", str(tmp_path))
        if far.broken and "pending" in script:
            script, far.broken = script.replace("mv $in/index", "false; mv $in/index"), False
        done = subprocess.run([*argv[:2], script, *argv[3:]], capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr)

    def put_archive(container, top, data):
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            subprocess.run(["tar", "-xzp", "-C", tmp_path], input=data, check=True)
            far.carried = [entry.name for entry in archive if entry.isfile() and entry.name.count("/") > 1]

    monkeypatch.setattr(store, "execute", execute)
    far = store.Store(SimpleNamespace(api=SimpleNamespace(put_archive=put_archive)), "demo")
    far.broken = False
    far.files = lambda: {path: one for path, one in snapshot(tmp_path).items() if not path.startswith("_")}
    return far


FIRST = {"a/top/": FOLDER, "a/top/key": File(b"secret", 0o600), "a/top/页 $1": File(b"1"), "b/one": File(b"")}


def test_only_what_changed_is_sent(far):
    assert len(far.sync(FIRST, {"a/top", "b/one"})) == 3
    assert far.files()["a/top/key"] == (b"secret", 0o600)
    assert far.sync(FIRST, {"a/top", "b/one"}) == []
    far.sync(FIRST | {"a/top/页 $1": File(b"2")}, {"a/top", "b/one"})
    assert far.carried == ["_incoming/replaced/a/top/页 $1"]
    assert far.files()["a/top/页 $1"][0] == b"2"


def test_what_is_mounted_is_never_replaced(far, tmp_path):
    far.sync(FIRST, {"a/top", "b/one"})
    before = [(tmp_path / path).stat().st_ino for path in ("a/top", "b/one")]
    far.sync({"a/top/": FOLDER, "b/one": File(b"new", 0o755)}, {"a/top", "b/one"})
    assert [(tmp_path / path).stat().st_ino for path in ("a/top", "b/one")] == before
    assert far.files()["b/one"] == (b"new", 0o755) and not os.listdir(tmp_path / "a/top")


def test_a_service_that_left_leaves_no_folder(far):
    far.sync(FIRST, ())
    far.sync({"b/one": File(b"")}, ())
    assert list(far.files()) == ["b", "b/one"]


def test_a_file_may_become_a_folder_and_a_file_again(far):
    for files in ({"a/x": File(b"1")}, {"a/x/": FOLDER, "a/x/y": File(b"2")}, {"a/x": File(b"3")}):
        far.sync(files, ())
        assert {path: one[0] for path, one in far.files().items() if one[0]} == {
            path: file.data for path, file in files.items() if file.data
        }


def test_an_edit_that_is_undone_after_a_broken_transfer_arrives(far):
    far.sync(FIRST, ())
    before, far.broken = far.files(), True
    with pytest.raises(LabError, match="cannot store the lab's files"):
        far.sync(FIRST | {"b/one": File(b"half"), "c/new": File(b"")}, ())
    far.sync(FIRST, ())
    assert far.files() == before


class Machines:
    """`slow` turns healthy only once `free`, on the machine of its waiter, has started."""

    def __init__(self, failing=""):
        self.events, self.failing = [], failing
        homes = {"slow": ("one", {}), "waiter": ("two", {"slow": "service_healthy"}), "free": ("two", {})}
        self.specs = {
            name: ContainerSpec(service=Service(name, machine=home), waits=waits, has_healthcheck=True)
            for name, (home, waits) in homes.items()
        }

    def member(self, name):
        def start(services, **_):
            if name == self.failing:
                raise error("no space left")
            self.events += services

        return SimpleNamespace(machine=name, naming_machine=nullcontext, start=start, create=lambda *_: None)

    def instances(self):
        health = "healthy" if "free" in self.events and "looked" in self.events else "starting"
        self.events.append("looked" if health == "starting" else "ready")
        return [Instance("id", "slow", "slow", "running", health=health)]

    def start(self):
        StartScheduler(self.specs, list(self.specs)).run(
            list(map(self.member, ("one", "two"))), self.instances, list
        )


def test_a_service_waits_for_another_machines_and_holds_up_none_of_its_own():
    (machines := Machines()).start()
    assert machines.events[-2:] == ["ready", "waiter"] and {"slow", "free"} < set(machines.events)


def test_a_failure_on_one_machine_ends_the_waiting_on_another():
    with pytest.raises(LabError, match="no space left"):
        (machines := Machines(failing="one")).start()
    assert "waiter" not in machines.events


class Node:
    flag, watched = "--host", nullcontext

    def __init__(self, machine, nodes):
        self.machine, self.address, self.api = (
            machine,
            f"ssh://{machine}",
            SimpleNamespace(nodes=lambda: nodes),
        )


def info(node, manager=False, kind="x86_64"):
    joined = {"NodeID": node, "ControlAvailable": manager, "RemoteManagers": [{"Addr": "192.0.2.1:2377"}]}
    return {"OSType": "linux", "Architecture": kind, "Swarm": joined}


@pytest.mark.parametrize(
    ("first", "second", "state", "said"),
    [
        (info("a", True), info("b"), "ready active", ""),
        (info("a", True), info("b", kind="aarch64"), "ready active", "'two' is linux/aarch64"),
        (info("a", True), info("a"), "ready active", "'one' and 'two' are the same engine"),
        (info("a", True), info(""), "ready active", 'swarm join-token -q worker)" 192.0.2.1:2377'),
        (info("a", True), info("c"), "ready active", "'two' is in another swarm than 'one'"),
        (info("a"), info("b"), "ready active", "none of the machines is a manager"),
        (info("a", True), info("b"), "down active", "has no contact with 'two'"),
        (info("a", True), info("b"), "ready drain", "node update --availability active b"),
    ],
)
def test_what_keeps_two_engines_from_sharing_a_lab(first, second, state, said):
    nodes = [
        {"ID": key, "Status": {"State": words.split()[0]}, "Spec": {"Availability": words.split()[1]}}
        for key, words in (("a", "ready active"), ("b", state))
    ]
    infos = {Node("one", nodes): first, Node("two", nodes): second}
    found = [problem.render() for problem in [*swarm.unlike(infos)] or swarm.outside_swarm(infos)]
    assert [said in text for text in found] == [True] * bool(said), found


@pytest.fixture
def sockets():
    # A socket's path must be short, and pytest's folders are not.
    with tempfile.TemporaryDirectory() as folder:
        yield folder


@needs_docker_command
@pytest.mark.parametrize("command", ["up", "test", "down", "ps", "logs", "doctor"])
def test_every_machine_that_does_not_answer_is_named_at_once(command, sockets, cli, write_lab, monkeypatch):
    monkeypatch.setattr(relay, "_FIRST_SECONDS", 1)
    engines = ", ".join(f"{name}: {{engine: 'unix://{sockets}/{name}'}}" for name in ("absent", "silent"))
    lab = write_lab(f"isolated: true\nbuilds: {{a: {{image: client}}}}\nmachines: {{{engines}}}")
    with socket.create_server(f"{sockets}/silent", family=socket.AF_UNIX):
        status, *said = cli(command, lab)
    assert status == 1
    assert f"cannot reach the machine 'absent' at unix://{sockets}/absent" in "".join(said)
    assert f"cannot reach the machine 'silent' at unix://{sockets}/silent: no answer in 1 s" in "".join(said)


@needs_docker_command
@pytest.mark.parametrize(("settings", "shares"), [("", True), ("controlpath /their/own", False)])
def test_logins_are_shared_unless_the_user_shares_them(settings, shares, tmp_path, monkeypatch):
    (tmp_path / "ssh").write_text(
        f'#!/bin/sh\n[ "$1" = -G ] && exec echo {settings}\necho "$*" >{tmp_path}/called; exec sleep 60\n'
    )
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(relay, "_FIRST_SECONDS", 2)
    began = time.monotonic()
    with pytest.raises(connections.EngineLost, match="no answer"):
        relay.Relay("ssh://lab@far.invalid").open()
    assert time.monotonic() - began < 50, "it waited for ssh"
    assert ("ControlMaster=auto" in (tmp_path / "called").read_text()) == shares
