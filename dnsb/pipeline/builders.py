"""Build contexts. Equal images are built once, by one builder service, and tagged by content."""

from __future__ import annotations

import inspect
import re
from pathlib import Path
from typing import Any

from dnsb import images
from dnsb.context import Context
from dnsb.inputs import digest
from dnsb.model import Image, Tree
from dnsb.problems import LabError

FOLDER = "_images"
PREFIX = "dnsb-image-"


class Builders:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._known: dict[tuple[Image, tuple[str, ...], object], tuple[str, str] | None] = {}
        self.files: Tree = {}
        self.services: dict[str, dict[str, Any]] = {}

    def image_for(self, image: Image, roles: tuple[str, ...]) -> tuple[str, str]:
        """The image's tag, and the name of the service that builds it."""
        key = (image, roles, image.dockerfile and image.dockerfile.pos)
        if key not in self._known:
            # Stays None if the recipe fails, which is then reported once and not for each service.
            self._known[key] = None
            self._known[key] = self._add(image, roles)
        if (known := self._known[key]) is None:
            raise LabError([])
        return known

    def _add(self, image: Image, roles: tuple[str, ...]) -> tuple[str, str]:
        inputs = self._context.inputs
        build: dict[str, Any] = {}
        if image.dockerfile is None:
            kind = str(image.software)
            tree = images.software(kind).recipe(image, roles, self._context)
        else:
            kind, path = "custom", inputs.locate(image.dockerfile)
            if inputs.kind(path) == "file":
                path, build["dockerfile"] = path.parent, path.name
            tree = inputs.tree(path, image.dockerfile)
            build["labels"] = {"dnsb.image": kind}
        summary = [
            build,
            *((name, file.mode & 0o100, digest(file.data)) for name, file in sorted(tree.items())),
        ]
        content = digest(ascii(summary).encode())[:12]
        version = re.sub(r"[^\w.-]", "_", f"{image.version}-") if image.generated and image.version else ""
        name, tag = f"{kind}-{content}", f"dnsb/{kind}:{version}{content}"
        self.files.update((f"{FOLDER}/{name}/{path}", file) for path, file in tree.items())
        if image.mirror.network:
            build["network"] = str(image.mirror.network)
        self.services.setdefault(
            PREFIX + name,
            {
                "image": tag,
                "build": {"context": f"./{FOLDER}/{name}", **build},
                "pull_policy": "never",
                "network_mode": "none",
                "deploy": {"replicas": 0},
            },
        )
        return tag, PREFIX + name


def note_outside_software(names: set[str], context: Context) -> None:
    """An outside package's code and templates are inputs too: a build is not skipped once they change."""
    for software in map(images.software, sorted(names)):
        code = Path(inspect.getfile(type(software)))
        if software.name not in images.shipped():
            context.inputs.tree(software.templates)
            for module in context.inputs.glob(str(code.parent / "*.py")):
                context.inputs.file(Path(module))
