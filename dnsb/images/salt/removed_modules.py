"""The modules that Salt 3007 has and 3008 lacks."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from dnsb.core.paths import TEMPLATES

LAST_WITH_ALL = "3007"
REMEDY = f"use the image 'salt:{LAST_WITH_ALL}', or name an extension that has it under the image's 'pip'"


@cache
def _table() -> Mapping[str, str]:
    import yaml

    return dict(yaml.safe_load((TEMPLATES / "salt" / "dropped.yml").read_bytes()))


def dropped(kind: str) -> frozenset[str]:
    """`kind` is "states", "modules", "pillar" or "renderers"."""
    return frozenset(_table()[kind].split())


def lacks(version: str | None, kind: str, name: str) -> bool:
    return (version or "")[:4] > LAST_WITH_ALL and name in dropped(kind)
