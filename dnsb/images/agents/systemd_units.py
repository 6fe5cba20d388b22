"""Finds the units that a run started and that did not last. To an agent, a start that forks has succeeded."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from dnsb.core.problems import error
from dnsb.core.words import quoted
from dnsb.interfaces.agent import Run

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# How long a daemon must stay up after the run.
WATCH_SECONDS = 5
# One that crashed during the run may only have been waiting for the rest of it, or may crash slowly.
_AFTER_A_CRASH_SECONDS = 30
_PROPERTIES = "Id,LoadState,ActiveState,SubState,Result,Type,InvocationID,NRestarts,TriggeredBy,ExecMainPID"
# Each user's manager answers only that user. Its units get the id USER/UNIT.
_SHOW = f"""
systemctl show --property={_PROPERTIES} -- '*' "$@" || exit
for folder in /run/user/*; do
    [ -S "$folder/systemd/private" ] && echo || continue
    XDG_RUNTIME_DIR=$folder setpriv --reuid="${{folder##*/}}" \\
        systemctl --user show --property={_PROPERTIES} '*' | sed "s|^Id=|&$(stat -c %U "$folder")/|"
done
"""
_CURSOR = "/run/dnsb-journal-cursor"
_JOBS = ("journalctl", "--quiet", "--output=json", f"--cursor-file={_CURSOR}", "_PID=1", "JOB_RESULT=done")
# With the same filter: journalctl takes the first match for the cursor's own entry, and skips it.
_MARK_JOURNAL = f"rm -f {_CURSOR}; {' '.join(_JOBS)} --lines=1 >/dev/null"
# On a busy machine, the journal lags behind what was sent to it.
_SYNC = ("journalctl", "--sync")
_JOURNAL_LINES = 12
# What systemd says at each try, which would crowd out the daemon's own words.
_ROUTINE = re.compile(
    r"(Start|Stopp|Reload)(ing|ed) \S+\.service|"
    r"\S+: (Scheduled restart|Deactivated|Consumed|Failed with result|Start request repeated)"
)

# By unit, its properties.
Units = Mapping[str, Mapping[str, str]]


def before_a_run(running: RunningLab, node: str) -> Units:
    return _units(running, node, script=_MARK_JOURNAL + _SHOW)


def _units(running: RunningLab, node: str, more: Collection[str] = (), script: str = _SHOW) -> Units:
    """Those that are loaded, and `more`: systemd forgets a unit that has ended well."""
    result = running.exec(node, ["sh", "-c", script, "sh", *more])
    if result.code:
        raise error(f"systemd does not answer on '{node}':{quoted(result.output.splitlines()[-5:])}")
    blocks = (dict(re.findall(r"(\w+)=(.*)", block)) for block in result.stdout.split("\n\n"))
    return {block["Id"]: block for block in blocks if "Id" in block}


def dead_units(
    running: RunningLab, node: str, before: Units, run: Run, ignored: Collection[str]
) -> list[str]:
    """An account of each, with its journal. Call it just after the run."""
    named = _named_services(running, node, run) if run.changes else []
    first = now = _units(running, node, named)
    started = [
        name
        for name, unit in first.items()
        if (name in named or _was_started(before.get(name, {}), unit))
        # A unit that the run has masked since is not meant to run.
        and unit["LoadState"] == "loaded"
        and not _is_ignored(name.rpartition("/")[2], ignored)
    ]
    deadline = time.monotonic() + max((_seconds_to_watch(first[name]) for name in started), default=0)
    while True:
        faults = {name: _fault(first[name], now.get(name, {}), name in named) for name in started}
        if any(faults.values()) or time.monotonic() >= deadline:
            break
        time.sleep(0.5)
        now = _units(running, node, named)

    def last_words(name: str) -> list[str]:
        return journal(running, node, name, pid=first[name].get("ExecMainPID", ""))

    return [
        "\n  ".join([f"failed: the unit {_describe(name)} {fault}", *last_words(name)])
        for name, fault in faults.items()
        if fault
    ]


def _was_started(before: Mapping[str, str], unit: Mapping[str, str]) -> bool:
    """By the run, as far as can be told: a timer may happen to fire during it."""
    is_new = unit["InvocationID"] not in ("", before.get("InvocationID"))
    return is_new and ".timer" not in unit.get("TriggeredBy", "")


def _is_ignored(unit: str, globs: Collection[str]) -> bool:
    return any(fnmatchcase(unit, glob) or fnmatchcase(unit, f"{glob}.service") for glob in globs)


def _seconds_to_watch(unit: Mapping[str, str]) -> int:
    if "Type" not in unit or unit["SubState"] in ("exited", "dead"):
        return 0
    return _AFTER_A_CRASH_SECONDS if int(unit.get("NRestarts", 0)) else WATCH_SECONDS


def _describe(name: str) -> str:
    user, _, unit = name.rpartition("/")
    return f"{unit} of the user {user}" if user else unit


def _named_services(running: RunningLab, node: str, run: Run) -> list[str]:
    """Those that the run's changes name, and that it started and did not stop again."""
    running.exec(node, _SYNC)
    jobs = map(json.loads, running.exec(node, _JOBS).stdout.splitlines())
    # A start whose condition is not met counts as done too. Only the message tells.
    last = {job["UNIT"]: str(job["MESSAGE"]) for job in jobs if job.get("UNIT", "").endswith(".service")}
    words = {
        word for change in run.changes for name in change.names for word in re.findall(r"[\w@.-]+", name)
    }
    return [
        unit
        for unit, message in last.items()
        if message.startswith(("Started", "Reloaded"))
        and not words.isdisjoint([unit, unit.removesuffix(".service")])
    ]


