"""Compose's `depends_on`: a service waits for those before it, until they are healthy if they can tell."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dnsb.core.doc import listed
from dnsb.core.problems import Problems
from dnsb.core.workload import Workload
from dnsb.targets.compose.own import plain


def add_waits(
    entries: dict[str, dict[str, Any]], workloads: Mapping[str, Workload], problems: Problems
) -> None:
    healthy = {name for name, entry in entries.items() if _has_healthcheck(entry)}
    for name, entry in entries.items():
        for other in workloads[name].after:
            waits = entry.setdefault("depends_on", {})
            if (
                isinstance(waits, dict)
                and workloads[other].service.starts
                and _starts_with(entries[other], entry)
            ):
                waits.setdefault(str(other), None)
        for other, how in plain(workloads[name].service.config.get("depends_on")).items():
            condition = plain(how).get("condition")
            # Another image may have a healthcheck of its own.
            if (
                condition == "service_healthy"
                and other not in healthy
                and workloads[other].service.image.generated
            ):
                hint = f"give '{other}' a 'healthcheck', or wait for 'service_started'"
                problems.error(f"'{other}' has no healthcheck, so it never turns healthy", condition, hint)
        if isinstance(waits := entry.get("depends_on"), dict):
            entry["depends_on"] = {
                other: {
                    "condition": "service_healthy" if other in healthy else "service_started",
                    **(how or {}),
                }
                for other, how in waits.items()
            }


def _starts_with(other: Mapping[str, Any], entry: Mapping[str, Any]) -> bool:
    """Compose refuses a project in which a service waits for one whose profile is off."""
    theirs, own = listed(other.get("profiles")), listed(entry.get("profiles"))
    return not theirs or (bool(own) and all(profile in theirs for profile in own))


def _has_healthcheck(entry: Mapping[str, Any]) -> bool:
    check = plain(entry.get("healthcheck"))
    return not check.get("disable") and listed(check.get("test"))[:1] not in ([], ["NONE"])
