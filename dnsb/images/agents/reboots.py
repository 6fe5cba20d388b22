"""Follows a node through a reboot: one that a check asks for, or one that its code brings about."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Collection
from contextlib import suppress
from itertools import count, takewhile
from typing import TYPE_CHECKING

from dnsb.core.problems import LabError, error
from dnsb.images.agents import systemd_units
from dnsb.interfaces.agent import Run
from dnsb.runtime import links
from dnsb.runtime.ready import Readiness

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# A reboot that is due later than this is not waited for: it may be the nightly one.
SOON_SECONDS = 180
# systemd gives each unit 90 s to stop.
_SHUTDOWN_SECONDS = 300
# A timer that fired this lately may not have started its command yet.
_JUST_FIRED_SECONDS = 10
_PLANS = """
date +%s
echo $(cat /run/systemd/shutdown/scheduled 2>/dev/null)
systemctl list-timers --all --output=json | tr -d '\n'; echo
pgrep --full --count 'sle[e]p .*(reboo[t]|shutdow[n] .*-r)'
"""
_STATE = "pgrep --full '^([^ ]*/)?((systemctl .*)?reboot( |$)|shutdown .*-r)' || systemctl is-system-running"
# Late in a shutdown, systemd no longer says "stopping": it does not answer.
_UP = ("initializing", "starting", "running", "degraded", "maintenance")
_REBOOTS = re.compile(r"(?<![\w-])(reboot(?![\w.-])|shutdown [^;]*(-r\b|--reboot))")


class Boot:
    """The present boot of a node that has systemd. Make it before the work that may end it."""

    def __init__(self, running: RunningLab, node: str) -> None:
        self._running, self._node = running, node
        self._container = running.running(node)
        self._started = running.runtime.inspect(self._container).started

    def _is_over(self) -> bool:
        is_same = self._running.runtime.inspect(self._container).started == self._started
        return not (is_same and self._running.instances()[self._node].running)

    def ends(self) -> bool:
        """Whether the node has rebooted, or is about to. If so, it returns when the node is ready again."""
        deadline = time.monotonic() + SOON_SECONDS + _SHUTDOWN_SECONDS
        for waits in takewhile(lambda _: time.monotonic() < deadline, count()):
            is_pending = self._is_pending()
            if self._is_over():
                self._await_next()
                return True
            if not is_pending:
                return False
            if not waits:
                self._running.progress.at(self._node, "waiting for its reboot")
            time.sleep(0.5)
        raise error(f"'{self._node}' is about to reboot, but does not go down")

    def _is_pending(self) -> bool:
        with suppress(LabError, ValueError):
            # In the order in which a reboot proceeds, so that it cannot slip between the two.
            return self._is_planned() or self._ask(_STATE).strip() not in _UP
        # Nothing runs in a node that is going down. But then it is gone within moments.
        for _ in range(20):
            if self._is_over():
                break
            time.sleep(0.25)
        return False

    def _ask(self, script: str) -> str:
        return self._running.exec(self._node, ["sh", "-c", script]).stdout

    def _is_planned(self) -> bool:
        now, scheduled, timers, sleepers = self._ask(_PLANS).splitlines()
        lately, soon = (int(now) - _JUST_FIRED_SECONDS) * 1e6, (int(now) + SOON_SECONDS) * 1e6
        due = re.search(r"USEC=(\d+).*MODE=(reboot|kexec)", scheduled)
        units = [
            timer["activates"]
            for timer in json.loads(timers or "[]")
            if 0 < (timer["next"] or 0) < soon or (timer["last"] or 0) > lately
        ]
        return bool(int(sleepers) or (due and int(due[1]) < soon) or (units and self._any_reboots(units)))

    def _any_reboots(self, units: list[str]) -> bool:
        argv = ["systemctl", "show", "--property=Id,ExecStart", "--", *units]
        shown = self._running.exec(self._node, argv).stdout
        return bool(_REBOOTS.search(shown.replace("Id=reboot.target", "reboot")))

    def _await_next(self) -> None:
        running, node = self._running, self._node
        running.progress.at(node, "booting")
        deadline = time.monotonic() + 90
        while running.runtime.inspect(self._container).started == self._started:
            if running.instances()[node].state == "exited" or time.monotonic() > deadline:
                hint = "a node comes back from a plain 'reboot', unless it has a 'restart' key that says no"
                raise error(f"'{node}' has powered off", hint=hint)
            time.sleep(0.1)
        Readiness(running, {node: None}, [node]).wait(settle=False)
        links.renew(running, running.step_links, node)


def failed_units(
    running: RunningLab, node: str, before: systemd_units.Units, ignored: Collection[str]
) -> list[str]:
    """An account of each unit that did not come through a boot. Those that had failed before do not count."""
    known = [name for name, unit in before.items() if unit["ActiveState"] == "failed"]
    return systemd_units.dead_units(running, node, {}, Run(True), [*ignored, *known])
