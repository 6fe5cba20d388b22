"""Fixtures that several files of unit tests share."""

from types import SimpleNamespace

import pytest

from dnsb import images
from dnsb.checks import steps
from dnsb.images.agents import reboots, run, systemd_units
from dnsb.runtime import ready
from tests.unit.fleet import Fleet


@pytest.fixture
def fleet(write_lab, monkeypatch):
    fleet = Fleet(write_lab)
    clock = SimpleNamespace(sleep=fleet.sleep, monotonic=lambda: fleet.slept)
    for module in (steps, reboots, run, systemd_units):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(images.software("salt"), "agent", fleet)
    monkeypatch.setattr("dnsb.targets.engines.connect", fleet.runtime.connect)
    monkeypatch.setattr(ready, "_SETTLE_SECONDS", 0)
    return fleet
