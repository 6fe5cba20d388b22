"""Has Puppet install the dependencies that metadata.json files declare, while the image is built."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable, Sequence

from dnsb.core import schema
from dnsb.core.files import FOLDER, File, Tree
from dnsb.core.values import Map
from dnsb.images.puppet.needs import Need, Offer
from dnsb.images.puppet.r10k import Install

SCHEMA = schema.record(
    {
        "fetch": schema.boolean("Lets the image's build download them from the Forge."),
        "forge": schema.text(
            "A mirror to download them from.", pattern=r"https?://\S+", means="an HTTP or HTTPS URL"
        ),
    },
    "Server or masterless: where the missing dependencies in a module's metadata.json come from.",
)


def plan(needs: Sequence[Need], held: Iterable[Offer], options: Map) -> Install:
    """Puppet gets a sketch of each module in `held`, so that it keeps to their ranges and leaves them."""
    files: Tree = {"modules/": FOLDER, "held/": FOLDER}
    for name, author, version in (offer.identity for offer in held if offer.identity.author):
        dependencies = [
            {"name": str(need.wanted), "version_requirement": need.wanted.versions or ">= 0.0.0"}
            for need in needs
            if need.by == name
        ]
        sketch = {
            "name": f"{author}-{name}",
            "version": version,
            "author": author,
            "license": "",
            "source": "",
        }
        files[f"held/{name}/metadata.json"] = File(
            json.dumps({**sketch, "dependencies": dependencies}).encode()
        )
    mirror = ["--module_repository", options["forge"]] if options.get("forge") else []
    places = '--target-dir "$PWD/modules" --modulepath "$PWD/held"'
    lines = []
    for wanted in dict.fromkeys(need.wanted for need in needs):
        words = [*mirror, *(["--version", wanted.versions] if wanted.versions else []), "--", str(wanted)]
        lines.append(f"puppet module install {places} {shlex.join(words)}\n")
    files["install"] = File("".join(lines).encode())
    return Install(files, {need.wanted.name for need in needs})
