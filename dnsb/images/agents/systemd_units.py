"""Finds the units that a run started and that did not last. To an agent, a start that forks has succeeded."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from dnsb.core.problems import error
from dnsb.core.words import quoted

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# How long a daemon must stay up after the run.
WATCH_SECONDS = 5
_PROPERTIES = "Id,LoadState,ActiveState,SubState,Result,Type,InvocationID,NRestarts,TriggeredBy"
_JOURNAL_LINES = 12
# What systemd says at each try, which would crowd out the daemon's own words.
_ROUTINE = re.compile(
    r"(Start|Stopp|Reload)(ing|ed) \S+\.service|"
    r"\S+: (Scheduled restart|Deactivated|Consumed|Failed with result|Start request repeated)"
)

# By unit, its properties.
Units = Mapping[str, Mapping[str, str]]


def units(running: RunningLab, node: str) -> Units:
    result = running.exec(node, ["systemctl", "show", f"--property={_PROPERTIES}", "*"])
    if result.code:
        raise error(f"systemd does not answer on '{node}':{quoted(result.output.splitlines()[-5:])}")
    blocks = (dict(re.findall(r"(\w+)=(.*)", block)) for block in result.stdout.split("\n\n"))
    return {block["Id"]: block for block in blocks if "Id" in block}


def dead_units(running: RunningLab, node: str, before: Units, ignored: Collection[str]) -> list[str]:
    """An account of each, with its journal. Call it just after a run, with `before` from just before."""
    first = now = units(running, node)
    started = [
        name
        for name, unit in first.items()
        if unit["InvocationID"] not in ("", before.get(name, {}).get("InvocationID"))
        # A timer may happen to fire, and a unit that the run has masked since is not meant to run.
        and ".timer" not in unit.get("TriggeredBy", "")
        and unit["LoadState"] == "loaded"
        and not any(fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}.service") for glob in ignored)
    ]
    daemons = [
        name
        for name in started
        if first[name]["SubState"] not in ("exited", "dead") and "Type" in first[name]
    ]
    deadline = time.monotonic() + (WATCH_SECONDS if daemons else 0)
    while not (faults := dict(_faults(started, first, now))) and time.monotonic() < deadline:
        time.sleep(0.5)
        now = units(running, node)
    return [
        "\n  ".join([f"failed: the unit {name} {fault}", *journal(running, node, name)])
        for name, fault in faults.items()
    ]


def _faults(started: Collection[str], first: Units, now: Units) -> Iterator[tuple[str, str]]:
    for name in started:
        was, unit = first[name], now.get(name, {"ActiveState": "inactive", "SubState": "dead"})
        restarts = int(unit.get("NRestarts", 0)) > int(was.get("NRestarts", 0))
        if unit["ActiveState"] == "failed":
            yield name, f"did not keep running ({unit.get('Result', 'failed')})"
        elif restarts or unit["SubState"].startswith("auto-restart"):
            yield name, "keeps restarting"
        elif was["SubState"] == "running" and unit["ActiveState"] == "inactive" and _is_meant_to_last(was):
            yield name, "did not keep running"


def _is_meant_to_last(unit: Mapping[str, str]) -> bool:
    """What a socket, the bus or a login starts may end when it is idle."""
    on_demand = unit.get("TriggeredBy") or unit["Id"].startswith(("user@", "run-"))
    return unit.get("Type") not in (None, "dbus", "oneshot") and not on_demand


def journal(running: RunningLab, node: str, unit: str, since: int = 0) -> list[str]:
    """The end of it, with a heading. `since` is in Unix time."""
    argv = ["journalctl", "--quiet", "--output=cat", "--lines=200", f"--unit={unit}"]
    said = running.exec(node, [*argv, f"--since=@{since}"]).stdout if since else ""
    # An engine's clock may be behind. And once systemd refuses to try again, the reason lies further back.
    if not said or "Start request repeated" in said:
        said = running.exec(node, argv).stdout
    newest_first = dict.fromkeys(line for line in reversed(said.splitlines()) if not _ROUTINE.match(line))
    lines = list(newest_first)[:_JOURNAL_LINES][::-1]
    return [f"the journal of {unit}:", *(f"  {line}" for line in lines)] if lines else []
