"""Reads other people's files without running the templates in them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dnsb.core import slow
from dnsb.core.inputs import display
from dnsb.core.problems import Pos, Source, error

_NOT_CODE = {"output", "node_modules", "__pycache__"}


def read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as failure:
        raise error(f"cannot read '{display(path)}': {failure.strerror}") from None


def parse(text: str, path: Path) -> Any:
    try:
        return slow.yaml.safe_load(text)
    except (slow.yaml.YAMLError, ValueError) as failure:
        mark = getattr(failure, "problem_mark", None)
        source = Source(display(path), read(path), path)
        pos = Pos(source, mark.line + 1, mark.column + 1) if mark else Pos(source, 1)
        raise error(f"this is not YAML: {getattr(failure, 'problem', failure)}", pos) from None


def loose_mapping(path: Path) -> dict[str, Any]:
    """A file that only adds to what is known: one that is absent or broken counts as empty."""
    try:
        return mapping(slow.yaml.safe_load(read(path))) if path.is_file() else {}
    except (slow.yaml.YAMLError, ValueError):
        return {}


def mapping(value: Any) -> dict[str, Any]:
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def subfolders(folder: Path) -> list[Path]:
    if not os.access(folder, os.R_OK) or not folder.is_dir():
        return []
    found = (path for path in folder.iterdir() if os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK))
    return sorted(path for path in found if not path.name.startswith(".") and path.name not in _NOT_CODE)


def files_below(folder: Path, *suffixes: str) -> Iterator[Path]:
    yield from sorted(path for suffix in suffixes for path in folder.glob(f"*{suffix}") if path.is_file())
    for inner in subfolders(folder):
        if not inner.is_symlink():
            yield from files_below(inner, *suffixes)
