"""A reboot is seen at each of its stages, however long that one lasts."""

import json
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from dnsb.images.agents.reboots import Boot

NOW = 1_000_000


def ends(monkeypatch, state, timers=(), command="/bin/systemctl reboot"):
    """On a node that answers so, and whose container restarts at the third look."""

    def answer(node, argv):
        if argv[0] == "systemctl":
            return SimpleNamespace(stdout=f"ExecStart={{ argv[]={command} ; }}")
        plans = f"{NOW}\n\n{json.dumps(timers)}\n0\n"
        return SimpleNamespace(stdout=plans if "list-timers" in argv[-1] else state)

    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setattr(Boot, "_is_over", Mock(side_effect=[False, False, True]))
    monkeypatch.setattr(Boot, "_await_next", Mock())
    return Boot(Mock(exec=answer), "web").ends()


@pytest.mark.parametrize("state", ["stopping\n", "offline\n", "unknown\n", ""])
def test_a_node_that_is_going_down_is_waited_for(monkeypatch, state):
    assert ends(monkeypatch, state)


@pytest.mark.parametrize(
    ("due", "fired", "is_waited_for"),
    [(15, None, True), (None, -1, True), (3600, None, False), (3600, -60, False)],
)
def test_a_timer_counts_from_shortly_before_it_fires_until_just_after(monkeypatch, due, fired, is_waited_for):
    timer = {
        "activates": "a.service",
        "next": due and (NOW + due) * 1e6,
        "last": fired and (NOW + fired) * 1e6,
    }
    assert ends(monkeypatch, "running\n", [timer]) == is_waited_for


def test_a_timer_for_other_work_is_not_waited_for(monkeypatch):
    timer = {"activates": "a.service", "next": (NOW + 5) * 1e6, "last": None}
    assert not ends(monkeypatch, "degraded\n", [timer], "/usr/bin/check-reboot-required")
