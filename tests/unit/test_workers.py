"""Workers as real processes, on the host."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from dnsb.core.problems import LabError
from dnsb.runtime.base import Capacity, Instance
from dnsb.runtime.workers import Workers
from tests.live.helpers import eventually

WORKER = """
import json, os, sys
held = []
for number, line in enumerate(sys.stdin):
    request = json.loads(line)
    print("some chatter", flush=True)
    if request.get("die"):
        sys.exit("out of luck")
    held.append({**request, "pid": os.getpid(), "stale": number > 0 and request.get("renew")})
    if len(held) >= request.get("together", 1):
        for answer in reversed(held):
            print(json.dumps(answer), flush=True)
        held = []
"""
SMALL_ENGINE = SimpleNamespace(attach=lambda _, argv, **more: argv, capacity=lambda: Capacity(2, 2048))


@pytest.fixture
def ask():
    workers = Workers()

    def ask(node="a", **request):
        instance = Instance(node, node, node, "running")
        return workers.ask(SMALL_ENGINE, instance, [sys.executable, "-c", WORKER], request)

    ask.close = workers.close
    yield ask
    workers.close()


def runs(pid):
    return os.path.exists(f"/proc/{pid}")


def test_a_worker_is_kept_until_it_is_stale_or_closed(ask):
    first = ask()["pid"]
    assert ask()["pid"] == first
    second = ask(renew=True)["pid"]
    assert second != first
    ask.close()
    eventually(lambda: [runs(first), runs(second)], [False, False])


def test_answers_may_come_in_any_order(ask):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda word: ask(word=word, together=3)["word"], "xyz")) == ["x", "y", "z"]


def test_a_worker_that_dies_is_quoted_and_replaced(ask):
    with pytest.raises(LabError, match="(?s)in 'a' ended with no answer.*out of luck"):
        ask(die=True)
    assert ask(word="again")["word"] == "again"


def test_memory_limits_how_many_stay_and_the_longest_idle_goes(ask):
    a, b = ask("a")["pid"], ask("b")["pid"]
    ask("a")
    ask("c")
    eventually(lambda: runs(b), False)
    assert ask("a")["pid"] == a
