"""Fills the templates of the pages: `graph`, `test --html` and `ui`. None of them needs a network."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING

from dnsb.core.paths import TEMPLATES
from dnsb.images.templating import environment
from dnsb.images.topology import shortened

if TYPE_CHECKING:
    import jinja2

# Control characters, halves of surrogate pairs, and what would turn the text around it.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda match: ascii(match[0]).strip("'"), text.replace("\r\n", "\n"))


@cache
def _templates() -> jinja2.Environment:
    jinja = environment(TEMPLATES)
    jinja.autoescape = True
    # What a template made is markup, and has been through here already.
    jinja.finalize = lambda value: value if hasattr(value, "__html__") else visible(str(value))
    jinja.filters.update(px=lambda value: round(value, 1), shortened=shortened)
    return jinja


def render(template: str, **values: object) -> str:
    """All text is quoted here, so callers pass it as it is."""
    return _templates().get_template(template).render(values)
