"""Says which Compose keys a plan changes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from dnsb.output.plan import ENTRY_CHANGES, Plan
from dnsb.output.project import Output
from dnsb.targets.compose.generate.builders import PREFIX
from dnsb.targets.compose.generate.user_keys import plain
from dnsb.targets.compose.layout import MachineLayout
from dnsb.targets.compose.project import MACHINE, file_of


def with_reasons(plan: Plan, output: Output, project: Path) -> Plan:
    """The plan, with the keys named in each reason that is about a Compose entry."""
    if not plan.changed:
        return plan
    old: dict[str, dict[str, Any]] = {}
    new = old.copy()
    for name in {file_of(spec.service.machine) for spec in output.wanted.containers.values()}:
        new |= _entries(output.files[name].data)
    for machine in ("", *MachineLayout.read(project).engines):
        if (file := project / file_of(machine)).is_file():
            old |= _entries(file.read_bytes())
    reasons = dict(plan.reasons)
    for name in plan.changed:
        before, after = old.get(name, {}), new[name]
        keys = [key for key in {**after, **before} if _own(key, before) != _own(key, after)]
        machine = output.wanted.containers[name].service.machine
        if before and machine != plain(before.get("labels")).get(MACHINE, ""):
            reasons[name] = [f"it moves to '{machine}'" if machine else "it moves to your own engine"]
        elif before and keys:
            others = [reason for reason in reasons[name] if reason != ENTRY_CHANGES]
            reasons[name] = [*others, f"Compose keys change: {', '.join(keys)}"]
    return plan._replace(reasons=reasons)


def _entries(data: bytes) -> dict[str, dict[str, Any]]:
    try:
        services = yaml.load(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["services"]
        return {name: dict(entry) for name, entry in services.items()}
    except (yaml.YAMLError, TypeError, ValueError, LookupError, AttributeError):
        # The file is missing or was edited by hand, which the plan already says.
        return {}


def _own(key: str, entry: dict[str, Any]) -> Any:
    """An entry's value without what merely follows from another change: dnsb's hashes and builders."""
    value = entry.get(key)
    if key in ("labels", "depends_on") and isinstance(value, dict):
        return {name: item for name, item in value.items() if not str(name).startswith(("dnsb.", PREFIX))}
    return value
