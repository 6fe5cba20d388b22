"""The Jinja environment of a software's templates."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from dnsb.core import slow
from dnsb.core.paths import TEMPLATES
from dnsb.images import distro


def environment(folder: Path) -> slow.jinja2.Environment:
    class Environment(slow.jinja2.Environment):
        def make_globals(self, d: MutableMapping[str, Any] | None) -> dict[str, Any]:
            # Jinja's own ChainMap is slow, and is gone through at every render and import.
            return {**self.globals, **(d or {})}

    jinja = Environment(
        loader=slow.jinja2.FileSystemLoader([folder, TEMPLATES]),
        undefined=slow.jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    jinja.filters.update(sh=lambda word: shlex.quote(str(word)), json=json.dumps, regex=re.escape)
    jinja.globals["distro"] = distro
    return jinja
