"""The differences of a plan's files."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from pathlib import Path

from dnsb.output.plan import Plan
from dnsb.output.project import Output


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
