"""The Jinja environment of a software's templates."""

from __future__ import annotations

import json
import re
import shlex
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dnsb.paths import TEMPLATES


def environment(folder: Path) -> Environment:
    jinja = Environment(
        loader=FileSystemLoader([folder, TEMPLATES]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    jinja.filters.update(sh=lambda word: shlex.quote(str(word)), json=json.dumps, regex=re.escape)
    return jinja
