"""Labels: they mark what is the lab's, and make Compose, which ignores mounts, see a changed file."""

from __future__ import annotations

from typing import Any

from dnsb.core.files import Tree
from dnsb.core.inputs import digest
from dnsb.core.merge import merge
from dnsb.output.state import State
from dnsb.targets.compose.generate.keys import typed


def labelled(item: dict[str, Any], labels: dict[str, str]) -> dict[str, Any]:
    """A service, network or volume, with `labels` over its own."""
    if item.get("labels"):
        labels = typed(merge(item["labels"], labels, ("builds", "", "labels")), "labels")
    return {**item, "labels": labels}


def content_labels(
    name: str, entry: dict[str, Any], files: Tree, outside: list[object], state: State
) -> dict[str, str]:
    """`outside` stands for what else the container is made from, such as its `env_file`."""
    by_effect: dict[str, list[object]] = {"recreate": [*outside], "reload": []}
    for path, file in files.items():
        if file.effect != "live":
            by_effect[file.effect].append((path, file.mode, digest(file.data)))
    # What a service waits for is no reason to recreate it.
    labels = {"dnsb.config": short_hash([{**entry, "depends_on": None}, by_effect["recreate"]])}
    if by_effect["reload"]:
        # With a count of changes, going back to earlier data still differs from a container that reloaded.
        content = short_hash(by_effect["reload"])
        revisions = state.section("revisions")
        known, number = revisions.get(name, (content, 1))
        revisions[name] = [content, number + (known != content)]
        labels["dnsb.data"] = f"{revisions[name][1]}-{content}"
    return labels


def short_hash(data: object) -> str:
    return digest(ascii(data).encode())[:16]
