"""Reads other people's files without running the templates in them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dnsb.core.inputs import decode, display
from dnsb.core.problems import Pos, Source, error

_NOT_CODE = {"output", "node_modules", "__pycache__"}


def read(path: Path) -> str:
    try:
        return decode(path.read_bytes(), path.name, "replace")
    except OSError as failure:
        raise error(f"cannot read '{display(path)}': {failure.strerror}") from None


def parse(text: str, path: Path) -> Any:
    import yaml

    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as failure:
        mark = getattr(failure, "problem_mark", None)
        source = Source(display(path), read(path), path)
        pos = Pos(source, mark.line + 1, mark.column + 1) if mark else Pos(source, 1)
        raise error(f"this is not YAML: {getattr(failure, 'problem', failure)}", pos) from None


def loose_mapping(path: Path) -> dict[str, Any]:
    """A file that only adds to what is known: one that is absent or broken counts as empty."""
    import yaml

    try:
        return mapping(yaml.safe_load(read(path))) if path.is_file() else {}
    except (yaml.YAMLError, ValueError):
        return {}


def mapping(value: Any) -> dict[str, Any]:
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def subfolders(folder: Path) -> list[Path]:
    if not os.access(folder, os.R_OK) or not folder.is_dir():
        return []
    paths = (path for path in folder.iterdir() if os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK))
    return sorted(path for path in paths if not path.name.startswith(".") and path.name not in _NOT_CODE)


def files_below(folder: Path, *suffixes: str) -> Iterator[Path]:
    yield from sorted(path for suffix in suffixes for path in folder.glob(f"*{suffix}") if path.is_file())
    for inner in subfolders(folder):
        if not inner.is_symlink():
            yield from files_below(inner, *suffixes)
