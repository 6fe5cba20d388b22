"""An SLS file as far as it can be read without running its Jinja."""

from __future__ import annotations

import re

# Stands for what only a run of the template could tell.
UNKNOWN = "__unknown__"
_STATEMENT = re.compile(r"\{#.*?#\}|\{%.*?%\}", re.DOTALL)


def without_jinja(text: str) -> str:
    """Every branch stays, and each line keeps its number."""
    text = _STATEMENT.sub(lambda match: "\n" * match[0].count("\n"), text)
    return re.sub(r"\{\{.*?\}\}", UNKNOWN, text)
