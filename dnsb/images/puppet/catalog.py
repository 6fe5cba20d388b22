"""Reads catalogs: their resources, classes and relationships."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from dnsb.core.diagram import Arrow, Box, Diagram
from dnsb.core.difference import Contents, Hidden
from dnsb.core.values import listed
from dnsb.images.puppet import secrets

Catalog = Mapping[str, Any]
# Every catalog has these.
BUILT_IN = ("Stage[main]", "Class[Settings]", "Class[Main]", "Class[main]")
# Metaparameter -> whether the resource that has it comes first.
RELATIONSHIPS = {"before": True, "notify": True, "require": False, "subscribe": False}


def reference(resource: Mapping[str, Any]) -> str:
    return f"{resource['type']}[{resource['title']}]"


def resources(catalog: Catalog) -> dict[str, Mapping[str, Any]]:
    """The resources that the user's code declared, by reference."""
    by_reference = {reference(resource): resource for resource in catalog["resources"]}
    return {name: resource for name, resource in by_reference.items() if name not in BUILT_IN}


def parameters(catalog: Catalog) -> dict[str, dict[str, Any]]:
    return {name: redacted(resource.get("parameters", {})) for name, resource in resources(catalog).items()}


def redacted(value: Any) -> Any:
    """A Sensitive inside an array or a hash is not among `sensitive_parameters`."""
    if isinstance(value, list):
        return [redacted(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("__ptype") == "Sensitive":
        return "Sensitive [value redacted]"
    return {key: redacted(item) for key, item in value.items()}


def classes(catalog: Catalog) -> list[str]:
    """Unlike the catalog's own list, this leaves out `settings` and the name of the `node` block."""
    return [
        resource["title"].lower() for resource in resources(catalog).values() if resource["type"] == "Class"
    ]


def relationships(catalog: Catalog) -> Iterator[tuple[str, str, str]]:
    """(from, to, kind): a container to what it holds, and an earlier resource to a later one."""
    known = resources(catalog)
    # A relationship may name a resource by its title, its namevar or an alias.
    titles = {
        f"{resource['type']}[{alias}]": name
        for name, resource in known.items()
        for key in ("name", "path", "alias")
        for alias in listed(resource.get("parameters", {}).get(key))
    } | {name: name for name in known}
    for edge in catalog["edges"]:
        if edge["source"] in known and edge["target"] in known:
            yield edge["source"], edge["target"], "contains"
    for name, values in parameters(catalog).items():
        for kind, first in RELATIONSHIPS.items():
            for other in (titles[x] for x in listed(values.get(kind)) if isinstance(x, str) and x in titles):
                yield (name, other, kind) if first else (other, name, kind)


def diagram(catalog: Catalog) -> Diagram:
    boxes = [Box(name, (), "#ddf4ff" if name.startswith("Class[") else None) for name in resources(catalog)]
    links = [
        Arrow(first, then, "" if kind == "contains" else kind, dashed=kind == "contains")
        for first, then, kind in relationships(catalog)
    ]
    return Diagram(boxes, links, catalog["name"])


def contents(catalog: Catalog) -> Contents:
    """Each resource's parameters, for showing. A static catalog adds the checksums of a file's source."""
    by_title = {}
    for resource, secret in secrets.marked(resources(catalog).values()):
        values = {
            key: Hidden(value) if key in secret or redacted(value) != value else value
            for key, value in resource.get("parameters", {}).items()
        }
        if resource["type"] == "File":
            entries = listed(catalog.get("metadata", {}).get(resource["title"]))
            for source in catalog.get("recursive_metadata", {}).get(resource["title"], {}).values():
                entries += source
            for entry in entries:
                if entry["type"] == "file":
                    values[f"checksum of {entry['relative_path'] or 'source'}"] = entry["checksum"]["value"]
        by_title[reference(resource)] = values
    return by_title