def _fault(was: Mapping[str, str], unit: Mapping[str, str], is_named: bool) -> str:
    """A package may run a job that ends well, so an end counts only for a unit that the code names."""
    if unit.get("ActiveState") == "failed":
        return f"did not keep running ({unit.get('Result', 'failed')})"
    has_restarted = int(unit.get("NRestarts", 0)) > int(was.get("NRestarts", 0))
    if has_restarted or "auto-restart" in unit.get("SubState", ""):
        return "keeps restarting"
    # What a socket or the bus starts may end when it is idle.
    lasts = was.get("Type") not in ("dbus", "oneshot") and not was.get("TriggeredBy")
    if is_named and lasts and unit.get("ActiveState") == "inactive":
        return "did not keep running; a job that is meant to end has Type=oneshot"
    return ""


def journal(running: RunningLab, node: str, unit: str, since: int = 0, pid: str = "") -> list[str]:
    """The end of it, with a heading. `since` is in Unix time, and `pid` is that of the main process."""
    user, _, unit = unit.rpartition("/")
    about = [f"_SYSTEMD_USER_UNIT={unit}", "+", f"USER_UNIT={unit}"] if user else [f"--unit={unit}"]
    if user and pid:
        # journald finds a user's unit by its process, which may have ended before its last line is read.
        about += ["+", f"_PID={pid}", "_TRANSPORT=stdout"]
    running.exec(node, _SYNC)
    argv = ["journalctl", "--quiet", "--output=cat", "--lines=200", *about]
    said = running.exec(node, [*argv, f"--since=@{since}"]).stdout if since else ""
    # An engine's clock may be behind. And once systemd refuses to try again, the reason lies further back.
    if not said or "Start request repeated" in said:
        said = running.exec(node, argv).stdout
    newest_first = dict.fromkeys(line for line in reversed(said.splitlines()) if not _ROUTINE.match(line))
    lines = list(newest_first)[:_JOURNAL_LINES][::-1]
    return [f"the journal of {unit}:", *(f"  {line}" for line in lines)] if lines else []
