"""Checks the entries of `puppet.nodes`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dnsb.core.model import Service
from dnsb.core.problems import LabError, error
from dnsb.core.values import Map, Text, listed
from dnsb.images.agents.listed import listed_by
from dnsb.images.puppet import certificates, listed_facts, nodes

if TYPE_CHECKING:
    from dnsb.context import Context

_CLASS = r"(::)?[a-z][a-z0-9_]*(::[a-z][a-z0-9_]*)*"


def check_listed(server: Service, context: Context) -> Iterator[Text]:
    """Gives the environments that they ask for.

    Files of facts are read now, so that `watch` follows them and `diff` has those of each side.
    """
    try:
        entries = listed_by(server)
    except LabError:
        # The topology reports it.
        return
    for name, settings in {node.name: node.settings for node in entries}.items():
        with context.problems.collect():
            _check_entry(name, settings)
        if settings.get("environment"):
            yield settings["environment"]
    for node in {(node.file, node.file.pos): node for node in entries if node.file}.values():
        with context.problems.collect():
            listed_facts.of_platform(node.platform, node.file, context.inputs)


def _check_entry(name: Text, settings: Map) -> None:
    if not re.fullmatch(nodes.CERTNAME, name):
        hint = "each entry is one node, and no pattern" if re.search(r"[*?\[/]", name) else None
        raise error(f"a certname must be {nodes.CERTNAME_MEANS}, not '{name}'", name, hint)
    classes = settings.get("classes")
    for written in classes if isinstance(classes, dict) else listed(classes):
        if not re.fullmatch(_CLASS, written, re.IGNORECASE | re.ASCII):
            raise error(f"'{written}' cannot be the name of a class", written, "write it like role::web")
    certificates.extensions(settings.get("trusted") or Map())
    listed_facts.own_facts(settings)
