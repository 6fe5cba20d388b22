"""A client with Python: Debian's where the series matches, else the official image's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dnsb.core.files import Tree
from dnsb.core.model import Image
from dnsb.core.problems import error
from dnsb.images.client import Client
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE

if TYPE_CHECKING:
    from dnsb.context import Context


class Python(Client):
    name = "python"
    has_namesake = True
    releases = {"3.11": BOOKWORM, "3.13": TRIXIE}

    def recipe(self, image: Image, roles: Sequence[str], context: Context) -> Tree:
        version = image.version or ""
        if not re.fullmatch(r"3\.\d+(\.\d+)?", version):
            raise error(
                f"'{version}' is not a Python version", image.version, "write one like 3.12 or 3.12.4"
            )
        if image.source:
            raise error("dnsb does not compile Python", image.source, "name the version alone")
        base = self.releases.get(version, f"python:{version}-slim")
        packaged = not (image.base or base).rpartition("/")[2].startswith("python:")
        for name in () if packaged else (*image.util, *image.dependency):
            if match := re.fullmatch(r"python3-([^:]+)", name):
                message = f"'{name}' is installed for Debian's Python, so Python {version} cannot import it"
                hint = f"write '{match[1]}:pip' for PyPI's package, or '{name}:apt' if you mean Debian's"
                context.problems.warn(message, name, hint)
        return self.build_context(image, context, base=base, packaged=packaged)


SOFTWARE = Python()
