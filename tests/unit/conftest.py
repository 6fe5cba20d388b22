"""Fixtures that several files of unit tests share."""

from types import SimpleNamespace

import pytest

from dnsb import images, targets
from dnsb.checks import agents as agent_checks
from dnsb.checks import runner
from dnsb.runtime import journal, ready
from tests.unit.fleet import Fleet


@pytest.fixture
def fleet(write_lab, monkeypatch):
    fleet = Fleet(write_lab)
    clock = SimpleNamespace(sleep=fleet.sleep, monotonic=lambda: fleet.slept)
    for module in (runner, journal, agent_checks):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(images.software("salt"), "agent", fleet)
    monkeypatch.setattr(targets, "connect", fleet.runtime.connect, raising=False)
    monkeypatch.setattr(ready, "_SETTLE_SECONDS", 0)
    return fleet
