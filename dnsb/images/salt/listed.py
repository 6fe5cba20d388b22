"""Compiles nodes that have no container, and asks about them, in a copy of the service that lists them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Service
from dnsb.core.problems import position
from dnsb.core.words import some
from dnsb.images.agents.listed import platform_key
from dnsb.images.salt.catalogs import Catalogs
from dnsb.images.salt.grains import file_grains
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.platforms import named_grains
from dnsb.images.salt.script import Answers, open_keys, role_of, run_script
from dnsb.images.salt.settings import HOME, salt_data
from dnsb.images.salt.sources import place
from dnsb.images.salt.warm import EXTENSIONS, Call, CallResult
from dnsb.interfaces.compiler import Catalog, ListedNode, Remark

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision

_PYTHON_SLS = re.compile(rb"#!\s*(\w+\s*\|\s*)*(py|mako|wempy)")


def compile_nodes(
    revision: Revision, server: Service, nodes: Sequence[ListedNode], *, in_full: bool, cold: bool = False
) -> Iterator[Catalog]:
    """With `cold`, no compile uses the work of another."""
    if not nodes:
        return
    answers, changed = _run(revision, server, nodes, {"in_full": in_full, "cold": cold})
    catalogs = Catalogs(revision, nodes[0])
    swayed = Remark(f"the code has changed {some(changed)} in the container, which may sway other nodes")
    sways_all = any(path.startswith((f"{HOME}/", "/etc/salt/")) for path in changed)
    for node, answer in zip(nodes, answers, strict=True):
        catalog = catalogs.catalog(node, answer)
        if changed and (sways_all or answer.get("asked")):
            catalog = catalog._replace(warnings=[*catalog.warnings, swayed])
        if not (catalog.errors or catalog.size):
            catalog = catalog._replace(faults=[*catalog.faults, _nothing(node, catalog)])
        yield catalog


def _nothing(node: ListedNode, catalog: Catalog) -> Remark:
    """As for `converge`, that is no success: a target with a typo matches nothing, and Salt says no word."""
    names = [name for names in catalog.classes.values() for name in names]
    why = (
        f"no state comes of {some(names)}"
        if names
        else "neither top.sls nor a classifier names an SLS for it"
    )
    pos = position(node.name)
    return Remark(f"nothing would be applied: {why}", place(pos) if pos else "")


def call_listed(revision: Revision, node: ListedNode, call: Call) -> CallResult:
    """What one of the functions `dnsb.*` gives."""
    arguments = {name: value for name, value in call.arguments.items() if value is not None}
    request = {"question": {"function": call.function, "arguments": arguments}, "extensions": EXTENSIONS}
    [answer] = _run(revision, revision.lab.services[node.server], [node], request).nodes
    catalogs = Catalogs(revision, node)
    catalogs.raise_errors(node, answer)
    for warning in catalogs.catalog(node, {"warnings": answer.get("warnings", ())}).warnings:
        revision.warn(node.name, *warning)
    return CallResult(0, "", "", answer.get("notes", ()), answer["value"])


def _run(
    revision: Revision, server: Service, nodes: Sequence[ListedNode], more: Mapping[str, Any]
) -> Answers:
    open_keys(revision, server)
    platforms: dict[str, Any] = {}
    entries = []
    for node in nodes:
        key = platform_key(node, revision.context.inputs)
        if key not in platforms:
            grains = file_grains(node.file, revision.context.inputs) if node.file else named_grains(key)
            platforms[key] = {"grains": grains, "is_file": bool(node.file)}
        entries.append(
            {"id": node.name, "platform": key, "grains": salt_data(node.settings.get("grains") or {})}
        )
    request = {
        "step": "listed",
        "role": role_of(server),
        "nodes": entries,
        "platforms": platforms,
        "settings": {"master_tops_first": bool(salt_options(server).tops_first)},
        "has_python": any(
            path.endswith(".py") or _PYTHON_SLS.match(file.data)
            for path, file in revision.container_files(server.name).files.items()
            if not path.startswith(f"{HOME}/dnsb/")
        ),
    }
    return run_script(revision, server, request | dict(more))
