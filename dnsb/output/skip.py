"""Decides that a rebuild would change nothing, without loading the lab."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dnsb.inputs import Inputs, digest, display
from dnsb.output.project import FOLDER_PRINT, Manifest, on_disk
from dnsb.paths import PACKAGE, RESOURCES, TEMPLATES
from dnsb.problems import Pos, Problem, Source
from dnsb.version import __version__


def _program() -> str:
    """dnsb's version, and the state of its files: in a checkout they change under one version."""
    files = sorted(mark for folder in (PACKAGE, TEMPLATES, RESOURCES) for mark in _marks(str(folder)))
    return digest(ascii([__version__, files]).encode())


def _marks(folder: str) -> Iterator[tuple[str, int, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns
            elif entry.name not in ("__pycache__", "_data"):
                yield from _marks(entry.path)


def make_stamp(
    settings: list[Any], inputs: Inputs, stored: dict[str, str], due: int | None, warnings: Iterable[Problem]
) -> dict[str, Any]:
    """`settings` is all else that the build depended on; `stored` has the state's fingerprints."""
    return {
        "program": _program(),
        "settings": settings,
        "inputs": [[*question, answer] for question, answer in sorted(inputs.seen.items())],
        "state": stored,
        "due": due,
        # A warning with no place is about this one build, like a restored file, and is not repeated.
        "warnings": [_pack(warning, warning.pos) for warning in warnings if warning.pos],
    }


def is_fresh(manifest: Manifest, project: Path, settings: list[Any], inputs: Inputs, now: float) -> bool:
    stamp = manifest.stamp
    if not stamp or stamp["settings"] != settings or stamp["program"] != _program():
        return False
    if stamp["due"] is not None and now >= stamp["due"]:
        return False
    if not all(inputs.unchanged(*entry) for entry in stamp["inputs"]):
        return False
    root = f"{project}/"
    return all(
        os.path.isdir(root + path) if wanted == FOLDER_PRINT else on_disk(root + path) == wanted
        for path, wanted in {**manifest.files, **manifest.post, **stamp["state"]}.items()
    )


def _pack(warning: Problem, pos: Pos) -> list[Any]:
    return [
        warning.message,
        warning.hint,
        str(pos.source.path or pos.source.name),
        pos.source.line(pos.line),
        *pos[1:],
    ]


def stored_warnings(manifest: Manifest) -> list[Problem]:
    warnings = []
    for message, hint, path, text, line, *rest in manifest.stamp["warnings"]:
        source = Source(display(Path(path)), "")
        source.known_lines[line] = text
        warnings.append(Problem("warning", message, Pos(source, line, *rest), hint))
    return warnings
