"""Decides that a rebuild would change nothing, without loading the lab."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dnsb.core import plugins
from dnsb.core.inputs import Inputs, digest, display
from dnsb.core.options import Options
from dnsb.core.paths import PACKAGE, RESOURCES, TEMPLATES, marks
from dnsb.core.problems import Pos, Problem, Source
from dnsb.output.project import FOLDER_PRINT, Manifest, on_disk
from dnsb.output.repair import is_open
from dnsb.output.secrets import is_closed
from dnsb.version import __version__


def _program() -> str:
    """dnsb and its plugins, as they are installed now."""
    files = sorted(mark for folder in (PACKAGE, TEMPLATES, RESOURCES) for mark in marks(str(folder)))
    return digest(ascii([__version__, files, plugins.fingerprint()]).encode())


def settings_of(path: Path, project: Path, options: Options) -> list[Any]:
    return [
        str(path),
        str(project),
        str(options.root(path)),
        options.output is None,
        options.script_seconds,
        options.script_mib,
        options.variant,
        options.other_network,
        dict(options.vars),
    ]


def make_stamp(
    settings: list[Any], inputs: Inputs, stored: dict[str, str], due: int | None, warnings: Iterable[Problem]
) -> dict[str, Any]:
    """`settings` is all else that the build depended on; `stored` has the kept files' fingerprints."""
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
    if not is_closed(project):
        return False
    if stamp["due"] is not None and now >= stamp["due"]:
        return False
    if not all(inputs.unchanged(*entry) for entry in stamp["inputs"]):
        return False
    root = f"{project}/"
    return all(
        is_open(root + path) if wanted == FOLDER_PRINT else on_disk(root + path) == wanted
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
