"""Reads other people's files without running the templates in them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from dnsb.core.inputs import decode, display
from dnsb.core.problems import LabError, Pos, Source, error
from dnsb.images.salt.sources import UNKNOWN, without_jinja

_NOT_CODE = {"output", "node_modules", "__pycache__", ".git", ".kitchen", ".venv", ".tox"}


def read(path: Path) -> str:
    try:
        return decode(path.read_bytes(), path.name, "replace")
    except OSError as failure:
        raise error(f"cannot read '{display(path)}': {failure.strerror}") from None


@cache
def _loader() -> Any:
    """Reads as Ruby and Salt do, and gives only what a lab file can hold: a date stays text."""
    import yaml

    class Loader(yaml.SafeLoader):
        def compose_node(self, parent: Any, index: Any) -> Any:
            # Ruby lets an anchor be defined again.
            if not self.check_event(yaml.AliasEvent):
                self.anchors.pop(self.peek_event().anchor, None)  # type: ignore[no-untyped-call]
            return super().compose_node(parent, index)

    loader: Any = Loader
    for tag in ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value", "!ruby/regexp"):
        loader.add_constructor(tag, Loader.construct_scalar)
    for kind in ("binary", "set", "omap", "pairs"):
        loader.add_constructor(f"tag:yaml.org,2002:{kind}", Loader.construct_undefined)
    return loader


def parse(text: str, path: Path, lines: Sequence[int] = ()) -> Any:
    """`lines` has the number in the file of each line of `text`, if they differ."""
    import yaml

    try:
        data = yaml.load(text, _loader())
        # This refuses an alias that holds itself.
        json.dumps(data, skipkeys=True)
    except (yaml.YAMLError, ValueError, RecursionError) as failure:
        mark = getattr(failure, "problem_mark", None)
        line = (lines[min(mark.line, len(lines) - 1)] if lines else mark.line + 1) if mark else 1
        pos = Pos(Source(display(path), read(path), path), line, mark.column + 1 if mark else 0)
        raise error(f"this is not YAML: {getattr(failure, 'problem', failure)}", pos) from None
    return data


def parse_template(path: Path) -> Any:
    """With every branch of its Jinja, and `UNKNOWN` for each expression."""
    return parse(re.sub(rf"(?m)^[ \t]*{UNKNOWN}[ \t\r]*$", "", without_jinja(read(path))), path)


def loose_mapping(path: Path, *, template: bool = False) -> dict[str, Any]:
    """A file that only adds to what is known: one that is absent or broken counts as empty."""
    try:
        return mapping(parse_template(path) if template else parse(read(path), path))
    except LabError:
        return {}


def mapping(value: Any) -> dict[str, Any]:
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def subfolders(folder: Path, *, hidden: bool = False) -> list[Path]:
    if not os.access(folder, os.R_OK) or not folder.is_dir():
        return []
    paths = (path for path in folder.iterdir() if os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK))
    return sorted(path for path in paths if (hidden or path.name[0] != ".") and path.name not in _NOT_CODE)


def files_below(folder: Path, *suffixes: str) -> Iterator[Path]:
    yield from sorted(path for suffix in suffixes for path in folder.glob(f"*{suffix}") if path.is_file())
    for inner in subfolders(folder):
        if not inner.is_symlink():
            yield from files_below(inner, *suffixes)
