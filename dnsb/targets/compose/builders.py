"""Build contexts. Equal images are built once, by one builder service, and tagged by content."""

from __future__ import annotations

import re
from typing import Any

from dnsb.core.files import Tree
from dnsb.core.inputs import digest
from dnsb.core.workload import Recipe

CONTEXTS = "_images"
PREFIX = "dnsb-image-"


class Builders:
    def __init__(self) -> None:
        # By identity: a recipe's files are too large to hash once for each service.
        self._known: dict[int, tuple[str, str]] = {}
        self.files: Tree = {}
        self.services: dict[str, dict[str, Any]] = {}

    def keys_for(self, image: Recipe | str) -> dict[str, Any]:
        """The keys that say where a service's image comes from."""
        if isinstance(image, str):
            return {"image": image}
        if id(image) not in self._known:
            self._known[id(image)] = self._add(image)
        tag, builder = self._known[id(image)]
        return {"image": tag, "pull_policy": "never", "depends_on": {builder: None}}

    def _add(self, recipe: Recipe) -> tuple[str, str]:
        """The image's tag, and the name of the service that builds it."""
        kind = recipe.software or "custom"
        build: dict[str, Any] = {"dockerfile": recipe.dockerfile} if recipe.dockerfile else {}
        if recipe.software is None:
            build["labels"] = {"dnsb.image": kind}
        files = ((name, file.mode & 0o100, digest(file.data)) for name, file in sorted(recipe.files.items()))
        content = digest(ascii([build, *files]).encode())[:12]
        version = re.sub(r"[^\w.-]", "_", f"{recipe.version}-") if recipe.version else ""
        name, tag = f"{kind}-{content}", f"dnsb/{kind}:{version}{content}"
        self.files.update((f"{CONTEXTS}/{name}/{path}", file) for path, file in recipe.files.items())
        if recipe.network:
            build["network"] = recipe.network
        # The usual 64 MiB are too little for a step that works in memory.
        if recipe.software and b"/dev/shm" in recipe.files["Dockerfile"].data:
            build["shm_size"] = "1g"
        self.services.setdefault(
            PREFIX + name,
            {
                "image": tag,
                "build": {"context": f"./{CONTEXTS}/{name}", **build},
                "pull_policy": "never",
                "network_mode": "none",
                "deploy": {"replicas": 0},
            },
        )
        return tag, PREFIX + name
