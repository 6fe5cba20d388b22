"""Builds the image of a tool that a command needs and the lab may lack."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from dnsb.context import Context
from dnsb.core.scratch import temporary_folder
from dnsb.core.values import to_plain
from dnsb.runtime.running import RunningLab, Tool


def build_tool_image(context: Context, tool: Tool, open_lab: Callable[[Path], RunningLab]) -> str:
    """A lab of one client with a link gives the very images that a user's would have."""
    written = context.lab.doc.get("mirror") or {}
    mirror = to_plain(written)
    if mirror.get("ca_bundle"):
        mirror["ca_bundle"] = str(context.inputs.locate(written["ca_bundle"]))
    lab = {
        "name": "dnsb-tool",
        "inet": "10.0.0.0/16",
        "machines": {name: {"engine": engine} for name, engine in context.lab.machines.items()},
        "mirror": mirror,
        # The DNSViz of Debian 12 does not find its own Graphviz.
        "images": {"dnsviz": {"ref": "client:13", "util": ["dnsviz"]}},
        "builds": {"tool": {"image": "dnsviz" if tool == "dnsviz" else "client", "link": {"delay": "0"}}},
    }
    if tool == "link" and context.lab.subnets:
        # It is then the routers' image, which has nftables.
        lab["subnets"] = {"any": "192.0.2.0/24"}
    with temporary_folder("tool") as folder:
        path = folder / "lab.yml"
        path.write_text(json.dumps(lab))
        made = open_lab(path)
        wanted = made.blueprint.wanted
        tag = next(spec.image for spec in wanted.containers.values() if bool(spec.helps) == (tool == "link"))
        made.runtime.build(wanted._replace(images={tag: wanted.images[tag]}))
    return tag
