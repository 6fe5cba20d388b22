"""Values of a lab file, as Salt would read them in a file of its own."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from dnsb.core.doc import to_data

_TYPED = ("tag:yaml.org,2002:bool", "tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


def salt_data(value: Any) -> Any:
    return to_data(value, _read)


def _read(text: str) -> Any:
    """Salt's loader is PyYAML's, but that a date stays text and a leading zero makes no octal number."""
    import yaml

    yaml = yaml
    resolver: Any = yaml.resolver.Resolver()
    tag = resolver.resolve(yaml.ScalarNode, text, (True, False))
    if tag not in _TYPED:
        return text
    if tag.endswith("int") and text.startswith("0") and not text.startswith(("0b", "0x")):
        text = text.lstrip("0") or "0"
    with suppress(ValueError, IndexError):
        return yaml.constructor.SafeConstructor().construct_object(yaml.ScalarNode(tag, text))
    return text
