"""Two commands on one lab, and the command after one that was killed."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.live.helpers import deployment, eventually, run_dnsb, spawn_dnsb

# The check ends when the test lets it.
LAB = """\
name: together
inet: 10.121.4.0/24
isolated: true
builds:
  pc: {image: client}
checks:
  - {run: "touch /begun; until test -e /go; do sleep 0.1; done", node: pc, timeout: 100}
"""
# Holds the lab as the pytest fixture does, until its input ends.
FIXTURE = """
import pathlib, sys
from dnsb import testing
with testing.started(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def path(place_lab):
    return place_lab(LAB)


@pytest.fixture
def lab(path):
    yield (lab := deployment("together", path.parent / "output/together"))
    lab.down(volumes=True)


@pytest.fixture
def spawn(lab):
    with ExitStack() as stack:

        def start(process):
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def borrow(spawn, path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = spawn(subprocess.Popen([sys.executable, "-c", FIXTURE, path], **pipes))
    assert process.stdout.readline()
    return process


def end(process):
    process.stdin.close()
    assert process.wait(60) == 0


def in_check(command="true"):
    """Whether a check has begun. If so, the command is run beside it."""
    argv = ["docker", "exec", "together-pc", "sh", "-c", f"test -e /begun && {command}"]
    return subprocess.run(argv, capture_output=True).returncode == 0


def is_waiting(process):
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(3)
    return True


def test_the_last_user_takes_the_lab_down_unless_up_has_asked_for_it(lab, path, spawn):
    first, second = borrow(spawn, path), borrow(spawn, path)
    end(first)
    assert lab.is_up()
    end(second)
    assert not lab.instances()

    first = borrow(spawn, path)
    run_dnsb("up", path, check=True)
    end(first)
    assert lab.is_up()

    user, down = borrow(spawn, path), spawn(spawn_dnsb("down", path))
    assert is_waiting(down) and lab.is_up()
    end(user)
    assert down.wait(60) == 0 and not lab.instances()


def test_watch_keeps_a_borrowed_lab_up(lab, path, spawn):
    user = borrow(spawn, path)
    spawn(spawn_dnsb("watch", path))
    eventually(lambda: in_check("touch /go"))
    end(user)
    assert lab.is_up()


def test_a_test_waits_for_a_user_of_the_lab_and_for_an_exec(lab, path, spawn):
    user, test = borrow(spawn, path), spawn(spawn_dnsb("test", path))
    assert is_waiting(test) and not in_check()
    end(user)
    eventually(in_check)
    done = run_dnsb("exec", path, "pc", "sh", "-c", "touch /go; sleep 4; echo alive")
    assert (done.stdout, test.wait(60)) == ("alive\n", 0)
    assert not lab.instances()


def test_the_lab_of_a_killed_test_goes_with_the_next(lab, path, spawn):
    killed = spawn(spawn_dnsb("test", path))
    eventually(in_check)
    killed.kill()
    killed.wait()
    assert in_check("rm /begun")
    test = spawn(spawn_dnsb("test", path))
    eventually(lambda: in_check("touch /go"))
    assert test.wait(60) == 0 and not lab.instances()


def test_what_a_killed_test_set_aside_is_back_for_exec(lab, path, spawn):
    run_dnsb("up", path, check=True)
    before = lab.instances()["pc"]
    killed = spawn(spawn_dnsb("test", path))
    eventually(in_check)
    run_dnsb("ps", path, check=True)
    assert in_check(), "a test that lives is left alone"
    killed.kill()
    killed.wait()
    assert before.address in run_dnsb("exec", path, "pc", "hostname", "-I", check=True).stdout
    assert lab.instances()["pc"][:2] == before[:2] and not lab.runtime.tested_containers()
