"""What the user says of listed nodes: their ids, and files of grains."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING

from dnsb.core.inputs import Inputs
from dnsb.core.model import Service
from dnsb.core.problems import LabError, Pos, error
from dnsb.core.values import Text
from dnsb.images.agents.listed import listed_by
from dnsb.images.salt.options import ID_MEANS, ID_PATTERN
from dnsb.images.salt.platforms import Grains

if TYPE_CHECKING:
    from dnsb.context import Context

_HOW = "write it with 'salt-call grains.items --out=json' on such a host"


def check_listed(server: Service, context: Context) -> None:
    """At build time, so that `watch` follows the files and `diff` has those of each side."""
    try:
        nodes = listed_by(server)
    except LabError:
        # The topology has reported it.
        return
    for name, settings in {node.name: node.settings for node in nodes}.items():
        if not re.fullmatch(ID_PATTERN, name):
            context.problems.error(f"'{name}' cannot be a minion's id", name, f"use {ID_MEANS}")
        if "id" in (settings.get("grains") or ()):
            message = "Salt sets the grain 'id' itself"
            context.problems.error(message, settings["grains"].key("id"), "a node's key is its id")
    for written in {(node.file, node.file.pos): node.file for node in nodes if node.file}.values():
        with context.problems.collect():
            file_grains(written, context.inputs)


def file_grains(written: Text, inputs: Inputs) -> Grains:
    """JSON or YAML: the grains alone, or under the name of one minion, as Salt prints them."""
    import yaml

    path = inputs.locate(written)
    if inputs.kind(path) != "file":
        raise error(f"'{written}' is not a file of grains", written, _HOW)
    source = inputs.source(path, written)
    try:
        if path.suffix == ".json":
            data = json.loads(source.text)
        else:
            # Through JSON, so that a date stays text, as it does for Salt.
            data = json.loads(json.dumps(yaml.safe_load(source.text), default=str))
    except json.JSONDecodeError as failure:
        raise error(f"bad JSON: {failure.msg}", Pos(source, failure.lineno, failure.colno)) from None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as failure:
        mark = getattr(failure, "problem_mark", None)
        at = Pos(source, mark.line + 1, mark.column + 1) if mark else written
        raise error(f"bad YAML: {getattr(failure, 'problem', None) or failure}", at) from None
    if not isinstance(data, dict):
        raise error(f"'{written}' holds no mapping of grains", written, _HOW)
    minions = [inner for inner in data.values() if isinstance(inner, dict) and "os" in inner]
    if "os" not in data and len(minions) > 1:
        raise error(f"'{written}' holds the grains of {len(minions)} minions", written, "keep one to a file")
    grains: Grains = minions[0] if "os" not in data and minions else data
    # Salt's own modules cannot load without these.
    for name in ("os", "os_family", "kernel"):
        if not isinstance(grains.get(name), str):
            raise error(f"'{written}' lacks the grain '{name}'", written, _HOW)
    return grains
