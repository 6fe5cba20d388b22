"""A plan in detail: which Compose keys change, and the files' differences."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from dnsb.output.plan import ENTRY_CHANGES, Plan
from dnsb.output.project import COMPOSE_FILE, Output


def with_compose_keys(plan: Plan, output: Output, project: Path) -> Plan:
    """The plan, with the keys named in each reason that is about a Compose entry."""
    if not plan.changed:
        return plan
    old, new = _entries(_read(project / COMPOSE_FILE)), _entries(output.files[COMPOSE_FILE].data)
    reasons = dict(plan.reasons)
    for name in plan.changed:
        before, after = old.get(name, {}), new[name]
        keys = [key for key in {**after, **before} if _own(key, before) != _own(key, after)]
        if before and keys:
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
        return {
            name: item for name, item in value.items() if not str(name).startswith(("dnsb.", "dnsb-image-"))
        }
    return value


def diff(plan: Plan, output: Output, project: Path) -> Iterator[str]:
    """The lines of a unified diff from the folder on disk to the output."""
    for path in sorted({*plan.write, *plan.delete, *plan.rescue}):
        if path.endswith("/"):
            continue
        file = output.files.get(path)
        old, new = _read(project / path), file.data if file else b""
        if b"PRIVATE KEY" in old + new or b"PrivateKey" in old + new:
            yield f"Private key {path} {'is removed' if file is None else 'changes' if old else 'is new'}"
        elif b"\0" in old + new:
            yield f"Binary file {path} differs"
        else:
            before, after = (data.decode(errors="replace").splitlines() for data in (old, new))
            yield from difflib.unified_diff(before, after, f"a/{path}", f"b/{path}", lineterm="")


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
