"""Reads the YAML files of a module's test tools."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from dnsb.core.inputs import Inputs
from dnsb.core.problems import Pos, error


def mapping(value: Any) -> dict[str, Any]:
    """Ruby's symbols are keys like any other."""
    return {str(key).lstrip(":"): item for key, item in value.items()} if isinstance(value, dict) else {}


def read_settings(path: Path, inputs: Inputs) -> dict[str, Any]:
    """Empty if there is no such file. Every scalar is text."""
    import yaml

    if inputs.kind(path) != "file":
        return {}
    source = inputs.source(path)
    # Beaker runs a nodeset through ERB first.
    text = re.sub(r"(?s)<%.*?%>", lambda tag: "\n" * tag[0].count("\n"), source.text)
    try:
        return mapping(yaml.load(text, yaml.BaseLoader))
    except yaml.YAMLError as failure:
        mark = getattr(failure, "problem_mark", None)
        pos = Pos(source, mark.line + 1, mark.column + 1) if mark else Pos(source, 1)
        raise error(f"this is not YAML: {getattr(failure, 'problem', failure)}", pos) from None
