"""The Jinja environment of a software's templates."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import MutableMapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dnsb.core.paths import TEMPLATES
from dnsb.images.platforms.base import Platform
from dnsb.version import __version__

if TYPE_CHECKING:
    import jinja2


@cache
def templates_of(folder: Path, platform: Platform) -> jinja2.Environment:
    import jinja2

    class Bytecode(jinja2.FileSystemBytecodeCache):
        def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
            with suppress(OSError):
                super().dump_bytecode(bucket)

    jinja = environment(folder)
    jinja.globals["platform"] = platform
    # Compiling the templates takes a third of a small build. Jinja keeps the result in a private folder for
    # temporary files; without one, or on a full disk, the build is only slower.
    with suppress(OSError, RuntimeError):
        jinja.bytecode_cache = Bytecode(pattern=f"dnsb-{__version__}-{jinja2.__version__}-%s")
    return jinja


def environment(folder: Path) -> jinja2.Environment:
    import jinja2

    class Environment(jinja2.Environment):
        def make_globals(self, d: MutableMapping[str, Any] | None) -> dict[str, Any]:
            # Jinja's own ChainMap is slow, and is gone through at every render and import.
            return {**self.globals, **(d or {})}

    jinja = Environment(
        loader=jinja2.FileSystemLoader([folder, TEMPLATES]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    jinja.filters.update(sh=lambda word: shlex.quote(str(word)), json=json.dumps, regex=re.escape)
    return jinja
